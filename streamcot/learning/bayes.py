"""Naive Bayes on sparse terms, from the labels alone and by EM. Text views share their counts."""

from collections.abc import Mapping

import numpy as np

from streamcot.events.batch import Array
from streamcot.features.maps import Features
from streamcot.features.terms import Terms
from streamcot.learning.lesson import Labels, Lesson, median_margin

SMOOTHING = 1.1  # times a typical entry, added to each term's count
LABEL_WEIGHT = 2.0
MARGIN = 3.0  # naive Bayes has no usable scale of its own, so its median margin is set to this
EM_STEPS = 8


def naive_bayes(documents: Terms, soft: Array) -> tuple[Array, Array, Array]:
    """Log term frequencies (terms, classes), and the smoothed counts and totals behind them."""
    counts = documents.T @ soft
    totals = counts.sum(0) + np.float32(1e-6)
    counts += SMOOTHING * documents.data.mean() * totals / totals.mean()
    totals = counts.sum(0)
    return np.log(counts / totals), counts, totals


def are_counts(lesson: Lesson, views: list[str]) -> bool:
    """Whether the views have any terms, and none with a sign, as a sparse vector may."""
    documents = _documents(lesson.features, views)
    return documents.nnz and documents.data.min() >= 0


def _documents(features: Mapping[str, Features], views: list[str]) -> Terms:
    return sum(features[view].terms for view in views)


def supervised(labels: Labels, views: list[str]) -> Array | None:
    documents = _documents(labels.features, views)
    return naive_bayes(documents, labels.targets(slice(None)))[0] if documents.nnz else None


def bayes_em(lesson: Lesson, views: list[str], start: Array, known: Array) -> Array:
    """Each document is judged without its own counts, or it would only confirm its last label."""
    from scipy.sparse import csr_array

    documents = _documents(lesson.features, views)
    rows = np.repeat(np.arange(documents.shape[0]), np.diff(documents.indptr))
    by_entry = csr_array((documents.data, np.arange(len(rows)), documents.indptr), (documents.shape[0], len(rows)))
    for step in range(EM_STEPS):
        soft = lesson.soft_labels(start, known)
        soft[: lesson.labelled] *= LABEL_WEIGHT
        weights, counts, totals = naive_bayes(documents, soft)
        if step < EM_STEPS - 1:
            others = counts[documents.indices] - documents.data[:, None] * soft[rows]
            start, known = by_entry @ np.log(np.maximum(others, 1e-9) / totals), np.diff(documents.indptr) > 0
            start *= MARGIN / median_margin(start[known])
    return weights
