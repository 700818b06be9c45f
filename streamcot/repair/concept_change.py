"""Setting aside the labels that a change of concept has outdated, and taking back those that still hold."""

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array
from streamcot.features.spaces import side_by_side
from streamcot.learning.commands import Command, ForgetLabels, RestoreLabels
from streamcot.learning.summary import LearnerSummary
from streamcot.learning.windows import Window, balanced, joined
from streamcot.monitoring.detectors.errors import loss
from streamcot.scoring.model import featurise
from streamcot.scoring.scorer import score

FEWEST, FEWEST_OF_CLASS = 10, 4  # new labels; more are needed to overturn many old ones
MOST = 256
NEIGHBOURS = 1024  # old labels that the records of new ones are compared with
CONTRADICTED = 0.5  # the share of the expected right answers that must be lost
REVIEWS = (4, 5, 6, 7, 8, 10, 12, 16, 24)  # new labels for each class set aside, at which those are looked at again
REVIEWED = 4096  # of them, at most
SAME, MOSTLY = 0.35, 0.6  # the share of an old class that its new class must have: for each, and on average
NEARLY_ALL = 0.97  # of the labels must return together, or those that did would skew the class priors


class Forgetting(Struct):
    aside: Window = field(default_factory=Window)
    since: int = 0  # the position of the change
    renamed: bool = False  # some of the labels that last returned have another class than they had
    reviews: list[int] = []  # the learner's counts of labels at which one is due

    def forget(self, learner: LearnerSummary, cases: Array) -> list[Command]:
        """Given the labels since errors rose, set aside the earlier ones that stand in their way, if any do."""
        if not cases["wrong"].any():
            return []
        since, labelled = int(cases["position"][cases["wrong"]].min()), learner.labelled
        if self.reviews:  # A model that is starting again is often wrong, which says nothing against its few labels.
            since = self.since
        classes = _contradicted(learner, cases[cases["position"] >= since][-MOST:], since)
        if classes:
            old = np.flatnonzero((labelled.notes["position"] < since) & np.isin(labelled.notes["label"], classes))
            self.aside = joined([self.aside, labelled.take(old[balanced(labelled.notes["label"][old], REVIEWED)])])
            self.aside = self.aside.take(slice(-REVIEWED, None))
            self.reviews = [learner.labels + each * max(len(classes), 5) for each in REVIEWS]
            self.since = since
        everything = np.isin(labelled.notes["label"][labelled.notes["position"] < since], classes).all()
        return [ForgetLabels(since, None if everything else classes)] if classes else []

    def review(self, learner: LearnerSummary) -> list[Command]:
        """If each old class has become one class of today, its labels return under that name."""
        if not self.reviews or learner.labels < self.reviews[0] or not learner.up_to_date:
            return []
        from scipy.optimize import linear_sum_assignment

        commands: list[Command] = []
        aside, self.reviews, k = self.aside, self.reviews[1:], len(learner.model.classes)
        was = np.unique(aside.notes["label"], return_inverse=True)[1]
        now = score(learner.model, aside.records).served["label"]
        shares = np.bincount(was * k + now, minlength=(was.max() + 1) * k).reshape(-1, k) / np.bincount(was)[:, None]
        class_mapping = linear_sum_assignment(shares, maximize=True)[1]
        inherited = shares[was, class_mapping[was]]
        if np.mean(inherited >= SAME) >= NEARLY_ALL and inherited.mean() >= MOSTLY:
            # Rows that now look like a class that no old class maps to may have been split off.
            rows = np.flatnonzero((inherited >= SAME) & np.isin(now, class_mapping))
            back, self.reviews = aside.take(rows), []
            self.renamed = bool((back.notes["label"] != class_mapping[was[rows]]).any())
            back.notes["label"], back.notes["served"], back.notes["confidence"] = class_mapping[was[rows]], -1, 0
            commands.append(RestoreLabels(back))
        if not self.reviews:
            self.aside = Window()
        return commands


def _familiar(learner: LearnerSummary, rows: Array, old: Array) -> bool:
    """Whether these rows of the label window are as near to the old ones as those are to each other."""
    old = old[-NEIGHBOURS:]
    features = featurise(learner.model.maps, learner.labelled.records.take(np.r_[old, rows]))
    if not features or not len(rows) or len(old) < 2:
        return False
    vectors = side_by_side(features, list(features))
    lengths = np.einsum("ij,ij->i", vectors, vectors)
    distances = lengths[:, None] + lengths[: len(old)] - 2 * vectors @ vectors[: len(old)].T
    np.fill_diagonal(distances, np.inf)
    among_old, to_old = np.split(distances.min(1), [len(old)])
    return bool(np.median(to_old) <= np.quantile(among_old, 0.8))


def _contradicted(learner: LearnerSummary, cases: Array, since: int) -> list[int]:
    """The classes whose old labels the new ones contradict.

    Unless their records are like the old ones, the model may only have met new kinds. It then gets their labels right
    once it has learned them; if it still does not, older labels of records like them say otherwise.
    """
    notes = learner.labelled.notes
    _, learned, rows = np.intersect1d(cases["position"], notes["position"], return_indices=True)
    cases, held = cases[learned], np.bincount(notes["label"][notes["position"] < since])
    if len(cases) < FEWEST or len(set(cases["label"])) < 2:  # Reports of one class tell nothing of the others.
        return []
    wrong, classes = cases["wrong"], np.flatnonzero(held).tolist()
    if not (familiar := _familiar(learner, rows[wrong], np.flatnonzero(notes["position"] < since))):
        wrong = wrong & (score(learner.model, learner.labelled.records.take(rows)).served["label"] != cases["label"])

    def enough(count: int, fewest: int, old: int) -> bool:
        return count >= max(fewest, min(old**0.5 / 2, MOST / 2))

    # Errors that were all served as one class tell nothing against the others.
    several = np.isin(classes, cases["served"][wrong]).sum() >= min(2, len(classes))
    if several and loss(cases, wrong, cases["weight"]) > CONTRADICTED:
        return classes if enough(len(cases), FEWEST, held.sum()) else []
    # On unfamiliar records, a class that is merely hard would look contradicted too.
    served = {c: cases["served"] == c for c in classes if familiar}
    return [
        c
        for c, which in served.items()
        if enough(wrong[which].sum(), FEWEST_OF_CLASS, held[c])
        and loss(cases[which], wrong[which], cases["weight"][which]) > CONTRADICTED
    ]
