"""Logistic heads: the labels-only learner, and the fit that co-training and the risk rewrite share."""

from collections.abc import Callable

import numpy as np

from streamcot.events.batch import Array
from streamcot.learning.lbfgs import minimise
from streamcot.learning.lesson import Basis, Lesson
from streamcot.scoring.model import softmax

PENALTY = 0.02  # on half the squared weights, where each label weighs 1

Loss = Callable[[Array], tuple[float, Array]]
"""From probabilities (n, classes) to a total loss and its gradient in the logits."""


def cross_entropy(targets: Array) -> Loss:
    """Σ targets · −log p. Targets carry their weights, and may be soft or negative."""
    targets = np.asfortranarray(targets)
    mass = targets.sum(1, keepdims=True)
    return lambda probabilities: (-float((targets * np.log(probabilities)).sum()), probabilities * mass - targets)


def fit(basis: Basis, rows: Array | slice, loss: Loss, mass: float, start: Array, steps: int) -> Array:
    """The weights that minimise a loss over some of the records, which weigh `mass` in all."""
    x = basis.x[rows]
    curvature = basis.covariance * mass * 0.5 / start.shape[1] + PENALTY * np.eye(len(start))
    inverse = np.linalg.inv(curvature).astype(np.float32)

    def objective(weights: Array) -> tuple[float, Array]:
        value, gradient = loss(softmax((weights.T @ x.T).T))
        return value + PENALTY / 2 * float(np.vdot(weights, weights)), x.T @ gradient + PENALTY * weights

    return minimise(objective, start, inverse.__matmul__, steps)


def supervised(lesson: Lesson, basis: Basis) -> Array | None:
    """A head from the labels alone; None if no labelled record has the views."""
    rows = np.flatnonzero(basis.present[: lesson.labelled])
    if not len(rows):
        return None
    targets = lesson.targets[rows] * lesson.weights[rows, None]
    start = np.zeros((basis.x.shape[1], len(lesson.priors)), np.float32)
    return fit(basis, rows, cross_entropy(targets), float(targets.sum()), start, steps=25)
