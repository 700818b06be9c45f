"""Class priors, and aligning predictions to them. They decide whether pseudo-labels help."""

from math import lgamma

import numpy as np

from streamcot.events.batch import Array
from streamcot.scoring.model import softmax

CONCENTRATIONS = np.array([0.5, 1, 2, 4, 8, 16, 1e4])  # of the Dirichlet that the class mix may be drawn from
BELIEF = np.array([1, 1, 1, 1, 1, 1, 4])  # the last is an even mix, which is common

_log_gamma = np.vectorize(lgamma, otypes=[float])


def estimate_priors(counts: Array) -> Array:
    """Label counts, shrunk toward an even mix as far as they allow: the posterior mean over the concentrations."""
    n, k, alpha = counts.sum(), len(counts), CONCENTRATIONS[:, None]
    evidence = (_log_gamma(counts + alpha) - _log_gamma(alpha)).sum(1)
    evidence += _log_gamma(k * CONCENTRATIONS) - _log_gamma(k * CONCENTRATIONS + n)
    posterior = BELIEF * np.exp(evidence - evidence.max())
    return (posterior / posterior.sum() @ ((counts + alpha) / (n + k * alpha))).astype(np.float32)


def alignment(logits: Array, priors: Array, strength: float) -> Array:
    """The bias that moves the mean prediction toward the priors (Sinkhorn); all the way at strength 1."""
    if not len(logits):
        return np.zeros_like(priors)
    probabilities, gains = softmax(logits), np.ones_like(priors)
    for _ in range(8):
        means = (1 / (probabilities @ gains)) @ probabilities / len(logits)
        gains = (priors / (means + 1e-6)) ** strength
    return np.log(gains)
