"""Naive Bayes fitted to labels and pool by expectation maximisation (Nigam, McCallum, Thrun and Mitchell 2000)."""

import numpy as np

from streamcot.events.batch import Array
from streamcot.learning.heads import median_margin
from streamcot.learning.methods.bayes import documents_of, fit_vocabularies, naive_bayes
from streamcot.learning.methods.protocol import Fit, Method, Needed, best_guess
from streamcot.learning.training_set import TrainingSet

LABEL_WEIGHT = 2.0
MARGIN = 3.0  # naive Bayes has no usable scale of its own, so its median margin is set to this
EM_STEPS = 8


def bayes_em(training: TrainingSet, views: list[str], start: Array, known: Array) -> Array:
    """Each document is judged without its own counts, or it would only confirm its last label."""
    from scipy.sparse import csr_array

    documents = documents_of(training.features, views)
    rows = np.repeat(np.arange(documents.shape[0]), np.diff(documents.indptr))
    by_entry = csr_array((documents.data, np.arange(len(rows)), documents.indptr), (documents.shape[0], len(rows)))
    for step in range(EM_STEPS):
        soft = training.soft_labels(start, known)
        soft[: training.labelled] *= LABEL_WEIGHT
        weights, counts, totals = naive_bayes(documents, soft)
        if step < EM_STEPS - 1:
            others = counts[documents.indices] - documents.data[:, None] * soft[rows]
            start, known = by_entry @ np.log(np.maximum(others, 1e-9) / totals), np.diff(documents.indptr) > 0
            start *= MARGIN / median_margin(start[known])
    return weights


def fit(training: TrainingSet, needed: Needed) -> Fit:
    if len(training.inputs.labelled) > len(training.inputs.pool):
        return Fit()
    heads = fit_vocabularies(training, lambda views: bayes_em(training, views, *best_guess(training, needed))).heads
    return Fit({view: head.aligned(training) for view, head in heads.items()})


METHOD = Method("bayes_em", prior_weight=1.2, fit=fit, needs=("logistic", "joint", "kernel"), uses_pool=True)
