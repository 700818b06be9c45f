"""A River classifier as one more learner. It teaches a head and is thrown away, so no model holds River's objects."""

from functools import reduce
from importlib import import_module
from inspect import signature
from typing import Any

import numpy as np

from streamcot.errors import UserError
from streamcot.events.batch import Array
from streamcot.features.maps import Features
from streamcot.learning import logistic
from streamcot.learning.lesson import Lesson
from streamcot.settings.learning import RiverSettings

ASKED = 512  # pool records on which the head learns what the classifier would say


def build(settings: RiverSettings) -> Any:
    module, *path = settings.classifier.removeprefix("river.").split(".")
    try:
        classifier = import_module("river.base").Classifier
    except ImportError:
        raise UserError("learning.river needs River: install streamcot with the extra [river]") from None
    try:
        kind: Any = reduce(getattr, path, import_module(f"river.{module}"))
        if not (isinstance(kind, type) and issubclass(kind, classifier)):
            raise TypeError("it is not a classifier")
        seeded = {"seed": 0} if "seed" in signature(kind).parameters else {}
        return kind(**seeded | settings.parameters)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise UserError(f'learning.river: cannot make "{settings.classifier}": {error}') from None


def fit_to_river(lesson: Lesson, view: str, start: Array, settings: RiverSettings) -> Array:
    """The weights of a head that answers as the classifier does, once that has learned the lesson's labels."""
    basis, features, classifier = lesson.bases[view], lesson.features[view], build(settings)
    labelled, pool = np.split(rows := np.flatnonzero(basis.present), [np.searchsorted(rows, lesson.labelled)])
    rows, classes = np.r_[labelled, pool[:: len(pool) // ASKED + 1]], range(len(lesson.priors))
    if not classifier._multiclass and len(classes) > 2:
        classifier = import_module("river.multiclass").OneVsRestClassifier(classifier)
    xs = _dicts(features.take(rows))
    for x, label in zip(xs, lesson.targets[labelled].argmax(1).tolist(), strict=False):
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
