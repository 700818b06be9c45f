"""One view under watch: whether it comes, whether it has moved, and how it fares on the bench."""

import numpy as np
from msgspec import Struct, field

from streamcot.monitoring.alarms import Moment
from streamcot.monitoring.check import Check
from streamcot.monitoring.drift import Drift
from streamcot.monitoring.presence import Presence

GROSS = 3.0  # a score that natural wander seldom reaches at once


class View(Struct):
    name: str
    drift: Drift
    successor: Drift | None = None  # learns where the view has moved to, in case it stays there
    presence: Presence = field(default_factory=Presence)
    seen_at: int = 0
    along: bool = False  # it moved along with the other views, and not far since
    reshaped: bool = False  # and not yet learned in its new shape
    benched: bool = False

    @property
    def key(self) -> str:
        return self.drift.key

    @property
    def score(self) -> float:
        return self.drift.envelope.score

    @property
    def moved(self) -> bool:
        return self.drift.envelope.episode is not None

    def watch(self, check: Check, wanders: bool) -> None:
        records = check.scored.records
        rows = records.views.get(self.key)
        self.presence.watch(self.name, np.zeros(len(records), bool) if rows is None else rows.present, check)
        if rows is None:
            return
        self.seen_at = check.now.at
        if self.successor:
            self.successor.see(records, check.now, wanders)
            self.along &= self.successor.envelope.score < GROSS
        self.drift.see(records, check.now, wanders and not self.benched)
        if not self.moved:
            self.successor, self.along = None, False
        elif self.successor is None or self.successor.envelope.episode:
            self.successor = Drift(self.key)

    def settle(self, now: Moment, widen: bool, mended: bool) -> None:
        """Take the view as it is now for usual: in place of how it was, or, to `widen`, as well."""
        if widen or self.successor is None or self.drift.may_cycle(now):
            self.drift.envelope.end(usual=True)
        else:
            if mended:  # What is left of a fault says nothing of the stream's nature.
                self.successor.wanders, self.successor.judged = self.drift.wanders, True
            self.drift = self.successor
        self.successor = None
