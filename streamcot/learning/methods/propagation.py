"""Label propagation through a kernel on all views: ridge regression on soft labels, which it then refreshes."""

import numpy as np

from streamcot.events.batch import Array
from streamcot.learning.basis import Basis
from streamcot.learning.heads import fitted_head
from streamcot.learning.methods.protocol import Fit, Method, Needed, best_guess
from streamcot.learning.training_set import TrainingSet

LABEL_WEIGHT = 10  # beside 1 for a soft label
SHARPNESS = 10  # turns scores between 0 and 1 into logits
STEPS = 4


def propagate(training: TrainingSet, basis: Basis, logits: Array, known: Array) -> Array:
    """Each record is judged without its own soft label (leave-one-out), or it would only confirm it."""
    x, labelled = basis.x, basis.x[: training.labelled]
    gram = basis.covariance * basis.present.sum() + (LABEL_WEIGHT - 1) * (labelled.T @ labelled)
    influence = x @ np.linalg.inv(gram + np.eye(len(gram))).astype(np.float32)
    influence[: training.labelled] *= LABEL_WEIGHT
    leverage = np.einsum("ij,ij->i", influence, x)[:, None]
    for _ in range(STEPS):
        soft = training.soft_labels(logits, known) * SHARPNESS
        weights = (soft.T @ influence).T
        logits, known = (x @ weights - leverage * soft) / (1 - leverage), basis.present
    return weights


def fit(training: TrainingSet, needed: Needed) -> Fit:
    views = training.usual_views(labelled=False)
    if not views or training.imbalanced or len(training.inputs.labelled) > len(training.inputs.pool):
        return Fit()
    basis = training.joint_basis(views)
    weights = propagate(training, basis, *best_guess(training, needed))
    return Fit(joint=fitted_head(training, basis, weights).aligned(training))


METHOD = Method(
    "propagation", prior_weight=0.25, fit=fit, needs=("logistic", "joint", "kernel", "co_em"), uses_pool=True
)
