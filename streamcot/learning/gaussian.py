"""Gaussian heads with one covariance for all classes, fitted to soft labels: co-EM by view, and EM on all views."""

from collections.abc import Mapping

import numpy as np

from streamcot.events.batch import Array
from streamcot.learning.lesson import Basis, Lesson

LABEL_WEIGHT = 3.0  # beside 1 for a soft label
SHRINKAGE = 0.07  # of the covariance toward a sphere
EM_STEPS = 5
SELF = 0.5


def discriminant(lesson: Lesson, basis: Basis, soft: Array) -> Array:
    """Linear discriminant weights: log N(x; μ_k, Σ) up to a constant, aligned to the priors."""
    x, soft = basis.x, soft * basis.present[:, None]
    sums = (soft.T @ x).astype(np.float64)  # the last column counts
    labelled = (soft[: lesson.labelled].T @ x[: lesson.labelled]) * (LABEL_WEIGHT - 1)
    means = (sums + labelled)[:, :-1] / ((sums + labelled)[:, -1:] + 1e-3)
    total = basis.covariance[:-1, :-1]
    between = sums[:, :-1].T @ (sums[:, :-1] / (sums[:, -1:] + 1e-3)) / basis.present.sum()
    within = total - between + (SHRINKAGE * np.trace(total) / len(total) + 1e-9) * np.eye(len(total))
    slopes = np.linalg.solve(within, means.T)
    return np.vstack([slopes, -0.5 * (means.T * slopes).sum(0)]).astype(np.float32)


def co_em(lesson: Lesson, start: Array, known: Array) -> dict[str, Array]:
    """Each view's weights, refitted on soft labels that come mostly from its peers (Nigam and Ghani 2000)."""
    soft = lesson.soft_labels(start, known)
    weights = {view: discriminant(lesson, basis, soft) for view, basis in lesson.bases.items()}
    logits: Mapping[str, Array] = {view: basis.x @ weights[view] for view, basis in lesson.bases.items()}
    for view, basis in lesson.bases.items():
        peers, known = lesson.vote({**logits, view: logits[view] * SELF})
        weights[view] = discriminant(lesson, basis, lesson.soft_labels(peers, known))
    return weights


def joint_em(lesson: Lesson, basis: Basis, start: Array, known: Array) -> Array:
    for _ in range(EM_STEPS):
        weights = discriminant(lesson, basis, lesson.soft_labels(start, known))
        start, known = basis.x @ weights, basis.present
    return weights


def self_training(lesson: Lesson, basis: Basis, start: Array, known: Array) -> Array:
    x = basis.x
    weight = np.ones((len(x), 1), np.float32)
    weight[: lesson.labelled] = 10
    gram = basis.covariance * basis.present.sum() + 9 * (x[: lesson.labelled].T @ x[: lesson.labelled])
    spread = x @ np.linalg.inv(gram + np.eye(len(gram))).astype(np.float32) * weight
    leverage = (spread * x).sum(1, keepdims=True)
    for _ in range(EM_STEPS + 1):
        soft = lesson.soft_labels(start, known)
        weights = 10 * spread.T @ soft
        start, known = (x @ weights - 10 * leverage * soft) / (1 - leverage), basis.present
    return weights
