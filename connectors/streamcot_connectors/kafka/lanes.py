"""Partitions as lanes, merged by the times of their messages.

A client hands over a backlog one partition at a time, which would look like a stream that keeps changing, and a small
labels topic would race ahead of the records. So a message is held until every lane that has more to read has reached
its time.
"""

import math
from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamcot.events.batch import PLACE, Array
from streamcot_connectors.kafka.client import Message

BATCH_BYTES = 8 << 20
"""Of the records' messages in one batch, and again of the labels'. A larger message goes alone."""
LABEL_SHARE = 4
"""A batch has this many times less room for labels than for records, since each costs far more."""
OVERHEAD = 200
"""Python's bytes for each message."""

# A message's rank is its time, then whether it is a label, then its number among its lane's messages of that time.
_TIME_SHIFT, _LABEL_BIT, _LATEST = 20, 1 << 19, (1 << 43) - 1


@dataclass
class Lane:
    number: int
    is_labels: bool
    position: int  # the next offset to fetch
    end: int = 0  # as last surveyed
    time: float = -math.inf  # of the last message taken
    held: list[Message] = field(default_factory=list)
    held_bytes: int = 0
    paused: bool = False
    silent_since: float | None = None  # by the monotonic clock: since when it has been behind with nothing coming
    stalled: bool = False  # for so long that the others no longer wait for it
    _facts: Array = field(default_factory=lambda: np.empty((2, 0), np.int64))  # the times and sizes of `held`
    _ranks: Array | None = None
    _ties: int = 0  # how many messages of `time` have been taken

    @property
    def mark(self) -> int:
        return self.held[0].offset if self.held else self.position

    @property
    def behind(self) -> bool:
        return self.position < self.end

    @property
    def awaited(self) -> bool:
        return self.behind and not self.stalled

    @property
    def sizes(self) -> Array:
        return self._facts[1]

    @property
    def ranks(self) -> Array:
        """Of the held messages, ascending."""
        if self._ranks is None:
            times = _ascending(np.clip(self._facts[0], 0, _LATEST))
            ties = np.arange(len(times)) - np.searchsorted(times, times) + self._ties * (times == self.time)
            self._ranks = times << _TIME_SHIFT | self.is_labels * _LABEL_BIT | np.minimum(ties, _LABEL_BIT - 1)
        return self._ranks

    @property
    def next_time(self) -> float:
        """That of the next message, as far as it is known."""
        return int(self.ranks[0]) >> _TIME_SHIFT if self.held else self.time

    @property
    def reached(self) -> float:
        """The rank up to which its messages are known. The last two may yet turn out to have wrong times."""
        return int(self.ranks[-3:][0]) if self.held else -math.inf

    def time_before(self, offset: int) -> float:
        """That of the last held message below this offset."""
        count = bisect_left(self.held, offset, key=lambda message: message.offset)
        return int(self.ranks[count - 1]) >> _TIME_SHIFT if count else -math.inf

    def add(self, messages: list[Message]) -> None:
        facts = np.array([[m.time for m in messages], [size_of(m) for m in messages]], np.int64)
        self.held += messages
        self.position, self.held_bytes = messages[-1].offset + 1, self.held_bytes + int(facts[1].sum())
        self._facts, self._ranks = np.concatenate([self._facts, facts], 1), None

    def take(self, count: int) -> list[Message]:
        taken, self.held = self.held[:count], self.held[count:]
        if taken:
            last = taken[-1].time << _TIME_SHIFT if self._ranks is None else int(self._ranks[len(taken) - 1])
            self.time, self._ties = last >> _TIME_SHIFT, last % _LABEL_BIT + 1
            self.held_bytes -= int(self.sizes[:count].sum())
            self._facts, self._ranks = self._facts[:, count:], None if self._ranks is None else self._ranks[count:]
        return taken


class _Front(NamedTuple):
    """The first messages of some lanes."""

    lanes: Array  # (n,) their lanes' numbers
    ranks: Array  # (n,) ascending
    reached: float  # all that is still to come has at least this rank


