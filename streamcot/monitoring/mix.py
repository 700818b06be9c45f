"""The mix of predicted classes, against that of earlier records under the same model."""

from collections.abc import Collection

import numpy as np
from msgspec import Struct, field, structs

from streamcot.events.batch import Array, view_name
from streamcot.learning.summary import LearnerSummary
from streamcot.monitoring.alarms import Finding, listed
from streamcot.monitoring.check import Check
from streamcot.monitoring.envelope import LASTING, Envelope
from streamcot.monitoring.views import Views
from streamcot.scoring.scorer import score

WINDOW = 512
FEWEST, MOST = 192, 1024  # records that stand for the past
FLOOR = 0.005  # squared Hellinger distance: two even classes that go to 60% and 40%
DEVIATIONS = 2.5  # of its sampling noise, which count for nothing; as many again must be crossed
RARE = 0.02  # Rarer classes are counted together, since the noise of a few records follows no formula.
NAMED = 5


class Mix(Struct):
    since: int = 0  # the past begins at this position
    round: int = -1  # the learner's round whose model made the counts
    earlier: Array = field(default_factory=lambda: np.empty(0, np.int64))  # (classes,) counts
    latest: Array = field(default_factory=lambda: np.empty(0, np.int16))  # (WINDOW,) classes
    envelope: Envelope = field(default_factory=lambda: Envelope(patience=3))

    def watch(self, check: Check, views: Views) -> None:
        now, learner, why = check.now, check.learner, "The mix of classes is as it was."
        self.latest = np.concatenate([self.latest, check.scored.served["label"][-WINDOW:]])[-WINDOW:]
        if views.troubled_at and now.at - views.troubled_at < WINDOW + 128:
            self.round, self.envelope.run = -1, 0
            return
        if now.at - self.since < WINDOW + FEWEST or len(learner.model.classes) < 2:
            return
        # A new model shifts the mix by itself, so what looks like a shift is checked with one model for both sides.
        distance, floor = self._distance() if self.round >= 0 else (1.0, 0.0)
        if self.round != learner.refits and distance > floor / 4:
            self._rescore(now.at, learner, views.missing)
            if not len(self.earlier):
                return
            distance, floor = self._distance()
        self.envelope.see(np.array([distance]), floor, now, views.wander)
        if self.envelope.lasted(now, *LASTING):
            self.since, self.round = now.at - LASTING[0] // 2, -1
            self.envelope.end(usual=views.wander)
            why = "The mix of classes has stayed as it is, which is now usual."
        if self.envelope.episode is None:
            check.board.clear("prior", None, why)
        elif not check.board.find("prior"):
            check.board.sound("prior", None, self._finding([str(name) for name in learner.classes]))

    def _finding(self, classes: list[str]) -> Finding:
        """Its effect is the share of records that would have to change class."""
        before, after = self._shares()
        moved = np.argsort(-np.abs(np.sqrt(after) - np.sqrt(before)), kind="stable")[:NAMED]
        changes = [f"{classes[c]} from {before[c]:.0%} to {after[c]:.0%}" for c in moved[:3]]
        message = f"The mix of predicted classes shifted: {listed(changes)}."
        return Finding(np.abs(after - before).sum() / 2, message, [classes[c] for c in moved])

    def _rescore(self, at: int, learner: LearnerSummary, absent: Collection[str]) -> None:
        pool, even = learner.pool()
        positions = pool.notes["position"]
        end = (self.envelope.calm_at if self.envelope.episode else at) - WINDOW
        past = (positions >= self.since) & (positions < end)
        rows = np.flatnonzero(past & even if (past & even).sum() >= FEWEST else past)
        if len(rows) < FEWEST // 2:
            self.round = learner.refits if len(self.earlier) else -1
            return
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), MOST)).astype(int)]
        views = {key: view for key, view in pool.records.views.items() if view_name(key) not in absent}
        records = structs.replace(pool.records, views=views).take(np.r_[rows, np.flatnonzero(positions >= at - WINDOW)])
        labels = score(learner.model, records).served["label"]
        self.earlier, self.latest, self.round = np.bincount(labels[: len(rows)]), labels[len(rows) :], learner.refits

    def _shares(self) -> tuple[Array, Array]:
        after = np.bincount(self.latest, minlength=len(self.earlier)) / len(self.latest)
        before = np.zeros(len(after))
        before[: len(self.earlier)] = self.earlier / self.earlier.sum()
        return before, after

    def _distance(self) -> tuple[float, float]:
        """The squared Hellinger distance, less what sampling alone would make of it, and the least that matters."""
        before, after = self._shares()
        counts = np.rint(before * self.earlier.sum() + after * len(self.latest))  # These favour neither side.
        order, both = np.argsort(-counts, kind="stable"), counts / counts.sum()
        groups = ((both[order].cumsum() - both[order]) / RARE).astype(int)
        before, after = np.bincount(groups, before[order]), np.bincount(groups, after[order])
        freedom, unit = int(np.count_nonzero(before + after)) - 1, (1 / int(self.earlier.sum()) + 1 / WINDOW) / 8
        noise = DEVIATIONS * unit * (2 * freedom) ** 0.5
        return max(1 - float(np.sqrt(before * after).sum()) - freedom * unit - noise, 0.0), FLOOR + noise
