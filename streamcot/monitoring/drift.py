"""How far one view's inputs have moved from their usual range, and in which columns."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array, Records, concatenate
from streamcot.monitoring.alarms import Finding, Moment, listed
from streamcot.monitoring.envelope import FIRST_LOOKS, FIRST_WEEK, HOUR, YOUNG_LOOKS, Envelope
from streamcot.monitoring.ruler import ASPECTS, FLOOR, GAPS, LEVEL, REPEATS, SPREAD, Ruler, fit_ruler

WINDOW = 128  # records
SAMPLE = 256  # records that set the scale
STEP = 32  # fresh records that are worth another look
NAMED = 5
WORDS = {
    LEVEL: ("lower", "higher"),
    SPREAD: ("less spread out", "more spread out"),
    GAPS: ("less often empty", "more often empty"),
    REPEATS: ("changing more often", "changing less often"),
}


class Drift(Struct):
    key: str  # a `view_key`
    latest: Records = field(default_factory=Records)  # the last records that had the view, with that view alone
    fresh: int = 0
    ruler: Ruler | None = None
    envelope: Envelope = field(default_factory=Envelope)
    wanders: bool = False  # its windows differ by far more than samples of one population would
    judged: bool = False  # as to that, once and for all

    @property
    def armed(self) -> bool:
        return self.envelope.looks > FIRST_LOOKS

    def may_cycle(self, now: Moment) -> bool:
        """Whether a change now might be a night or a weekend that has not been seen before."""
        return HOUR <= self.envelope.age(now) < FIRST_WEEK

    def see(self, records: Records, now: Moment, wanders: bool) -> None:
        rows, size = records.views[self.key], WINDOW if self.ruler else SAMPLE
        last = slice(-size, None) if rows.present.all() else np.flatnonzero(rows.present)[-size:]
        new = Records(records.keys[last], records.times[last], {self.key: rows.take(last)})
        self.latest = new if len(new) == size else concatenate([self.latest.take(slice(len(new) - size, None)), new])
        self.fresh += len(new)
        if len(self.latest) < size or self.fresh < STEP:
            return
        self.fresh = 0
        if self.ruler is None:
            self.ruler = fit_ruler(self.latest.views[self.key])
            return
        self.envelope.see(*self.ruler.measure(self.latest.views[self.key]), now, wanders)
        if not self.judged and self.envelope.bounds is not None:
            self.judged = self.envelope.looks >= YOUNG_LOOKS
            low, high = map(_by_aspect, self.envelope.bounds)
            self.wanders = bool(np.mean(high[LEVEL] - low[LEVEL] > np.maximum(high[SPREAD], FLOOR) * 0.8) > 0.1)

    def finding(self, subject: str, now: Moment, names: Mapping[int, str]) -> Finding:
        """Its effect is the largest move, in standard deviations."""
        assert self.ruler is not None and self.envelope.bounds is not None
        rows = self.latest.views[self.key]
        figures, floor = self.ruler.measure(rows)
        excess, moves = self.envelope.excess(figures, floor, now), figures - self.envelope.bounds.mean(0)
        worst = _by_aspect(excess).max(0)
        moved = np.argsort(-worst, kind="stable")[: max(1, (worst >= 1).sum())]
        columns = [name for column in moved[:NAMED] for name in self.ruler.named(int(column), rows, names)][:NAMED]
        if worst.max() < min(1, excess[-1]):
            return Finding(abs(moves[-1]), f"{subject} changed in how its columns vary together.", columns)
        aspect, first = int(_by_aspect(excess)[:, moved[0]].argmax()), _by_aspect(moves)[:, moved[0]]
        if aspect == SPREAD and first[SPREAD] > 0 and _by_aspect(excess)[LEVEL, moved[0]] >= 1:
            aspect = LEVEL  # A column that moves also spreads, while its window holds both sides of the move.
        how = WORDS[aspect][int(first[aspect] > 0)]
        if first[GAPS] > 1:
            how = WORDS[GAPS][1]
        elif first[REPEATS] > FLOOR and _by_aspect(figures)[REPEATS, moved[0]] > 1.9:
            how = "stuck at one value"
        which = listed(columns) if len(moved) == 1 else f"{len(moved)} columns, most of all {listed(columns)}"
        return Finding(np.abs(first).max(), f"{subject} moved in {which}; {columns[0]} is {how}.", columns)


def _by_aspect(figures: Array) -> Array:
    """(aspects, width)"""
    return figures[:-1].reshape(len(ASPECTS), -1)
