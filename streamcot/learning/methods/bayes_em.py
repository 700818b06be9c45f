"""Naive Bayes fitted to labels and pool by expectation maximisation (Nigam, McCallum, Thrun and Mitchell 2000)."""

import numpy as np

from streamcot.events.batch import Array
from streamcot.learning.heads import median_margin
from streamcot.learning.methods.bayes import documents_of, fit_vocabularies, naive_bayes
from streamcot.learning.methods.protocol import Fit, Method, Needed, best_guess
from streamcot.learning.training_set import TrainingSet

LABEL_WEIGHT = 3.0
MARGIN = 4.0  # naive Bayes has no usable scale of its own, so its median margin is set to this
EM_STEPS = 7


def bayes_em(training: TrainingSet, views: list[str], start: Array, known: Array) -> Array:
    """Each document is judged without its own counts, or it would only confirm its last label."""
    documents = documents_of(training.features, views)
    lengths, terms = np.diff(documents.indptr), documents.indices.astype(np.intp)
    for step in range(EM_STEPS):
        soft = training.soft_labels(start, known)
        soft[: training.labelled] *= LABEL_WEIGHT
        weights, counts, totals = naive_bayes(documents, soft)
        if step < EM_STEPS - 1:
            start, known = -np.log(totals) * documents.sum(1)[:, None], lengths > 0
            for nth, (own, shares) in enumerate(zip(counts.T.copy(), soft.T, strict=True)):
                others = own.take(terms) - documents.data * shares.repeat(lengths)
                np.log(np.maximum(others, 1e-9, out=others), out=others)
                start[known, nth] += np.add.reduceat(others * documents.data, documents.indptr[:-1][known])
            start *= MARGIN / median_margin(start[known])
    return weights


def fit(training: TrainingSet, needed: Needed) -> Fit:
    if len(training.inputs.labelled) > len(training.inputs.pool):
        return Fit()
    heads = fit_vocabularies(training, lambda views: bayes_em(training, views, *best_guess(training, needed))).heads
    return Fit({view: head.aligned(training) for view, head in heads.items()})


METHOD = Method("bayes_em", prior_weight=2.0, fit=fit, needs=("logistic", "joint", "kernel"), uses_pool=True)
