"""Co-EM: a Gaussian head for each view, with one covariance for all classes, fitted to its peers' soft labels."""

from collections.abc import Mapping

import numpy as np

from streamcot.events.batch import Array
from streamcot.learning.basis import Basis
from streamcot.learning.heads import fitted_head
from streamcot.learning.methods.protocol import Fit, Method, Needed, best_guess
from streamcot.learning.training_set import Guess, TrainingSet

LABEL_WEIGHT = 3.0  # beside 1 for a soft label
SHRINKAGE = 0.07  # of the covariance toward a sphere
SELF = 0.5  # the say that a view has in its own soft labels


def discriminant(training: TrainingSet, basis: Basis, soft: Array) -> Array:
    """Linear discriminant weights: log N(x; μ_k, Σ) up to a constant, aligned to the priors."""
    x, soft = basis.x, soft * basis.present[:, None]
    sums = (soft.T @ x).astype(np.float64)  # the last column counts
    labelled = (soft[: training.labelled].T @ x[: training.labelled]) * (LABEL_WEIGHT - 1)
    means = (sums + labelled)[:, :-1] / ((sums + labelled)[:, -1:] + 1e-3)
    total = basis.covariance[:-1, :-1]
    between = sums[:, :-1].T @ (sums[:, :-1] / (sums[:, -1:] + 1e-3)) / basis.present.sum()
    within = total - between + (SHRINKAGE * np.trace(total) / len(total) + 1e-9) * np.eye(len(total))
    slopes = np.linalg.solve(within, means.T)
    return np.vstack([slopes, -0.5 * (means.T * slopes).sum(0)]).astype(np.float32)


def co_em(training: TrainingSet, start: Array, known: Array) -> dict[str, Array]:
    """Each view's weights, refitted on soft labels that come mostly from its peers (Nigam and Ghani 2000)."""
    soft = training.soft_labels(start, known)
    weights = {view: discriminant(training, basis, soft) for view, basis in training.bases.items()}
    logits: Mapping[str, Array] = {view: basis.x @ weights[view] for view, basis in training.bases.items()}
    for view, basis in training.bases.items():
        peers, known = training.vote({**logits, view: logits[view] * SELF})
        weights[view] = discriminant(training, basis, training.soft_labels(peers, known))
    return weights


def fit(training: TrainingSet, needed: Needed) -> Fit:
    if training.imbalanced:
        return Fit()
    guess = best_guess(training, needed)
    heads = {
        view: fitted_head(training, training.bases[view], weights).tempered().aligned(training)
        for view, weights in co_em(training, *guess).items()
    }
    vote = training.vote({view: head.logits for view, head in heads.items()})
    return Fit(heads, guess=Guess((guess.logits + vote.logits) / 2, vote.known))


METHOD = Method("co_em", prior_weight=0.2, fit=fit, needs=("logistic", "joint", "kernel"), uses_pool=True)