def release(
    lanes: Collection[Lane], limit: int, in_order: bool = True, until: float = math.inf
) -> tuple[list[Message], Array]:
    """Take the messages that are due, with their places: up to `limit` records, and fewer labels.

    Labels always wait for earlier records, and for the time `until`. Records wait for earlier labels only `in_order`.
    """
    involved = [lane for lane in lanes if lane.held or lane.awaited]
    if len(involved) < 2 and not any(lane.is_labels for lane in involved):
        messages = [message for lane in involved for message in lane.take(_fitting(lane.sizes[:limit]))]
        return messages, places_of(messages, [lane.number for lane in involved if messages])
    records = _front([lane for lane in involved if not lane.is_labels], limit)
    labels = _front([lane for lane in involved if lane.is_labels], max(1, limit // LABEL_SHARE))
    both = min(records.reached, labels.reached)
    last = (int(until) + 1 << _TIME_SHIFT) - 1 if math.isfinite(until) else until
    due = [(records, both if in_order else records.reached), (labels, min(both, last))]
    counts = [(front, _at_most(front.ranks, bound)) for front, bound in due]
    order = np.argsort(np.concatenate([front.ranks[:count] for front, count in counts]), kind="stable")
    numbers = np.concatenate([front.lanes[:count] for front, count in counts])[order]
    runs = {lane.number: iter(lane.take(int((numbers == lane.number).sum()))) for lane in involved}
    messages = [next(runs[number]) for number in numbers.tolist()]
    return messages, places_of(messages, numbers)


def holds_a_batch(lanes: Collection[Lane], limit: int) -> bool:
    """Whether a full batch can be released with nothing more fetched."""
    if any(lane.awaited and len(lane.held) < 3 for lane in lanes):
        return False
    return sum(len(lane.held) for lane in lanes) >= limit or sum(lane.held_bytes for lane in lanes) >= BATCH_BYTES


def places_of(messages: Sequence[Message], lanes: Array | Sequence[int]) -> Array:
    places = np.empty(len(messages), PLACE)
    places["lane"], places["offset"] = lanes, [message.offset for message in messages]
    return places


def size_of(message: Message) -> int:
    return len(message.value or b"") + len(message.key or b"") + OVERHEAD


def _front(lanes: list[Lane], limit: int) -> _Front:
    reached = min((lane.reached for lane in lanes if lane.awaited), default=math.inf)
    if not (lanes := [lane for lane in lanes if lane.held]):
        return _Front(np.empty(0, int), np.empty(0, np.int64), reached)
    ranks = np.concatenate([lane.ranks[:limit] for lane in lanes])
    order = np.argsort(ranks, kind="stable")[:limit]
    order = order[: _fitting(np.concatenate([lane.sizes[:limit] for lane in lanes])[order])]
    if len(order) < sum(len(lane.held) for lane in lanes):
        reached = min(reached, int(ranks[order[-1]]))
    numbers = np.repeat([lane.number for lane in lanes], [min(len(lane.held), limit) for lane in lanes])
    return _Front(numbers[order], ranks[order], reached)


def _fitting(sizes: Array) -> int:
    return max(1, int(np.searchsorted(np.cumsum(sizes), BATCH_BYTES, "right")))


def _at_most(ranks: Array, bound: float) -> int:
    return int(np.searchsorted(ranks, bound, "right")) if math.isfinite(bound) else len(ranks) * (bound > 0)


def _ascending(times: Array) -> Array:
    """Producers' clocks may be wrong. A lone time takes its neighbours', and none is later than one that follows it."""
    if len(times) > 2:
        before, own, after = times[:-2], times[1:-1], times[2:]
        medians = np.maximum(np.minimum(before, after), np.minimum(own, np.maximum(before, after)))
        times = np.concatenate([times[:1], medians, np.maximum(times[-1:], medians[-1:])])
    return np.minimum.accumulate(times[::-1])[::-1]
