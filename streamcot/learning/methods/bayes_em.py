"""Naive Bayes fitted to labels and pool by expectation maximisation (Nigam, McCallum, Thrun and Mitchell 2000)."""

import numpy as np

from streamcot.events.batch import Array
from streamcot.features.terms import Terms
from streamcot.learning.heads import MARGIN, fitted_head, median_margin
from streamcot.learning.methods.protocol import Fit, Method, Needed, best_guess
from streamcot.learning.training_set import TrainingSet

LABEL_WEIGHT = 3.0
SMOOTHING = 1.6  # times a typical entry, added to each term's count
EM_STEPS = 7


def naive_bayes(documents: Terms, soft: Array) -> tuple[Array, Array, Array]:
    """Log term frequencies (terms, classes), and the smoothed counts and totals behind them."""
    counts = documents.T @ soft
    totals = counts.sum(0) + np.float32(1e-6)
    counts += SMOOTHING * documents.data.mean() * totals / totals.mean()
    totals = counts.sum(0)
    return np.log(counts / totals), counts, totals


def bayes_em(training: TrainingSet, documents: Terms, start: Array, known: Array) -> Array:
    """Each document is judged without its own counts, or it would only confirm its last label."""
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
    """A head for each view with terms. Text views share a vocabulary, and so their counts."""
    if len(training.inputs.labelled) > len(training.inputs.pool):
        return Fit()
    heads = {}
    for views, teaching in training.vocabularies():
        parts: list[Terms] = [training.features[view].terms for view in teaching]
        documents: Terms = sum(parts)
        if _are_counts(documents) and training.has_few_terms(views[0]):
            terms = bayes_em(training, documents, *best_guess(training, needed))
            for view in views:
                zeros = np.zeros((training.bases[view].x.shape[1], len(training.classes)), np.float32)
                head = fitted_head(training, training.bases[view], zeros, {view: terms})
                heads[view] = head.tempered().aligned(training)
    return Fit(heads)


def _are_counts(documents: Terms) -> bool:
    """Whether there are any terms, and none with a sign, as a sparse vector may have."""
    return documents.nnz and documents.data.min() >= 0


METHOD = Method("bayes_em", prior_weight=2.0, fit=fit, needs=("logistic", "joint", "kernel"), uses_pool=True)
