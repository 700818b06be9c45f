"""The mix of predicted classes, against that of earlier records under the same model."""

from collections.abc import Collection

import numpy as np
from msgspec import Struct, field, structs

from streamcot.events.batch import Array, view_name
from streamcot.learning.learner import Learner
from streamcot.learning.windows import joined
from streamcot.monitoring.alarms import Finding, Moment, listed
from streamcot.monitoring.envelope import Envelope
from streamcot.scoring.scorer import score

WINDOW = 512
EARLIER = 1024  # the most records that stand for the past
FLOOR = 0.018  # squared Hellinger distance: two even classes that go to 69% and 31%
NAMED = 5


class Mix(Struct):
    since: int = 0  # the past begins at this position
    round: int = -1  # the learner's round whose model made the labels below
    latest: Array = field(default_factory=lambda: np.empty(0, np.int16))  # (WINDOW,) classes
    earlier: Array = field(default_factory=lambda: np.empty(0, np.int16))
    envelope: Envelope = field(default_factory=lambda: Envelope(FLOOR, patience=3))

    def see(self, served: Array, now: Moment, learner: Learner, absent: Collection[str]) -> None:
        self.latest = np.concatenate([self.latest, served[-WINDOW:]])[-WINDOW:]
        if now.at - self.since < WINDOW + 256 or len(learner.model.classes) < 2:
            return
        # A new model shifts the mix by itself, so what looks like a shift is checked with one model for both sides.
        if self.round != learner.rounds and (self.round < 0 or self._distance() > FLOOR / 3):
            self._rescore(now.at, learner, absent)
        if len(self.earlier) and len(self.latest) == WINDOW:
            self.envelope.see(np.array([self._distance()]), now)

    def restart(self, since: int) -> None:
        self.since, self.round = since, -1
        self.envelope.end(usual=False)

    def finding(self, classes: list[str]) -> Finding:
        """Its effect is the share of records that would have to change class."""
        before, after = self._shares()
        moved = np.argsort(-np.abs(np.sqrt(after) - np.sqrt(before)), kind="stable")[:NAMED]
        changes = [f"{classes[c]} from {before[c]:.0%} to {after[c]:.0%}" for c in moved[:3]]
        message = f"The mix of predicted classes shifted: {listed(changes)}."
        return Finding(np.abs(after - before).sum() / 2, message, [classes[c] for c in moved])

    def _rescore(self, at: int, learner: Learner, absent: Collection[str]) -> None:
        pool = joined([*learner.pool.history, *learner.pool.recent])
        positions = pool.notes["position"]
        past = np.flatnonzero((positions >= self.since) & (positions < at - WINDOW))
        if len(even := past[learner.pool.sampled(positions[past], at)]) >= 256:
            past = even
        past = past[np.linspace(0, len(past) - 1, min(len(past), EARLIER)).astype(int)]
        views = {key: rows for key, rows in pool.records.views.items() if view_name(key) not in absent}
        records = structs.replace(pool.records, views=views).take(np.r_[past, np.flatnonzero(positions >= at - WINDOW)])
        labels = score(learner.model, records).served["label"]
        self.earlier, self.latest, self.round = labels[: len(past)].copy(), labels[len(past) :].copy(), learner.rounds

    def _shares(self) -> tuple[Array, Array]:
        classes = max(self.earlier.max(initial=0), self.latest.max(initial=0)) + 1
        before, after = (np.bincount(x, minlength=classes) / max(len(x), 1) for x in (self.earlier, self.latest))
        return before, after

    def _distance(self) -> float:
        """The squared Hellinger distance, less what sampling alone would make of it."""
        before, after = self._shares()
        noise = (np.count_nonzero(before + after) - 1) / 8 * (1 / max(len(self.earlier), 1) + 1 / WINDOW)
        return max(0.0, 1 - float(np.sqrt(before) @ np.sqrt(after)) - noise)
