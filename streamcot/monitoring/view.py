"""One view under watch: whether it comes, whether it has moved, and how it fares on the bench."""

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array
from streamcot.learning.commands import EARLIEST, DropRows, among
from streamcot.learning.learner import Learner
from streamcot.monitoring import healing
from streamcot.monitoring.alarms import Moment
from streamcot.monitoring.drift import WINDOW, Drift
from streamcot.monitoring.look import Look
from streamcot.monitoring.presence import Presence

LESSON = 512  # records in its new form that a view is taught from
TRIAL = 192  # records that it is then judged on
RECOVERED, GOOD_ENOUGH = 0.8, 0.5  # of its usual lead over chance: at first, and after several lessons
GROSS = 3.0  # a score that natural wander seldom reaches at once


class Bench(Struct):
    onset: int  # before this position, the learner's windows hold the view in one sound form
    since: int  # it has been as it is now from this one
    due: int  # when it is next taught
    lessons: int = 0


class View(Struct):
    name: str
    drift: Drift
    successor: Drift | None = None  # learns where the view has moved to, in case it stays there
    presence: Presence = field(default_factory=Presence)
    seen_at: int = 0
    along: bool = False  # it moved along with the other views, and not far since
    reshaped: bool = False  # and not yet learned in its new shape
    bench: Bench | None = None
    mended_at: int | None = None  # while it may still be drifting: the windows hold the form that it had then
    follow_at: int = 0
    outdated: tuple[int, int] = (0, 0)  # the positions at which its rows are no use, should a label bring one back
    stragglers: list[int] = []  # the positions of such labels

    @property
    def key(self) -> str:
        return self.drift.key

    @property
    def score(self) -> float:
        return self.drift.envelope.score

    @property
    def moved(self) -> bool:
        return self.drift.envelope.episode is not None

    def watch(self, look: Look, wanders: bool) -> None:
        records = look.digest.records
        rows = records.views.get(self.key)
        self.presence.watch(self.name, np.zeros(len(records), bool) if rows is None else rows.present, look)
        if rows is None:
            return
        self.seen_at = look.now.at
        if self.successor:
            self.successor.see(records, look.now, wanders)
            self.along &= self.successor.envelope.score < GROSS
        self.drift.see(records, look.now, wanders and not self.bench)
        if not self.moved:
            self.successor, self.along = None, False
        elif self.successor is None or self.successor.envelope.episode:
            self.successor = Drift(self.key)

    def settle(self, now: Moment, widen: bool) -> None:
        """Take the view as it is now for usual: in place of how it was, or, to `widen`, as well."""
        if widen or self.successor is None or self.drift.may_cycle(now):
            self.drift.envelope.end(usual=True)
        else:
            if self.mended_at is not None:  # What is left of a fault says nothing of the stream's nature.
                self.successor.wanders, self.successor.judged = self.drift.wanders, True
            self.drift = self.successor
        self.successor = None

    def sit_out(self, onset: int, at: int) -> None:
        self.bench = Bench(max(onset, self.mended_at or onset), at, at + self._span(LESSON))

    def heal(self, look: Look, recovery: float) -> bool:
        """Take the next step in teaching the view again. `recovery` is its agreement now. True once it may return."""
        bench, at, learner = self.bench, look.now.at, look.learner
        assert bench is not None
        if bench.lessons:
            bar = RECOVERED if bench.lessons < 3 else GOOD_ENOUGH
            if at - bench.onset >= self._span(TRIAL) and recovery >= bar:
                return True
        elif not (self.moved or self.reshaped) and at - bench.since >= self._span(TRIAL) and recovery >= RECOVERED:
            self._discard(learner, bench.onset, at - WINDOW)  # The fault is over, and the old rows are good again.
            return True
        ending = self.moved and self.score < 1
        if at >= bench.due and not ending:
            self._teach(bench, look)
        return False

    def follow(self, look: Look) -> None:
        """Keep the windows up with a view that drifts, for which it need not sit out."""
        at, span = look.now.at, self._span(LESSON)
        if not self.moved and (self.mended_at is None or at - self.mended_at > 8 * span):
            self.mended_at = None
            return
        onset = self.drift.envelope.calm_at - WINDOW if self.mended_at is None else self.mended_at
        if at >= max(self.follow_at, onset + span + WINDOW) and not self.drift.may_cycle(look.now):
            if healing.follow(look.learner, self.key, onset, at - span):
                onset = self.mended_at = at
                self.outdated = (EARLIEST, at - span)
            self.follow_at = at + max(span, (at - onset) // 2)

    def screen(self, positions: Array, learner: Learner) -> None:
        """Keep late labels from bringing back rows of the kind that was taken out."""
        self.stragglers += positions[among(positions, range(*self.outdated))].tolist()
        if len(self.stragglers) > len(learner.labelled) // 64:
            learner.apply(DropRows(self.key, self.stragglers, urgent=False))
            self.stragglers = []

    def _teach(self, bench: Bench, look: Look) -> None:
        at, both = look.now.at, self.drift.may_cycle(look.now)
        since = max(bench.since, at - self._span(LESSON))
        bench.due = at + min(max(self._span(LESSON), (at - bench.since) // 2), 64 * LESSON)
        if healing.mend(look.learner, self.key, bench.onset, since, both):
            bench.onset = self.mended_at = at
            bench.lessons, self.outdated = bench.lessons + 1, (0, 0) if both else (EARLIEST, since)
        elif not self.reshaped:
            self._discard(look.learner, bench.onset, at)  # so that it still knows its old form, should that come back

    def _discard(self, learner: Learner, start: int, stop: int) -> None:
        learner.apply(DropRows(self.key, range(start, stop)))
        self.outdated = (start, stop)

    def _span(self, records: int) -> int:
        """How many records of the stream hold this many of the view's."""
        return int(records / max(self.presence.share, 0.1))
