"""The mix of predicted classes, against that of earlier records under the same model."""

import numpy as np
from msgspec import Struct, field, structs

from streamcot.events.batch import Array, Label
from streamcot.learning.summary import LearnerSummary
from streamcot.monitoring.alarms import NAMED, Finding, Shift, listed
from streamcot.monitoring.baseline import LASTING, Baseline
from streamcot.monitoring.check import Check
from streamcot.scoring.model import pad_classes
from streamcot.scoring.scorer import ScoredBatch, score

WINDOW = 512
FEWEST, MOST = 192, 1024  # records that stand for the past
FLOOR = 0.005  # squared Hellinger distance: two even classes that go to 60% and 40%
DEVIATIONS = 2.5  # of its sampling noise, which count for nothing; as many again must be crossed
RARE = 0.02  # Rarer classes are counted together, since the noise of a few records follows no formula.


def rescored(
    learner: LearnerSummary, past: range, latest: int, unlabelled: bool = False
) -> tuple[ScoredBatch, ScoredBatch] | None:
    """What today's model makes of the pool's records from the `past`, and of those from position `latest` on.

    A new model changes predictions by itself, so what looks like a shift is checked with one model for both sides.
    It is surer of the records whose labels it has learned; `unlabelled` leaves those out, if enough remain.
    """
    pool, even = learner.pool()
    positions = pool.notes["position"]
    earlier, later = _preferring((positions >= past.start) & (positions < past.stop), even), positions >= latest
    if unlabelled:
        unlearned = ~np.isin(positions, learner.labelled.notes["position"])
        earlier, later = _preferring(earlier, unlearned), _preferring(later, unlearned)
    rows = np.flatnonzero(earlier)
    if len(rows) < FEWEST // 2:
        return None
    now = pool.records.take(np.flatnonzero(later))
    then = pool.records.take(rows[np.linspace(0, len(rows) - 1, min(len(rows), MOST)).astype(int)])
    then = structs.replace(then, views={key: view for key, view in then.views.items() if key in now.views})
    return score(learner.model, then), score(learner.model, now)


def _preferring(rows: Array, preferred: Array) -> Array:
    return rows & preferred if (rows & preferred).sum() >= FEWEST else rows


def _shares(counts: Array, latest: Array) -> tuple[Array, Array]:
    after = np.bincount(latest, minlength=len(counts)) / len(latest)
    return pad_classes(counts / counts.sum(), len(after)), after


class MixDetector(Struct):
    since: int = 0  # the past begins at this position
    refit: int = -1  # the one whose model made the counts
    earlier: Array = field(default_factory=lambda: np.empty(0, np.int64))  # (classes,) counts
    latest: Array = field(default_factory=lambda: np.empty(0, np.int16))  # (WINDOW,) classes
    baseline: Baseline = field(default_factory=lambda: Baseline(patience=3))

    def see(self, check: Check, fault_at: int) -> None:
        """`fault_at` is the last check at which a view's fault may have changed the predictions."""
        now, learner, baseline = check.now, check.learner, self.baseline
        self.latest = np.concatenate([self.latest, check.scored.served["label"][-WINDOW:]])[-WINDOW:]
        if fault_at and now.at - fault_at < WINDOW + FEWEST:
            self.refit, baseline.run = -1, 0
            return
        if now.at - self.since < WINDOW + FEWEST or len(learner.model.classes) < 2:
            return
        distance, floor = self._distance() if self.refit >= 0 else (1.0, 0.0)
        if self.refit != learner.refits and distance > floor / 4:
            past = range(self.since, (baseline.calm_at if baseline.episode else now.at) - WINDOW)
            if sides := rescored(learner, past, now.at - WINDOW):
                self.earlier, self.latest = np.bincount(sides[0].served["label"]), sides[1].served["label"]
            if not len(self.earlier):
                return
            self.refit, (distance, floor) = learner.refits, self._distance()
        figures = np.array([distance])
        baseline.see(figures, baseline.excess(figures, floor, now, also=np.zeros(1)), now)
        if baseline.lasted(now, *LASTING):
            self.accept(now.at - WINDOW)

    def accept(self, at: int) -> None:
        self.since, self.refit, self.earlier, self.baseline.episode = at - WINDOW, -1, self.earlier[:0], None

    def finding(self, classes: list[Label | None], sudden: bool) -> Finding:
        """Its effect is the share of records that would have to change class. A `sudden` shift is within the window."""
        earlier, latest = np.split(self.latest.clip(0), [-WINDOW // 4])
        before, after = _shares(np.bincount(earlier), latest) if sudden else _shares(self.earlier, self.latest)
        moves = np.abs(np.sqrt(after) - np.sqrt(before))
        moved = [c for c in np.argsort(-moves, kind="stable")[:NAMED].tolist() if moves[c] >= moves.max() / 3]
        shifts = [Shift(str(classes[c]), round(float(before[c]), 4), round(float(after[c]), 4), "share") for c in moved]
        changes = [f"{classes[c]} from {100 * before[c]:.3g}% to {100 * after[c]:.3g}%" for c in moved[:3]]
        message = f"The mix of predicted classes shifted: {listed(changes)}."
        return Finding(np.abs(after - before).sum() / 2, message, [shift.column for shift in shifts], shifts)

    def _distance(self) -> tuple[float, float]:
        """The squared Hellinger distance, less what sampling alone would make of it, and the least that matters."""
        before, after = _shares(self.earlier, self.latest)
        counts = np.rint(before * self.earlier.sum() + after * len(self.latest))  # These favour neither side.
        order, both = np.argsort(-counts, kind="stable"), counts / counts.sum()
        groups = ((both[order].cumsum() - both[order]) / RARE).astype(int)
        before, after = np.bincount(groups, before[order]), np.bincount(groups, after[order])
        freedom, unit = int(np.count_nonzero(before + after)) - 1, (1 / int(self.earlier.sum()) + 1 / WINDOW) / 8
        noise = DEVIATIONS * unit * (2 * freedom) ** 0.5
        return max(1 - float(np.sqrt(before * after).sum()) - freedom * unit - noise, 0.0), FLOOR + noise
