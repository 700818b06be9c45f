"""What every method of a refit is given: labelled records, then the pool, as features."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from msgspec import structs

from streamcot.events.batch import Array, Records, concatenate
from streamcot.features.maps import FeatureMap, Features, fit_maps, stacked, words_of
from streamcot.features.spaces import usual_views
from streamcot.learning.basis import Basis, fit_basis
from streamcot.learning.priors import alignment
from streamcot.learning.windows import Window, balanced, class_weights
from streamcot.scoring.model import one_hot, softmax
from streamcot.settings.learning import LearningSettings

RANKS = 48, 512  # of a view's vectors: the least and the most; like the landmarks, they grow with the labels
JOINT_LANDMARKS = 96, 512
VIEW_LANDMARKS = 32
SAMPLE = 1024  # the most labels that are learned beside the pool, unless the classes need more:
PER_CLASS = 2, 8  # the least and the most for each,
SAMPLE_CELLS = 1_500_000  # as far as this many labels times classes allow
TERM_CELLS = 500_000  # terms times classes: the most for heads that have a weight for each
MAP_BYTES = 32 << 20  # of the records that feature maps are fitted to
PART_BYTES = 8 << 20  # of a view's rows that are featurised at a time
AHEAD = 500  # records after the last labelled one that still count as of the labels' period
LATELY = slice(-256, None)  # of the pool
GONE = 0.02  # The ensemble is weighed without a view that no more than this share of those records has.
IMBALANCED = 0.9  # Past this prior, methods that follow clusters give whole clusters to the rare classes.


@dataclass(frozen=True)
class Inputs:
    """What the learner hands to a refit. None of it changes afterwards."""

    labelled: Window
    pool: Window
    typical: Array  # (pool,) bool: an even sample of the stream
    priors: Array  # (all classes,)
    trust: Array  # (all classes,) how far predictions are moved toward the priors
    benched: list[str]
    settings: LearningSettings
    risk_coefficients: Array  # (all classes,) b of the rewritten risk


class Guess(NamedTuple):
    """The classes of the training set's records, as some heads see them."""

    logits: Array  # (n, classes)
    known: Array  # (n,) bool: the records that any of those heads could read


@dataclass(frozen=True)
class Labels:
    """The whole label window, of which only a part is learned beside the pool."""

    features: dict[str, Features]
    labels: Array  # (n,)
    weights: Array  # (n,)
    classes: int

    def targets(self, rows: Array | slice, weights: Array | None = None) -> Array:
        """(rows, classes) one-hot, times the weights."""
        weights = self.weights[rows] if weights is None else weights
        return one_hot(self.labels[rows], self.classes) * weights[:, None]

    def some(self, count: int) -> tuple[Array, Array]:
        """The rows of at most `count` labels from all classes, and weights with mean 1 that keep the class mix."""
        rows = balanced(self.labels, count)
        kept = self.labels[rows]
        weights = self.weights[rows] * (np.bincount(self.labels)[kept] / np.bincount(kept)[kept])
        return rows, (weights / weights.mean()).astype(np.float32)


