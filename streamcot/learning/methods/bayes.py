"""Naive Bayes on sparse terms, from the labels alone. Text views share their counts."""

from collections.abc import Callable, Mapping

import numpy as np

from streamcot.events.batch import Array
from streamcot.features.maps import Features
from streamcot.features.terms import Terms
from streamcot.learning.heads import fitted_head
from streamcot.learning.methods.protocol import Fit, Method, Needed
from streamcot.learning.training_set import TrainingSet

SMOOTHING = 1.6  # times a typical entry, added to each term's count


def naive_bayes(documents: Terms, soft: Array) -> tuple[Array, Array, Array]:
    """Log term frequencies (terms, classes), and the smoothed counts and totals behind them."""
    counts = documents.T @ soft
    totals = counts.sum(0) + np.float32(1e-6)
    counts += SMOOTHING * documents.data.mean() * totals / totals.mean()
    totals = counts.sum(0)
    return np.log(counts / totals), counts, totals


def _are_counts(training: TrainingSet, views: list[str]) -> bool:
    """Whether the views have any terms, and none with a sign, as a sparse vector may."""
    documents = documents_of(training.features, views)
    return documents.nnz and documents.data.min() >= 0


def documents_of(features: Mapping[str, Features], views: list[str]) -> Terms:
    return sum(features[view].terms for view in views)


def fit_vocabularies(training: TrainingSet, fit_terms: Callable[[list[str]], Array | None]) -> Fit:
    """A head for each view with terms. `fit_terms` gives the (terms, classes) weights that some views teach."""
    heads = {}
    for views, teaching in training.vocabularies():
        usable = training.has_few_terms(views[0]) and _are_counts(training, teaching)
        if usable and (terms := fit_terms(teaching)) is not None:
            for view in views:
                zeros = np.zeros((training.bases[view].x.shape[1], len(training.classes)), np.float32)
                heads[view] = fitted_head(training, training.bases[view], zeros, {view: terms}).tempered()
    return Fit(heads)


def fit(training: TrainingSet, _: Needed) -> Fit:
    def supervised(views: list[str]) -> Array | None:
        documents = documents_of(training.all_labels.features, views)
        return naive_bayes(documents, training.all_labels.targets(slice(None)))[0] if documents.nnz else None

    return fit_vocabularies(training, supervised)


METHOD = Method("bayes", prior_weight=0.1, fit=fit)
