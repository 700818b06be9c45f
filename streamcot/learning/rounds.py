"""A round: new feature maps and heads from frozen windows. It shares nothing, so it can run on another thread."""

import logging
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from streamcot.events.batch import Array, concatenate, view_name
from streamcot.features.maps import fit_maps
from streamcot.features.spaces import having, side_by_side, usual_views
from streamcot.learning import bayes, logistic
from streamcot.learning.coem import co_em
from streamcot.learning.cotraining import cotrain
from streamcot.learning.diagnostics import Diagnosis, diagnose, training_coefficients
from streamcot.learning.evidence import Evidence
from streamcot.learning.kernel import Kernel, anchors, choose_kernel, kernel_ridge
from streamcot.learning.lesson import Basis, Labels, Lesson, fit_basis
from streamcot.learning.linear import fit_linear
from streamcot.learning.panel import Panel
from streamcot.learning.propagation import propagate
from streamcot.learning.risk import fit_rewritten
from streamcot.learning.river import fit_to_river
from streamcot.learning.seating import Seating
from streamcot.learning.windows import Window, class_weights
from streamcot.scoring.model import featurise
from streamcot.settings.learning import LearningSettings

log = logging.getLogger(__name__)

RANKS = 48, 512  # the least and the most; like the landmarks, they grow with the labels
JOINT_LANDMARKS = 96, 512
VIEW_LANDMARKS = 32
LESSON = 1024, 8  # the most labels that are learned beside the pool: in all, or if that is more, for each class
AHEAD = 500  # records after the last labelled one that still count as of the labels' period
LATELY = slice(-256, None)  # of the pool
GONE = 0.02  # The panel is weighed without a view that no more than this share of those records has.
LOPSIDED = 0.9  # Past this prior, learners that follow clusters give whole clusters to the rare classes.
TURNS = ("logistic", "joint", "linear", "kernel", "cotraining", "rewrite", "bayes", "co_em", "propagation", "river")


@dataclass(frozen=True)
class Round:
    labelled: Window
    pool: Window
    typical: Array  # (pool,) bool
    priors: Array  # (classes,)
    trust: Array  # (classes,)
    benched: list[str]
    previous: Panel
    evidence: Evidence
    settings: LearningSettings

    def __call__(self) -> tuple[Panel, Diagnosis]:
        try:
            with np.errstate(all="ignore"):  # a head that is not finite is refused its seat
                panel = _Sitting(self).panel() if np.ptp(self.labelled.notes["label"]) else Panel(priors=self.priors)
        except np.linalg.LinAlgError as error:
            log.warning("no features could be fitted, so the last round's heads go on serving: %s", error)
            panel = replace(self.previous, pseudo_labels={}, failed=["features"])
        share = len(self.pool) / (len(self.pool) + len(self.labelled))
        return panel, diagnose(self.evidence, self.priors, share, self.settings)


