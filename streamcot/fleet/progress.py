"""Reports as the learner takes them: each record once, and in order with the labels that come on their own topic."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs

from streamcot.events.batch import Batch
from streamcot.fleet.reports import ScorerReport, Served, joined
from streamcot.joins.views import Event


class Held(NamedTuple):
    report: ScorerReport
    place: tuple[int, int]  # of its message
    size: int  # in bytes


class PartitionProgress:
    """What scorers have reported of one lane.

    A scorer starts at the committed offset, and commits only what it has reported. So reports may overlap, but leave
    no gap, and all below the highest mark so far is a repeat.
    """

    def __init__(self, lane: int, mark: int) -> None:
        self.lane = lane
        self.mark = mark  # all below it has been taken
        self.reached = mark  # the high mark
        self.time = -np.inf  # of the latest message reported
        self.held: deque[Held] = deque()
        self.repeats: list[Served] = []  # of messages below the mark, which a wrong mapping may have kept out before

    def add(self, report: ScorerReport, place: tuple[int, int], size: int) -> None:
        places = report.batch.places.copy()
        places["lane"] = self.lane
        batch = structs.replace(report.batch, places=places)
        batch = batch.with_events(lambda events: [structs.replace(e, place=(self.lane, e.place[1])) for e in events])
        if (places["offset"][:1] < self.mark).any() or any(e.place[1] < self.mark for e in batch.labels[:1]):
            self.repeats.append(batch.part(self.lane, 0, self.mark))
        if report.mark.offset >= self.reached:
            self.time = report.time if math.isfinite(report.time) else self.time
        if report.mark.offset > self.reached:
            self.held.append(Held(structs.replace(report, batch=batch), place, size))
            self.reached = report.mark.offset

    def take(self, until: float) -> list[Served]:
        """All but the records at the end that are later than that. One with a time ahead holds back no other."""
        stop = self.reached
        for report, _, _ in reversed(self.held):
            due = np.flatnonzero(report.batch.stamps <= until)
            later = report.batch.places["offset"][due[-1] + 1 if len(due) else 0 :]
            stop = int(later[0]) if len(later) else stop
            if len(due):
                break
        parts = []
        while self.held and self.mark < stop:
            report = self.held[0].report
            end = min(stop, report.mark.offset)
            parts.append(report.batch.part(self.lane, self.mark, end))
            self.mark = end
            if end == report.mark.offset:
                self.held.popleft()
        return parts


def interleaved(parts: Sequence[Served], labels: Batch, times: Mapping[tuple[int, int], int]) -> Served:
    """One batch in the order of time, of the lanes' parts and of the labels that came apart, at `times`."""
    batch = joined(parts)
    stamps, lanes = batch.stamps.copy(), batch.places["lane"]
    for lane in {int(part.places["lane"][0]) for part in parts if part.ids}:
        rows = lanes == lane
        stamps[rows] = np.minimum.accumulate(stamps[rows][::-1])[::-1]  # A lane stays in order whatever its times.
    order = np.argsort(stamps, kind="stable")
    ranks, stamps = np.empty(len(order), int), stamps[order]
    ranks[order] = np.arange(len(order))

    def placed(among_records: list[Event], apart: list[Event]) -> list[Event]:
        events = []
        for event in among_records:  # It stays behind the record before it in its lane.
            follows = event.after and lanes[event.after - 1] == event.place[0]
            events.append(structs.replace(event, after=int(ranks[event.after - 1]) + 1 if follows else 0))
        afters = np.searchsorted(stamps, [times[event.place] for event in apart], "right").tolist()
        events += [structs.replace(event, after=after) for event, after in zip(apart, afters, strict=True)]
        return sorted(events, key=lambda event: event.after)

    own = set(batch.label_places())
    return structs.replace(
        batch.take(order),
        labels=placed(batch.labels, labels.labels),
        ranges=placed(batch.ranges, labels.ranges),
        rejects=labels.rejects,
        names=batch.names | labels.names,
        messages=labels.messages + len(batch.ids) + len(own and own - set(batch.places.tolist())),
    )
