"""Logistic regression on each view, from the labels alone. Other methods fit their own losses with its `fit`."""

from collections.abc import Callable

import numpy as np

from streamcot.events.batch import Array
from streamcot.learning.basis import Basis
from streamcot.learning.heads import fitted_head
from streamcot.learning.lbfgs import minimise
from streamcot.learning.methods.protocol import Fit, Method, Needed
from streamcot.learning.training_set import TrainingSet
from streamcot.scoring.model import softmax

PENALTY = 0.02  # on half the squared weights, where each label weighs 1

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


def supervised(training: TrainingSet, basis: Basis) -> Array | None:
    """A head from the labels alone; None if no labelled record has the views."""
    rows = np.flatnonzero(basis.present[: training.labelled])
    if not len(rows):
        return None
    targets = training.targets[rows] * training.weights[rows, None]
    start = np.zeros((basis.x.shape[1], len(training.priors)), np.float32)
    return fit(basis, basis.x[rows], cross_entropy(targets), float(targets.sum()), start, steps=25)


def fit_views(training: TrainingSet, _: Needed) -> Fit:
    weights = {view: supervised(training, basis) for view, basis in training.bases.items()}
    heads = {view: fitted_head(training, training.bases[view], w) for view, w in weights.items() if w is not None}
    guess = training.vote({view: head.logits for view, head in heads.items()})
    return Fit(heads, guess=guess, weights={view: w for view, w in weights.items() if w is not None})


METHOD = Method("logistic", prior_weight=0.03, fit=fit_views)