class _Sitting:
    """The learners take their turns. `votes` is the best guess so far at the lesson's records, where `voted`."""

    def __init__(self, round: Round) -> None:
        self.round, notes = round, round.labelled.notes
        n, classes = len(notes), len(round.priors)
        known, labels = np.unique(notes["label"], return_inverse=True)
        weights, self.offsets = class_weights(notes, classes)
        records = concatenate([round.labelled.records, round.pool.records])
        self.plenty = n * min(1, 8 / len(known))  # Capacity follows the labels for each class, or it fills with noise.
        rank = max(self.plenty / 64, min(len(known), n // 8, 2 * RANKS[0]))
        self.maps = fit_maps(records, labels, int(np.clip(rank, *RANKS)))
        features = featurise(self.maps, records)
        self.all = Labels({view: f.take(slice(n)) for view, f in features.items()}, labels, weights, len(known))

        rows, weights = self.all.some(max(LESSON[0], LESSON[1] * len(known)))
        if len(rows) < n:
            features = {view: f.take(np.r_[rows, n : len(records)]) for view, f in features.items()}
        features = {view: f for view, f in features.items() if f.present.any()}
        before_last_label = round.pool.notes["position"] <= notes["position"].max() + AHEAD
        self.lesson = Lesson(
            features=features,
            bases={view: fit_basis(features, [view], VIEW_LANDMARKS) for view in features},
            teachers=[view for view in features if view not in round.benched],
            targets=np.eye(len(known), dtype=np.float32)[labels[rows]],
            weights=weights,
            priors=round.priors[known] / round.priors[known].sum(),
            trust=round.trust[known],
            typical=np.r_[np.zeros(len(rows), bool), round.typical & before_last_label],
        )
        self.seating = Seating(self.lesson, known, self.offsets)
        self.lopsided = round.priors.max() > LOPSIDED
        teachers = self.lesson.teachers
        self.serving = [view for view in teachers if features[view].present[LATELY].mean() > GONE] or teachers
        self.core = usual_views(features, self.serving, LATELY)
        self.labelled_views = usual_views(features, self.serving, slice(len(rows)))
        self.votes, self.voted = self.lesson.vote({})
        self.joint: dict[tuple[str, ...], Basis] = {}
        self.supervised: dict[str, Array] = {}
        self.kernel: Kernel | None = None
        self.pseudo_labels: dict[str, int] = {}
        self.failed: list[str] = []

    def panel(self) -> Panel:
        for learner in TURNS:
            try:
                getattr(self, f"_{learner}")()
            except Exception as error:  # a River classifier may raise anything
                log.warning("the learner %s sits this round out: %s", learner, error)
                self.failed.append(learner)
        return Panel(
            maps=self.maps,
            seats=self.seating.seats,
            core=self.core,
            gone=[view for view in self.lesson.teachers if view not in self.serving],
            kernel=self.kernel,
            priors=self.round.priors,
            offsets=self.offsets,
            pseudo_labels=self.pseudo_labels,
            failed=self.failed,
        )

    def _logistic(self) -> None:
        lesson, logits = self.lesson, {}
        for view, basis in lesson.bases.items():
            if (weights := logistic.supervised(lesson, basis)) is not None:
                logits[view] = self.seating.add("logistic", view, basis, weights)
                self.supervised[view] = weights
        self.votes, self.voted = lesson.vote(logits)

    def _joint(self) -> None:
        if self.labelled_views:
            basis = self._basis(self.labelled_views)
            logits = self.seating.add("joint", None, basis, logistic.joint(self.all, basis))
            self.votes = np.where(basis.present[:, None], logits, self.votes)

    def _linear(self) -> None:
        if self.labelled_views:
            basis = self._basis(self.labelled_views)
            self.seating.add("linear", None, basis, *fit_linear(self.all, basis))

    def _kernel(self) -> None:
        rows = anchors(self.round.labelled.notes)
        features, notes = self.lesson.features, self.round.labelled.notes[rows]
        latest = {view: f.take(rows) for view, f in self.all.features.items()}
        if views := usual_views(latest, self.serving, slice(None)):
            present, classes = having(features, views), len(self.offsets)
            self.kernel = choose_kernel(latest, views, notes, classes, side_by_side(features, views)[present])
            if len(self.round.labelled) == len(rows):
                space, head = kernel_ridge(self.kernel, latest, notes, classes)
                logits = head(space(features), {})[:, self.seating.known]
                self.votes = np.where(present[:, None], (self.votes + logits) / 2, self.votes)

    def _cotraining(self) -> None:
        taught, self.pseudo_labels = cotrain(self.lesson, self.supervised, self.round.settings)
        for view, weights in taught.items():
            self.seating.add("cotraining", view, self.lesson.bases[view], weights)

    def _rewrite(self) -> None:
        b = training_coefficients(self.round.evidence, self.round.priors, self.round.settings)[self.seating.known]
        for view, start in self.supervised.items():
            basis = self.lesson.bases[view]
            self.seating.add("rewrite", view, basis, fit_rewritten(self.lesson, basis, start, b))

    def _bayes(self) -> None:
        groups: dict[int, list[str]] = {}  # text views share a vocabulary, and so their counts
        for view in self.lesson.features:
            if self.maps[view].terms is not None:
                groups.setdefault(id(self.maps[view].terms), []).append(view)
        for views in groups.values():
            teaching = [view for view in views if view in self.lesson.teachers] or views
            if not bayes.are_counts(self.lesson, teaching):
                continue
            fitted = {
                "bayes": bayes.supervised(self.all, teaching),
                "bayes_em": bayes.bayes_em(self.lesson, teaching, self.votes, self.voted),
            }
            for view in views:
                basis = self.lesson.bases[view]
                zeros = np.zeros((basis.x.shape[1], len(self.seating.known)), np.float32)
                for learner, terms in fitted.items():
                    if terms is not None:
                        self.seating.add(learner, view, basis, zeros, {view: terms})

    def _co_em(self) -> None:
        if self.lopsided:
            return
        heads = co_em(self.lesson, self.votes, self.voted).items()
        logits = {view: self.seating.add("co_em", view, self.lesson.bases[view], own) for view, own in heads}
        peers, self.voted = self.lesson.vote(logits)
        self.votes = (self.votes + peers) / 2

    def _propagation(self) -> None:
        if self.core and not self.lopsided and len(self.round.labelled) <= len(self.round.pool):
            basis = self._basis(self.core)
            self.seating.add("propagation", None, basis, propagate(self.lesson, basis, self.votes, self.voted))

    def _river(self) -> None:
        for view, start in self.supervised.items():
            if settings := self.round.settings.river.get(view_name(view)):
                weights = fit_to_river(self.lesson, view, start, settings)
                self.seating.add("river", view, self.lesson.bases[view], weights)
        if unknown := self.round.settings.river.keys() - map(view_name, self.maps):
            raise LookupError(f"learning.river names the view {min(unknown)!r}, which no recent record has")

    def _basis(self, views: list[str]) -> Basis:
        if tuple(views) not in self.joint:
            landmarks = int(np.clip(4 * self.plenty**0.5, *JOINT_LANDMARKS))
            self.joint[tuple(views)] = fit_basis(self.lesson.features, views, landmarks)
        return self.joint[tuple(views)]
