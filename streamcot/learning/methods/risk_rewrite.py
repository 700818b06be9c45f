"""Logistic regression on each view, trained on the rewritten risk of `learning/risk.py`."""

import numpy as np

from streamcot.events.batch import Array
from streamcot.learning.basis import Basis
from streamcot.learning.heads import fitted_head
from streamcot.learning.methods import logistic
from streamcot.learning.methods.protocol import Fit, Method, Needed, warm_starts
from streamcot.learning.training_set import TrainingSet


def non_negative_risk(shares: Array, labels: Array, unlabelled: Array, b: Array) -> logistic.Loss:
    """Σ_j a_j R_jj + b_j max(0, R_Uj − Σ_{m≠j} θ_m R_mj) with a_j = θ_j (1 − b_j), on the cross-entropy.

    Labelled records come first, each with its share θ_m / n_m; then unlabelled ones, each with 1 / n_U.
    """
    own = np.eye(len(b), dtype=np.float32)[labels]
    fixed = np.vstack([own * shares[:, None] * (1 - b), np.zeros((len(unlabelled), len(b)), np.float32)])
    corrected = np.asfortranarray(np.vstack([(own - 1) * shares[:, None], np.outer(unlabelled, np.ones_like(b))]) * b)

    def loss(probabilities: Array) -> tuple[float, Array]:
        positive = (corrected * np.log(probabilities)).sum(0) < 0
        return logistic.cross_entropy(fixed + corrected * positive)(probabilities)

    return loss


def fit_rewritten(training: TrainingSet, basis: Basis, start: Array, b: Array) -> Array:
    """A head trained on the rewritten risk, from a supervised start."""
    labelled = np.flatnonzero(basis.present[: training.labelled])
    unlabelled = np.flatnonzero(basis.present & training.typical)[::2]
    if not len(unlabelled):
        return start
    labels, mass = training.targets[labelled].argmax(1), len(labelled)
    shares = (mass * training.priors[labels] / np.bincount(labels)[labels]).astype(np.float32)
    even = np.full(len(unlabelled), mass / len(unlabelled), np.float32)
    loss = non_negative_risk(shares, labels, even, b.clip(0, 1).astype(np.float32))
    return logistic.fit(basis, basis.x[np.r_[labelled, unlabelled]], loss, mass, start, steps=4)


def fit(training: TrainingSet, needed: Needed) -> Fit:
    b, bases = training.inputs.risk_coefficients[training.classes], training.bases
    weights = {view: fit_rewritten(training, bases[view], start, b) for view, start in warm_starts(needed).items()}
    return Fit({view: fitted_head(training, bases[view], own) for view, own in weights.items()})


METHOD = Method("rewrite", prior_weight=0.03, fit=fit, needs=("logistic",), uses_pool=True)
