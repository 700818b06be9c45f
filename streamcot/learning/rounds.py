"""A round: new feature maps and heads from frozen windows. It shares nothing, so it can run on another thread."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from streamcot.events.batch import Array, concatenate
from streamcot.features.maps import Features, fit_maps
from streamcot.features.spaces import having, side_by_side
from streamcot.learning import bayes, gaussian, logistic
from streamcot.learning.cotraining import cotrain
from streamcot.learning.diagnostics import Diagnosis, diagnose, training_coefficients
from streamcot.learning.kernel import ANCHORS, choose_kernel, kernel_ridge
from streamcot.learning.lesson import Basis, Lesson, fit_basis
from streamcot.learning.panel import Member, Panel, Seat, widened
from streamcot.learning.priors import estimate_priors
from streamcot.learning.referee import Evidence
from streamcot.learning.risk import fit_rewritten
from streamcot.learning.windows import Window
from streamcot.scoring.model import featurise
from streamcot.settings.learning import LearningSettings

RANK = 48
VIEW_LANDMARKS = 64
JOINT_LANDMARKS = 192
JOINT_ANCHORS = 512
USUAL = 0.7  # a view that this share of records has takes part in the heads over all views
MARGIN = 4.0  # generative heads are overconfident, so their median margin is set to this
OFF = set()


@dataclass(frozen=True)
class Round:
    labelled: Window
    pool: Window
    typical: Array  # (pool,) bool
    classes: int
    benched: list[str]
    evidence: Evidence
    settings: LearningSettings

    def __call__(self) -> tuple[Panel, Diagnosis]:
        with np.errstate(all="ignore"):  # a head that is not finite is left out where it is seated
            panel = _Sitting(self).panel()
        share = len(self.pool) / (len(self.pool) + len(self.labelled))
        return panel, diagnose(self.evidence, panel.priors, share, self.settings)


def usual_views(features: Mapping[str, Features], among: list[str], rows: slice) -> list[str]:
    """The views that most of these records have, all together."""
    views: list[str] = []
    for view in sorted(among, key=lambda view: -features[view].present[rows].sum()):
        if having(features, [*views, view])[rows].mean() >= (USUAL if views else 1e-9):
            views.append(view)
    return sorted(views)


class _Sitting:
    def __init__(self, round: Round) -> None:
        self.round, labelled, notes = round, len(round.labelled), round.labelled.notes
        self.known, labels = np.unique(notes["label"], return_inverse=True)
        targets = np.eye(len(self.known), dtype=np.float32)[labels]
        records = concatenate([round.labelled.records, round.pool.records])
        self.maps = fit_maps(records, targets, RANK)
        features = featurise(self.maps, records)
        weights = notes["weight"] / notes["weight"].mean()
        before_last_label = round.pool.notes["position"] <= notes["position"].max() + 500
        self.lesson = Lesson(
            features=features,
            bases={view: fit_basis(features, [view], VIEW_LANDMARKS) for view in features},
            teachers=[view for view in features if view not in round.benched],
            targets=targets,
            weights=weights,
            priors=estimate_priors(weights @ targets),
            typical=np.r_[np.zeros(labelled, bool), round.typical & before_last_label],
        )
        self.joint: dict[tuple[str, ...], Basis] = {}
        self.members: dict[int, tuple[Basis, list[Member]]] = {}
        self.failed: list[str] = []

    def panel(self) -> Panel:
        lesson, settings = self.lesson, self.round.settings
        priors = np.zeros(self.round.classes, np.float32)
        priors[self.known] = lesson.priors
        labelled_views = usual_views(lesson.features, lesson.teachers, slice(lesson.labelled))
        core = usual_views(lesson.features, lesson.teachers, slice(-256, None))
        if len(self.known) < 2 or not lesson.features:
            return Panel(priors=priors)
        n = len(lesson.typical)

        supervised = {view: logistic.supervised(lesson, basis) for view, basis in lesson.bases.items()}
        supervised = {view: weights for view, weights in supervised.items() if weights is not None}
        logits = {view: self.seat("logistic", view, lesson.bases[view], w) for view, w in supervised.items()}
        start, known = lesson.vote(logits)
        kernel = None
        if labelled_views:
            basis = self.joint_basis(labelled_views)
            joint = self.seat("joint", None, basis, logistic.supervised(lesson, basis))
            rows = slice(max(0, lesson.labelled - ANCHORS), lesson.labelled)
            latest = {view: Features(f.present[rows], f.vectors[rows], None) for view, f in lesson.features.items()}
            if views := usual_views(latest, lesson.teachers, slice(None)):
                notes = self.round.labelled.notes[rows]
                spread = float(side_by_side(lesson.features, views)[having(lesson.features, views)].var(0).sum()) + 1e-6
                kernel = choose_kernel(latest, views, notes, self.round.classes, spread)
                if lesson.labelled <= ANCHORS:
                    space, head = kernel_ridge(kernel, latest, notes, self.round.classes)
                    joint = (joint + head(space(lesson.features), {})[:, self.known]) / 2
            start = np.where(basis.present[:, None], joint, start)

        pseudo_labels = {}
        if "cotraining" not in OFF:
            taught, pseudo_labels = cotrain(lesson, supervised, settings)
            for view, weights in taught.items():
                self.seat("cotraining", view, lesson.bases[view], weights, align=True)
        if "rewrite" not in OFF:
            b = widened(training_coefficients(self.round.evidence, priors, settings), len(priors))[self.known]
            for view, weights in supervised.items():
                self.seat("rewrite", view, lesson.bases[view], fit_rewritten(lesson, lesson.bases[view], weights, b))

        for views in self.term_groups():
            teaching = [view for view in views if view in lesson.teachers] or views
            documents = sum(lesson.features[view].terms for view in teaching)
            plain = (
                bayes.naive_bayes(documents[: lesson.labelled], lesson.targets)[0]
                if documents[: lesson.labelled].nnz
                else None
            )
            em = bayes.bayes_em(lesson, documents, start, known)
            for view in views:
                basis = lesson.bases[view]
                zeros = np.zeros((basis.x.shape[1], len(self.known)), np.float32)
                if plain is not None:
                    self.seat("bayes", view, basis, zeros, plain, scale=True)
                self.seat("bayes_em", view, basis, zeros, em, scale=True, align=True)

        if "co_em" not in OFF:
            logits = {
                view: self.seat("co_em", view, lesson.bases[view], weights, scale=True, align=True)
                for view, weights in gaussian.co_em(lesson, start, known).items()
            }
            peers, known = lesson.vote(logits)
            start = (start + peers) / 2
        if core:
            basis = self.joint_basis(core)
            if "joint_em" not in OFF:
                self.seat(
                    "joint_em", None, basis, gaussian.joint_em(lesson, basis, start, known), scale=True, align=True
                )
            if "self" not in OFF:
                self.seat("self", None, basis, gaussian.self_training(lesson, basis, start, known), align=True)
        seats = [Seat(basis.space, members) for basis, members in self.members.values()]
        return Panel(self.maps, seats, core, kernel, priors, pseudo_labels, self.failed)

    def term_groups(self) -> list[list[str]]:
        groups: dict[int, list[str]] = {}
        for view, features in self.maps.items():
            if features.terms is not None:
                groups.setdefault(id(features.terms), []).append(view)
        return list(groups.values())

    def joint_basis(self, views: list[str]) -> Basis:
        if tuple(views) not in self.joint:
            labelled = self.lesson.labelled
            anchors = np.arange(labelled)[-JOINT_ANCHORS:] if labelled > ANCHORS else None
            self.joint[tuple(views)] = fit_basis(self.lesson.features, views, JOINT_LANDMARKS, anchors)
        return self.joint[tuple(views)]

    def seat(self, learner, view, basis, weights, terms=None, scale=False, align=False) -> Array:
        lesson = self.lesson
        weights = weights - weights.mean(1, keepdims=True)
        logits = basis.x @ weights
        if terms is not None:
            terms = terms - terms.mean(1, keepdims=True)
            logits += lesson.features[view].terms @ terms
        if scale:
            factor = MARGIN / bayes.median_margin(logits[basis.present])
            weights, logits, terms = weights * factor, logits * factor, None if terms is None else terms * factor
        if align:
            bias = lesson.align(logits, basis.present)
            weights[-1] += bias - bias.mean()
            logits += bias * basis.present[:, None]
        if not np.isfinite(logits).all():
            self.failed.append(learner)
            return np.zeros_like(logits)

        def everyone(values: Array) -> Array:
            wide = np.zeros((len(values), self.round.classes), np.float32)
            wide[:, self.known] = values
            return wide

        head = basis.head(everyone(weights), None if terms is None else {view: everyone(terms)})
        self.members.setdefault(id(basis), (basis, []))[1].append(Member(learner, view, head))
        return logits