@dataclass(frozen=True)
class TrainingSet:
    """n records: a sample of the labelled ones, then the pool. Only classes that have labels are numbered."""

    inputs: Inputs
    classes: Array  # (classes,) the learner's number for each
    offsets: Array  # (all classes,) see `class_weights`
    maps: dict[str, FeatureMap]
    all_labels: Labels
    features: dict[str, Features]
    bases: dict[str, Basis]  # by view
    targets: Array  # (labelled, classes) one-hot
    weights: Array  # (labelled,) with mean 1
    priors: Array  # (classes,)
    trust: Array  # (classes,)
    typical: Array  # (n,) bool: an even sample of the pool from the period of the labels
    joint_bases: dict[tuple[str, ...], Basis] = field(default_factory=dict)

    @property
    def labelled(self) -> int:
        return len(self.targets)

    @property
    def imbalanced(self) -> bool:
        return bool(self.inputs.priors.max() > IMBALANCED)

    @property
    def teachers(self) -> list[str]:
        """The views that are not benched."""
        return [view for view in self.features if view not in self.inputs.benched]

    @property
    def serving(self) -> list[str]:
        """Of those, the ones that recent records have."""
        return [view for view in self.teachers if self.features[view].present[LATELY].mean() > GONE] or self.teachers

    def usual_views(self, labelled: bool) -> list[str]:
        """Of those, the ones that most records have together: most labelled ones, or most recent ones."""
        return usual_views(self.features, self.serving, slice(self.labelled) if labelled else LATELY)

    def vocabularies(self) -> list[tuple[list[str], list[str]]]:
        """For each vocabulary, the views that share it, and those of them to learn from."""
        groups: dict[int, list[str]] = {}
        for view in self.features:
            if self.maps[view].terms is not None:
                groups.setdefault(id(self.maps[view].terms), []).append(view)
        return [(views, [view for view in views if view in self.teachers] or views) for views in groups.values()]

    def has_few_terms(self, view: str) -> bool:
        """Whether a head may have a weight for each of the view's terms and each class."""
        terms = self.maps[view].terms
        return terms is not None and len(terms.vocabulary) * len(self.offsets) <= TERM_CELLS

    def joint_basis(self, views: list[str]) -> Basis:
        if tuple(views) not in self.joint_bases:
            capacity = _capacity(len(self.inputs.labelled), len(self.classes))
            landmarks = int(np.clip(4 * capacity**0.5, *JOINT_LANDMARKS))
            self.joint_bases[tuple(views)] = fit_basis(self.features, views, landmarks)
        return self.joint_bases[tuple(views)]

    def align(self, logits: Array, known: Array) -> Array:
        """The bias that brings predictions for the `known` records into line with the priors."""
        return alignment(logits[self.typical & known], self.priors, self.trust)

    def soft_labels(self, logits: Array, known: Array) -> Array:
        """(n, classes): the labels, then aligned predictions; zeros where there is neither."""
        soft = softmax(logits + self.align(logits, known))
        soft[~known] = 0
        soft[: self.labelled] = self.targets
        return soft

    def vote(self, logits: Mapping[str, Array], without: str | None = None) -> Guess:
        """The pooled logits of the teachers but one, each as far as it is reliable."""
        voters = {view: self.maps[view].reliability for view in self.teachers if view in logits and view != without}
        count = np.zeros(len(self.typical), np.float32)
        for view, share in voters.items():
            count += share * self.features[view].present
        total = sum(
            (logits[view] * share for view, share in voters.items()),
            np.zeros((len(count), len(self.priors)), np.float32),
        )
        return Guess(total / np.sqrt(np.maximum(count, 1))[:, None], count > 0)


def training_set(inputs: Inputs) -> TrainingSet:
    """Fit the feature maps, and apply them to the windows."""
    notes, n = inputs.labelled.notes, len(inputs.labelled)
    classes, labels = np.unique(notes["label"], return_inverse=True)
    weights, offsets = class_weights(notes, len(inputs.priors))
    labelled, pool = inputs.labelled.records, inputs.pool.records
    rank = max(_capacity(n, len(classes)) / 64, min(len(classes), n // 8, 2 * RANKS[0]))
    some = slice(None, None, (labelled.nbytes + pool.nbytes) // MAP_BYTES + 1)
    maps = fit_maps(concatenate([labelled.take(some), pool.take(some)]), labels[some], int(np.clip(rank, *RANKS)))
    whole = {view: _featurise(own, view, labelled, pool) for view, own in maps.items()}
    all_labels = Labels(whole, labels, weights, len(classes))

    per_class = int(np.clip(SAMPLE_CELLS // len(classes) ** 2, *PER_CLASS))
    rows, weights = all_labels.some(max(SAMPLE, len(classes) * per_class))
    features = {
        view: stacked([whole[view].take(rows), _featurise(own, view, pool, labelled)]) for view, own in maps.items()
    }
    features = {view: own for view, own in features.items() if own.present.any()}
    before_last_label = inputs.pool.notes["position"] <= notes["position"].max() + AHEAD
    return TrainingSet(
        inputs=inputs,
        classes=classes,
        offsets=offsets,
        maps=maps,
        all_labels=all_labels,
        features=features,
        bases={view: fit_basis(features, [view], VIEW_LANDMARKS) for view in features},
        targets=one_hot(labels[rows], len(classes)),
        weights=weights,
        priors=inputs.priors[classes] / inputs.priors[classes].sum(),
        trust=inputs.trust[classes],
        typical=np.r_[np.zeros(len(rows), bool), inputs.typical & before_last_label],
    )


def _featurise(feature_map: FeatureMap, view: str, records: Records, others: Records) -> Features:
    """A part at a time, since scaling makes copies. If none of the records has the view, the others show its form."""
    if (rows := records.views.get(view)) is None:
        rows = structs.replace(others.views[view].take(np.empty(0, int)), present=np.zeros(len(records), bool))
    if rows.nbytes <= PART_BYTES:
        return feature_map(rows)
    size = max(len(records) * PART_BYTES // rows.nbytes, 1)
    features = stacked([feature_map(rows.take(slice(at, at + size))) for at in range(0, len(records), size)])
    return structs.replace(features, words=feature_map.terms and words_of(rows))


def _capacity(labels: int, classes: int) -> float:
    """A model's size follows the labels for each class, or it fills with noise."""
    return labels * min(1, 8 / classes)
