"""A linear head as a method fits it, and the ways to calibrate it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from msgspec import structs

from streamcot.events.batch import Array
from streamcot.learning.basis import Basis
from streamcot.learning.training_set import TrainingSet
from streamcot.scoring.model import ScaledNgrams

MARGIN = 4.0  # the median margin that an overconfident head is scaled to


@dataclass(frozen=True)
class FittedHead:
    """Over the training set's classes."""

    basis: Basis
    weights: Array  # (basis size, classes)
    logits: Array  # (n, classes) for the training set's records
    terms: Mapping[str, Array] = field(default_factory=dict)  # (terms, classes) by view
    ngrams: list[ScaledNgrams] = field(default_factory=list)  # over all the learner's classes; not in `logits`

    def tempered(self) -> "FittedHead":
        """Temperature scaling with no labels, for generative models, whose probabilities are far too sure."""
        factor = MARGIN / median_margin(self.logits[self.basis.present])
        terms = {view: own * factor for view, own in self.terms.items()}
        return FittedHead(self.basis, self.weights * factor, self.logits * factor, terms)

    def shrunk(self, training: TrainingSet, share: float) -> "FittedHead":
        """With this share of its logits; the rest are those of the labels' class mix."""
        if share == 1:
            return self
        mix = np.log(training.weights @ training.targets + 1)
        mix, weights = (1 - share) * (mix - mix.mean()), self.weights * share
        weights[-1] += mix
        terms = {view: own * share for view, own in self.terms.items()}
        ngrams = [structs.replace(scaled, factors=[share]) for scaled in self.ngrams]
        return replace(self, weights=weights, logits=self.logits * share + mix, terms=terms, ngrams=ngrams)

    def aligned(self, training: TrainingSet) -> "FittedHead":
        """With the bias that brings its mean prediction toward the class priors."""
        bias, weights = training.align(self.logits, self.basis.present), self.weights.copy()
        weights[-1] += bias - bias.mean()
        return replace(self, weights=weights, logits=self.logits + bias * self.basis.present[:, None])


def fitted_head(
    training: TrainingSet, basis: Basis, weights: Array, terms: Mapping[str, Array] | None = None
) -> FittedHead:
    """Its logits are centred over the classes, so that a class which comes later can be given zeros."""
    weights = weights - weights.mean(1, keepdims=True)
    terms = {view: own - own.mean(1, keepdims=True) for view, own in (terms or {}).items()}
    logits = basis.x @ weights + sum(training.features[view].terms @ own for view, own in terms.items())
    return FittedHead(basis, weights, logits, terms)


def median_margin(logits: Array) -> np.float32:
    """The usual lead of the likeliest class over the next."""
    ordered = np.sort(logits[:: max(1, len(logits) // 500)], axis=1)
    margins = ordered[:, -1] - ordered[:, -2]
    return np.float32(max(np.median(margins), margins.mean() / 2, 1e-3))
