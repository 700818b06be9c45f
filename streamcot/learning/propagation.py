"""Label propagation through a kernel on all views: ridge regression on soft labels, which it then refreshes."""

import numpy as np

from streamcot.events.batch import Array
from streamcot.learning.lesson import Basis, Lesson

LABEL_WEIGHT = 10  # beside 1 for a soft label
SHARPNESS = 10  # turns scores between 0 and 1 into logits
STEPS = 6


def propagate(lesson: Lesson, basis: Basis, votes: Array, voted: Array) -> Array:
    """Each record is judged without its own soft label (leave-one-out), or it would only confirm it."""
    x, labelled = basis.x, basis.x[: lesson.labelled]
    gram = basis.covariance * basis.present.sum() + (LABEL_WEIGHT - 1) * (labelled.T @ labelled)
    influence = x @ np.linalg.inv(gram + np.eye(len(gram))).astype(np.float32)
    influence[: lesson.labelled] *= LABEL_WEIGHT
    leverage = np.einsum("ij,ij->i", influence, x)[:, None]
    for _ in range(STEPS):
        soft = lesson.soft_labels(votes, voted) * SHARPNESS
        weights = (soft.T @ influence).T
        votes, voted = (x @ weights - leverage * soft) / (1 - leverage), basis.present
    return weights
