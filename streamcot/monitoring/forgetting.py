"""Forgetting the labels that a change of concept has outdated."""

import numpy as np

from streamcot.events.batch import Array
from streamcot.learning.learner import Learner
from streamcot.monitoring.errors import loss
from streamcot.scoring.scorer import score

FEWEST, FEWEST_OF_CLASS = 10, 5  # new labels; more are needed to overturn many old ones
MOST = 256
CONTRADICTED = 0.5  # the share of the expected right answers that must still be lost


def forget_outdated(learner: Learner, cases: Array) -> bool:
    """Given the labels since errors rose, drop the earlier ones that stand in their way, if there are any.

    A model that has only met new kinds of record gets their labels right once it has learned them. If it still gets
    them wrong, older labels of records like them say otherwise.
    """
    if not cases["wrong"].any():
        return False
    since, labelled = int(cases["position"][cases["wrong"]].min()), learner.labelled
    cases = cases[cases["position"] >= since][-MOST:]
    _, learned, rows = np.intersect1d(cases["position"], labelled.notes["position"], return_indices=True)
    cases, old = cases[learned], labelled.notes["label"][labelled.notes["position"] < since]
    if len(cases) < FEWEST or len(set(cases["label"])) < 2:  # Reports of one class tell nothing of the others.
        return False
    still_wrong = cases["wrong"] & (score(learner.model, labelled.records.take(rows)).served["label"] != cases["label"])

    def contradict(which: Array, fewest: int, held: int) -> bool:
        enough = which.sum() >= max(fewest, min(held**0.5, MOST / 2))
        return enough and loss(cases[which], still_wrong[which], cases["weight"][which]) > CONTRADICTED

    if contradict(np.ones(len(cases), bool), FEWEST, len(old)):
        learner.forget(since)
        return True
    if loss(cases, still_wrong, cases["weight"]) > CONTRADICTED:
        return False  # It may yet be all of them.
    classes = [int(c) for c in np.unique(old) if contradict(cases["served"] == c, FEWEST_OF_CLASS, (old == c).sum())]
    if classes:
        learner.forget(since, classes)
    return bool(classes)
