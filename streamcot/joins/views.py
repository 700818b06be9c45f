"""Views that come on other topics meet their records, by id, within a wait.

A record takes the oldest message that has its id and a time within the wait of its own. So where an id repeats, its
messages pair off in order.
"""

import math
from bisect import bisect_right
from collections import OrderedDict, deque
from collections.abc import Container, Sequence
from itertools import compress
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from streamcot.events.batch import Batch, LabelEvent, RangeLabel

Event = TypeVar("Event", LabelEvent, RangeLabel)


class Part(Struct, frozen=True, gc=False):
    """A message that waits for another."""

    key: int | None  # the hash of its id; None if it holds no views
    offset: int
    time: float  # seconds
    size: int
    message: Any


class Deadline:
    """Tells when messages of one partition have waited long enough for another partition.

    Message times decide, so that a backlog is joined as it would have been live. Where the other partition is idle, the
    clock does: a message has waited once the other is read to where it ended a whole wait after the message was there.
    """

    def __init__(self, wait: float) -> None:
        self._wait = wait
        self.times = deque([-math.inf], maxlen=3)  # the other's latest; a lone one from the future ends no wait
        self._ends: deque[tuple[float, int]] = deque()  # by the clock, where this partition ended
        self._waited = 0  # the offset below which the clock has run out
        self._next: tuple[int, int] | None = None  # its next value, and how far the other must be read for that

    def has_passed(self, part: Part) -> bool:
        return part.offset < self._waited or part.time + self._wait < min(self.times)

    def tick(self, now: float, end: int, others_end: int) -> None:
        self._ends.append((now, end))
        while len(self._ends) > 1 and self._ends[1][0] <= now - self._wait:
            self._ends.popleft()
        if self._next is None and self._ends[0][0] <= now - self._wait:
            self._next = self._ends[0][1], others_end

    def other_reached(self, offset: int) -> None:
        if self._next and offset >= self._next[1]:
            self._waited, self._next = self._next[0], None


class Lookup:
    """The messages of one partition of a view's topic that no record has taken yet."""

    def __init__(self, wait: float, taken: Container[int] = ()) -> None:
        """`taken` are offsets that records took before a restart."""
        self.for_views, self.for_records = Deadline(wait), Deadline(wait)  # the records' wait, and these messages'
        self.bytes = self.unmatched = 0
        self._wait, self._taken = wait, taken
        self._parts: OrderedDict[int, Part] = OrderedDict()  # by offset
        self._by_key: dict[int, list[Part]] = {}

    @property
    def oldest(self) -> int | None:
        return next(iter(self._parts), None)

    def add(self, parts: Sequence[Part]) -> int:
        """Returns how many of them were taken before the restart."""
        before = len(self._parts)
        for part in parts:
            self.for_views.times.append(part.time)
            if part.offset not in self._taken:
                self._parts[part.offset] = part
                self.bytes += part.size
                if part.key is not None:
                    self._by_key.setdefault(part.key, []).append(part)
        return len(parts) - (len(self._parts) - before)

    def find(self, record: Part) -> Part | None:
        for part in self._by_key.get(record.key or 0, ()):
            if abs(part.time - record.time) <= self._wait:
                return part
        return None

    def remove(self, part: Part) -> None:
        del self._parts[part.offset]
        self.bytes -= part.size
        if part.key is not None:
            self._by_key[part.key].remove(part)
            if not self._by_key[part.key]:
                del self._by_key[part.key]

    def expire(self) -> list[Part]:
        """Drop the oldest messages whose wait is over, and give those among them that hold no views.

        These leave only as `oldest` passes them, so that a restart finds each on the side of the mark that it expects.
        """
        strays = []
        while self._parts:
            part = next(iter(self._parts.values()))
            if part.key is None:
                strays.append(part)
            elif self.for_records.has_passed(part):
                self.unmatched += 1
            else:
                break
            self.remove(part)
        return strays

    def shed(self, before: float, wanted: Container[int | None]) -> None:
        """Make room at the cost of the older messages that no waiting record wants."""
        for part in [p for p in self._parts.values() if p.time < before and p.key is not None and p.key not in wanted]:
            self.remove(part)
            self.unmatched += 1


def merged(leading: Batch, others: Sequence[Batch], order: Sequence[tuple[int, int]]) -> Batch:
    """One batch of the `leading` records, with the views, labels and rejects of `others`.

    Views that belong to a record were decoded under its place. `order` has the places of all the messages.
    """
    places = leading.places.tolist()
    rows = {found: row for row, found in enumerate(zip(places, leading.records.keys.tolist(), strict=True))}
    views, rejects, names = dict(leading.records.views), list(leading.rejects), dict(leading.names)
    labels, ranges = list[LabelEvent](), list[RangeLabel]()
    for other in others:
        found = [rows.get(pair) for pair in zip(other.places.tolist(), other.records.keys.tolist(), strict=True)]
        matched = [row is not None for row in found]  # A second read may find another message at that offset.
        records = other.records if all(matched) else other.records.take(np.flatnonzero(matched))
        targets = np.array(list(compress(found, matched)), int)
        for key, view in records.views.items():
            present = np.zeros(len(places), bool)
            present[targets] = view.present
            views[key] = replace(view, present=present)
        labels += other.labels
        rejects += other.rejects
        names |= other.names
        ranges += other.ranges
    if labels or ranges:
        numbers = {place: number for number, place in enumerate(order)}
        rows_before = [numbers[place] for place in places]

        def placed(events: list[Event]) -> list[Event]:
            events = sorted(events, key=lambda event: numbers[event.place])
            return [replace(event, after=bisect_right(rows_before, numbers[event.place])) for event in events]

        leading = replace(leading, labels=placed(leading.labels + labels), ranges=placed(leading.ranges + ranges))
    records = replace(leading.records, views=dict(sorted(views.items())))
    return replace(leading, records=records, rejects=rejects, names=names)
