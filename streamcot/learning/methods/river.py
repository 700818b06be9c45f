"""A River classifier as one more method. It is distilled into a head, so that no model holds River's objects."""

from functools import reduce
from importlib import import_module
from inspect import signature
from typing import Any

import numpy as np

from streamcot.errors import UserError
from streamcot.events.batch import Array, view_name
from streamcot.features.maps import Features
from streamcot.learning.heads import fitted_head
from streamcot.learning.methods import logistic
from streamcot.learning.methods.protocol import Fit, Method, Needed, warm_starts
from streamcot.learning.training_set import TrainingSet
from streamcot.settings.learning import RiverSettings

ASKED = 512  # pool records on which the head learns what the classifier would say


def build(settings: RiverSettings) -> Any:
    module, *path = settings.classifier.removeprefix("river.").split(".")
    classifier = import_module("river.base").Classifier
    try:
        kind: Any = reduce(getattr, path, import_module(f"river.{module}"))
        if not (isinstance(kind, type) and issubclass(kind, classifier)):
            raise TypeError("it is not a classifier")
        seeded = {"seed": 0} if "seed" in signature(kind).parameters else {}
        return kind(**seeded | settings.parameters)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise UserError(f'learning.river: cannot make "{settings.classifier}": {error}') from None


def distil(training: TrainingSet, view: str, start: Array, settings: RiverSettings) -> Array:
    """The weights of a head that answers as the classifier does, once that has learned the labels."""
    basis, features, classifier = training.bases[view], training.features[view], build(settings)
    labelled, pool = np.split(rows := np.flatnonzero(basis.present), [np.searchsorted(rows, training.labelled)])
    rows, classes = np.r_[labelled, pool[:: len(pool) // ASKED + 1]], range(len(training.priors))
    if not classifier._multiclass and len(classes) > 2:
        classifier = import_module("river.multiclass").OneVsRestClassifier(classifier)
    xs = _dicts(features.take(rows))
    for x, label in zip(xs, training.targets[labelled].argmax(1).tolist(), strict=False):
        classifier.learn_one(x, label)
    try:
        said = [classifier.predict_proba_one(x) for x in xs]
    except NotImplementedError:
        said = [{classifier.predict_one(x): 1.0} for x in xs]
    soft = np.array([[shares.get(label, 0) for label in classes] for shares in said], np.float32)
    soft *= len(labelled) / len(rows)
    return logistic.fit(basis, basis.x[rows], logistic.cross_entropy(soft), len(labelled), start, steps=10)


def _dicts(features: Features) -> list[dict[int, float]]:
    """A view with terms is given as their tf-idf weights, and any other as its scaled components."""
    if features.terms is None:
        return [dict(enumerate(vector)) for vector in features.vectors.tolist()]
    rows = features.terms.tolil()
    return [dict(zip(terms, weights, strict=True)) for terms, weights in zip(rows.rows, rows.data, strict=True)]


def fit(training: TrainingSet, needed: Needed) -> Fit:
    named, heads, problem = training.inputs.settings.river, {}, None
    for view, start in warm_starts(needed).items():
        if settings := named.get(view_name(view)):
            try:
                heads[view] = fitted_head(training, training.bases[view], distil(training, view, start, settings))
            except Exception as error:  # The user chose the classifier and its parameters, and it may raise anything.
                problem = f"{settings.classifier} failed on the view {view_name(view)!r}: {error!r}"
    if unknown := named.keys() - map(view_name, training.maps):
        problem = f"learning.river names the view {min(unknown)!r}, which no recent record has"
    return Fit(heads, problem=problem)


METHOD = Method("river", prior_weight=0.15, fit=fit, needs=("logistic",), uses_pool=True)
