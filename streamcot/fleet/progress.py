"""Digests as the learner takes them: each record once, and in order with the labels that come on their own topic."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs

from streamcot.events.batch import Batch
from streamcot.fleet.reports import ScorerReport, Served, joined


class Held(NamedTuple):
    digest: ScorerReport
    place: tuple[int, int]  # of its message
    size: int  # in bytes


class PartitionProgress:
    """What scorers have reported of one lane.

    A scorer starts at the committed offset, and commits only what it has reported. So digests may overlap, but leave
    no gap, and all below the highest mark so far is a repeat.
    """

    def __init__(self, lane: int, mark: int) -> None:
        self.lane = lane
        self.mark = mark  # all below it has been taken
        self.reached = mark  # the high mark
        self.time = -np.inf  # of the latest message reported
        self.held: deque[Held] = deque()

    def add(self, digest: ScorerReport, place: tuple[int, int], size: int) -> None:
        self.time = max(self.time, digest.time)
        if digest.mark.offset > self.reached:
            places = digest.batch.places.copy()
            places["lane"] = self.lane
            labels = [structs.replace(label, place=(self.lane, label.place[1])) for label in digest.batch.labels]
            batch = structs.replace(digest.batch, places=places, labels=labels)
            self.held.append(Held(structs.replace(digest, batch=batch), place, size))
            self.reached = digest.mark.offset

    def take(self, until: float) -> list[Served]:
        """What comes before the first record that is later than that."""
        parts = []
        while self.held:
            digest = self.held[0].digest
            later = digest.batch.places["offset"][digest.batch.stamps > until]
            later = later[later >= self.mark]
            stop = int(later[0]) if len(later) else digest.mark.offset
            if stop > self.mark:
                parts.append(digest.batch.part(self.lane, self.mark, stop))
            self.mark = stop
            if len(later):
                break
            self.held.popleft()
        return parts


def interleaved(parts: Sequence[Served], labels: Batch, times: Sequence[int]) -> Served:
    """One batch in the order of time, of the trails' parts and of labels that came on their own at `times`."""
    batch = joined(parts)
    stamps = batch.stamps.copy()
    for lane in {int(part.places["lane"][0]) for part in parts if part.ids}:
        rows = batch.places["lane"] == lane
        stamps[rows] = np.maximum.accumulate(stamps[rows])  # A lane stays in order even where its times go back.
    order = np.argsort(stamps, kind="stable")
    ranks, lanes = np.empty(len(order), int), batch.places["lane"]
    ranks[order] = np.arange(len(order))
    events = []
    for label in batch.labels:  # One that came among records stays behind the record before it in its lane.
        follows = label.after and lanes[label.after - 1] == label.place[0]
        events.append(structs.replace(label, after=int(ranks[label.after - 1]) + 1 if follows else 0))
    late = np.searchsorted(stamps[order], np.maximum.accumulate(times), "right").tolist()
    events += [structs.replace(label, after=after) for label, after in zip(labels.labels, late, strict=True)]
    events.sort(key=lambda label: label.after)
    return structs.replace(batch.take(order), labels=events, rejects=labels.rejects, names=batch.names | labels.names)
