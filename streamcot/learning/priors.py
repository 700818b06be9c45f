"""Class priors, and aligning predictions to them. They decide whether pseudo-labels help."""

from math import lgamma

import numpy as np

from streamcot.events.batch import Array
from streamcot.learning.propensity import LabelPropensity
from streamcot.learning.windows import effective_size
from streamcot.scoring.model import softmax

CONCENTRATIONS = np.array([0.5, 1, 2, 4, 8, 16, 1e4])  # of the Dirichlet that the class mix may be drawn from
BELIEF = np.array([1, 1, 1, 1, 1, 1, 4])  # the last is an even mix, which is common
AUDITS = 30  # this many audit labels are trusted before any number of others
MOST_TRUST = 0.97
MIX_ERROR = 0.15  # the variance of the logarithm of a class's share, as a head predicts it

_log_gamma = np.vectorize(lgamma, otypes=[float])


def estimate_mix(notes: Array, propensity: LabelPropensity, classes: int) -> tuple[Array, Array]:
    """Each class's prior, and the trust in it, from labels that need not be a random sample."""
    seen, sample = np.bincount(notes["label"], minlength=classes) > 0, notes
    weights = notes["weight"] * propensity.weights(notes["confidence"], notes["served"])
    if propensity.skewed and notes["audit"].sum() >= AUDITS:
        sample = notes[notes["audit"]]
        weights = sample["weight"]
    counts = np.bincount(sample["label"], weights, classes)
    if propensity.distance:
        counts *= effective_size(weights) / weights.sum()
    priors, trust = np.zeros((2, classes), np.float32)
    priors[seen], trust[seen] = estimate_priors(counts[seen])
    return priors, trust


def has_rare_class(notes: Array, priors: Array) -> bool:
    """Then recent labels hold too few of it for stacking to find the bias that a sum of heads needs."""
    return priors.max(initial=0) > 0.95 and (notes["label"] != priors.argmax()).sum() >= 20


def novelty(notes: Array) -> float:
    """The chance that a record's class is one that no label has had (Good and Turing)."""
    once = np.bincount(notes["label"])[notes["label"]] == 1
    return float(notes["weight"][once].sum() / (notes["weight"].sum() + 2))


def estimate_priors(counts: Array) -> tuple[Array, Array]:
    """Label counts, shrunk toward an even mix as far as they allow: the posterior mean over the concentrations.

    Also each prior's trust, from 0 to 1: the surer it is, the further predictions are moved toward it.
    """
    n, k, alpha = counts.sum(), len(counts), CONCENTRATIONS[:, None]
    evidence = (_log_gamma(counts + alpha) - _log_gamma(alpha)).sum(1)
    evidence += _log_gamma(k * CONCENTRATIONS) - _log_gamma(k * CONCENTRATIONS + n)
    posterior = BELIEF * np.exp(evidence - evidence.max())
    posterior /= posterior.sum()
    means = (counts + alpha) / (n + k * alpha)
    priors = posterior @ means
    variances = posterior @ (means * (1 - means) / (n + k * alpha + 1) + (means - priors) ** 2)
    trust = MOST_TRUST / (1 + variances / priors**2 / MIX_ERROR)
    return priors.astype(np.float32), trust.astype(np.float32)


def alignment(logits: Array, priors: Array, strength: Array) -> Array:
    """The bias that moves the mean prediction toward the priors (Sinkhorn); all the way at strength 1."""
    if not len(logits):
        return np.zeros_like(priors)
    probabilities, gains = softmax(logits), np.ones_like(priors)
    for _ in range(8):
        means = (1 / (probabilities @ gains)) @ probabilities / len(logits)
        gains = (priors / (means + 1e-6)) ** strength
    return np.log(gains)
