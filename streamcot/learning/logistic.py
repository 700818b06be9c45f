"""Logistic heads: the labels-only learner, and the fit that co-training and the risk rewrite share."""

from collections.abc import Callable

import numpy as np

from streamcot.events.batch import Array
from streamcot.features.spaces import having
from streamcot.learning.lbfgs import minimise
from streamcot.learning.lesson import Basis, Labels, Lesson
from streamcot.scoring.model import softmax

PENALTY = 0.02  # on half the squared weights, where each label weighs 1
JOINT_BYTES = 48 << 20

Loss = Callable[[Array], tuple[float, Array]]
"""From probabilities (n, classes) to a total loss and its gradient in the logits."""


def cross_entropy(targets: Array) -> Loss:
    """Σ targets · −log p. Targets carry their weights, and may be soft or negative."""
    targets = np.asfortranarray(targets)
    mass = targets.sum(1, keepdims=True)
    return lambda probabilities: (-float((targets * np.log(probabilities)).sum()), probabilities * mass - targets)


def fit(basis: Basis, x: Array, loss: Loss, mass: float, start: Array, steps: int) -> Array:
    """The weights that minimise a loss over the records `x`, which weigh `mass` in all."""
    inverse = basis.preconditioner(mass * 0.5 / start.shape[1] + 1e-6, PENALTY)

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
    return fit(basis, basis.x[rows], cross_entropy(targets), float(targets.sum()), start, steps=25)


def joint(labels: Labels, basis: Basis) -> Array:
    """A head on several views, from all the labels that there is memory for."""
    rows, weights = labels.some(JOINT_BYTES // 4 // (basis.x.shape[1] + 4 * labels.classes))
    usable = having(labels.features, basis.space.views)[rows]
    x, targets = basis.embed(labels.features, rows[usable]), labels.targets(rows[usable], weights[usable])
    start = np.zeros((x.shape[1], labels.classes), np.float32)
    return fit(basis, x, cross_entropy(targets), float(targets.sum()), start, steps=25)
