"""One view under watch: whether it comes, whether it has moved, and how it fares on the bench."""

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array, Records
from streamcot.learning.learner import Learner
from streamcot.monitoring import healing
from streamcot.monitoring.alarms import Finding, Moment
from streamcot.monitoring.drift import WINDOW, Drift
from streamcot.monitoring.envelope import CALM, Envelope

PRESENCE_FLOOR = 0.15  # of all records
LESSON = 512  # records in its new form that a view is taught from
TRIAL = 192  # records that it is then judged on
RECOVERED, GOOD_ENOUGH = 0.8, 0.5  # of its usual lead over chance: at first, and after several lessons


class Bench(Struct):
    onset: int  # the view was sound before this position,
    since: int  # and has been as it is now from this one
    moved: bool  # its inputs show the fault
    due: int  # when its windows are next mended
    mended_at: int | None = None
    lessons: int = 0
    changed: bool = False  # its windows now hold it in a new form


class View(Struct):
    drift: Drift
    presence: Envelope = field(default_factory=lambda: Envelope(PRESENCE_FLOOR))
    had: Array = field(default_factory=lambda: np.empty(0, bool))  # (WINDOW,) which of the latest records had it
    share: float = 0.0  # of them
    usual_share: float = 0.0
    seen_at: int = 0
    calm_at: int = 0  # the last look at which its inputs were as usual
    reshaped_at: int | None = None
    bench: Bench | None = None
    outdated: tuple[int, int] = (0, 0)  # the positions at which its rows are no use, should a label bring one back
    stragglers: list[int] = []  # the positions of such labels

    @property
    def key(self) -> str:
        return self.drift.key

    @property
    def moved(self) -> bool:
        return self.drift.envelope.episode is not None

    @property
    def missing(self) -> bool:
        return self.presence.episode is not None

    def see(self, records: Records, now: Moment) -> None:
        rows = records.views.get(self.key)
        had = np.zeros(len(records), bool) if rows is None else rows.present
        self.had = np.concatenate([self.had, had[-WINDOW:]])[-WINDOW:]
        self.share = np.count_nonzero(self.had) / len(self.had)
        if len(self.had) == WINDOW:
            # Coming more often is no fault.
            ceiling = 1.0 if self.presence.bounds is None or self.presence.looks < 8 else self.presence.bounds[1, 0]
            self.presence.see(np.array([min(self.share, ceiling)]), now)
        if not self.presence.score:
            self.usual_share += (self.share - self.usual_share) / min(self.presence.looks + 1, 16)
        if rows is not None:
            self.seen_at = now.at
            self.drift.see(records, now)
        if self.drift.envelope.score < CALM:
            self.calm_at = now.at

    def absence(self, name: str) -> Finding:
        """Its effect is the fall in the share of records that have the view."""
        message = f'View "{name}" is in {self.share:.0%} of the latest records; it is usually in {self.usual_share:.0%}.'
        return Finding(self.usual_share - self.share, message)

    def sit_out(self, onset: int, at: int, moved: bool) -> None:
        self.bench = Bench(onset, at, moved, due=at + int(LESSON / max(self.share, 0.1)))

    def heal(self, at: int, learner: Learner, recovery: float | None) -> bool:
        """Take the next step in teaching the view again. `recovery` is its agreement now. True once it may return."""
        bench = self.bench
        assert bench is not None
        if bench.moved and not bench.changed and not self.moved and self.drift.ruler:
            bench.moved, bench.mended_at = False, at  # The fault is over, and the old rows are good again.
            self._discard(learner, bench.onset, at - WINDOW)
        bar = RECOVERED if bench.lessons < 3 else GOOD_ENOUGH
        tried = at - (bench.mended_at or bench.since) >= TRIAL and (bench.mended_at or not bench.moved)
        if tried and (recovery is None or recovery >= bar):
            if bench.mended_at is None or not (bench.moved or bench.changed or bench.lessons == 0):
                self._discard(learner, bench.onset, at - WINDOW)
            return True
        if at >= bench.due:
            self._teach(bench, at, learner)
        return False

    def _teach(self, bench: Bench, at: int, learner: Learner) -> None:
        since = max(bench.since, at - int(LESSON / max(self.share, 0.1)))
        bench.due = at + min(max(LESSON, (at - bench.since) // 2), 64 * LESSON)
        if bench.changed and bench.lessons % 3:
            bench.lessons, learner.shaken = bench.lessons + 1, True
        elif healing.mend(learner, self.key, bench.onset, since, translate=not bench.changed):
            bench.mended_at, bench.changed, bench.lessons, self.outdated = at, True, bench.lessons + 1, (0, since)
        elif not bench.changed:
            self._discard(learner, bench.onset, at)  # so that it still knows its old form, should that come back

    def _discard(self, learner: Learner, start: int, stop: int) -> None:
        healing.drop(learner, self.key, lambda positions: (positions >= start) & (positions < stop))
        self.outdated = (start, stop)

    def screen(self, positions: Array, learner: Learner) -> None:
        """Keep late labels from bringing back rows of the kind that was taken out."""
        start, stop = self.outdated
        self.stragglers += positions[(positions >= start) & (positions < stop)].tolist()
        if len(self.stragglers) > len(learner.labelled) // 64:
            shaken = learner.shaken
            healing.drop(learner, self.key, lambda positions: np.isin(positions, self.stragglers))
            self.stragglers, learner.shaken = [], shaken
