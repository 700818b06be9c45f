"""Labels for a range of time: each becomes ordinary labels for a sample of its entity's records in that range.

The sample comes from a list of past records' keys that thins with age. The label join then finds their views.
"""

from collections.abc import Callable
from itertools import islice

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from streamcot.events.batch import Array, Batch, JoinedLabel, Label, LabelEvent, RangeLabel, Records
from streamcot.joins.labels import Counts
from streamcot.learning.draws import Purpose, draws

RECORD = np.dtype([("position", "i8"), ("key", "u8"), ("entity", "u8"), ("time", "f8")])
RECENT = 16_384  # All of the latest so many records are listed, and of those n times as old, one in n.
SAMPLE = 64  # records of a range; neighbours in time say much the same
WEIGHTS = 0.25, 4.0  # the least and the most for each of them, since people do not choose ranges at random
MEASURED = 16  # Only one in so many counts toward the accuracy and the alarms, or one mistake would count as dozens.
OPEN = 1000  # ranges that wait for their end
UNJOINED = 50_000  # labels whose weights are kept until the join has found their records
NOWHERE = (-1, 0)  # the place of a range's end: before any label that follows the same record

Defaulted = Callable[[], Array] | None
"""With a default label: the RECORDs that have it or are to get it. A range overrules it, so it labels them all."""


class OpenRange(Struct, frozen=True):
    label: RangeLabel
    since: int  # the position from which its records have no label yet
    found: bool  # whether it had any before


class _Part(Struct, frozen=True):
    """The records of a range that are labelled together."""

    after: int
    place: tuple[int, int]
    label: Label
    keys: Array  # of the sample
    counts: Array  # how many records each stands for


class RangeLabels(Struct):
    """For each batch, call `expand`, join the labels, and have them `weighted`."""

    listed: list[Array] = []  # each (n,) RECORD, in order
    thinned_at: int = 0
    open: list[OpenRange] = []  # those whose entity has had no record after their end
    labels: int = 0  # of any kind, so far
    weights: dict[int, tuple[Label, float, bool]] = {}  # by key, each with whether it is measured

    def expand(self, batch: Batch, position: int, counts: Counts, defaulted: Defaulted = None) -> Batch:
        """With the labels of the ranges that come or end in it. `position` is that of its first record."""
        self._list(batch.records, position)
        parts = [self._begin(label, position, counts, defaulted) for label in batch.ranges]
        parts += self._end(batch.records, position, counts, defaulted) if self.open else []
        if parts:
            labels: list[LabelEvent] = []
            events: list[LabelEvent | _Part] = [*batch.labels, *parts]
            for event in sorted(events, key=lambda event: (event.after, event.place)):
                labels += (
                    [event] if isinstance(event, LabelEvent) else self._labels(event, position, len(labels), defaulted)
                )
            counts.read += len(batch.ranges) + len(batch.labels) - len(labels)  # The join counts each that it gets.
            batch = replace(batch, labels=labels)
        self.labels += len(batch.labels)
        return batch

    def weighted(self, labels: list[JoinedLabel]) -> list[JoinedLabel]:
        for number, label in enumerate(labels if self.weights else ()):
            if (own := self.weights.get(key := int(label.records.keys[label.row]))) and own[0] == label.label:
                _, weight, measured = self.weights.pop(key)
                labels[number] = replace(label, weight=weight, served=label.served if measured else (-1, -1, 0.0))
        return labels

    def _list(self, records: Records, position: int) -> None:
        if len(self.listed) > 64 or position - self.thinned_at > RECENT:
            self.listed, self.thinned_at = [self._listed(position)], position
        if (timed := np.isfinite(records.times)).any():
            self.listed.append(listing(records, position + np.arange(len(records)), timed))

    def _listed(self, now: int, entity: int | None = None) -> Array:
        """The list as it stands at this position, whenever it was last thinned."""
        parts = [part if entity is None else part[part["entity"] == entity] for part in self.listed]
        listed = np.concatenate([np.empty(0, RECORD), *parts])
        ages = now - listed["position"]
        return listed[(ages > 0) & (draws(listed["position"], Purpose.RANGE) * ages < RECENT)]

    def _begin(self, label: RangeLabel, position: int, counts: Counts, defaulted: Defaulted) -> _Part:
        now = position + label.after
        listed = self._listed(now, label.entity)
        part = _Part(label.after, label.place, label.label, *_sample(label, listed, 0, now, defaulted))
        if not (listed["time"] > label.end).any():
            self.open.append(OpenRange(label, now, bool(len(part.keys))))
        elif not len(part.keys):
            counts.unjoined["no_record"] += 1
        if len(self.open) > OPEN and not self.open.pop(0).found:
            counts.unjoined["overflow"] += 1
        return part

    def _end(self, records: Records, position: int, counts: Counts, defaulted: Defaulted) -> list[_Part]:
        parts, waiting, entities = [], [], set(records.entities.tolist())
        for own in self.open:
            label, start = own.label, max(own.since - position, 0)
            later = label.entity in entities and (records.entities == label.entity) & (records.times > label.end)
            if later is False or not later[start:].any():
                waiting.append(own)
                continue
            now = position + start + int(later[start:].argmax()) + 1
            sample = _sample(label, self._listed(now, label.entity), own.since, now, defaulted)
            parts.append(_Part(now - position, NOWHERE, label.label, *sample))
            if not own.found and not len(sample[0]):
                counts.unjoined["no_record"] += 1
        self.open = waiting
        return parts

    def _labels(self, part: _Part, position: int, earlier: int, defaulted: Defaulted) -> list[LabelEvent]:
        weights, keys = part.counts, part.keys.tolist()
        if keys and not defaulted:  # An ordinary label has weight 1, and stands for the records for each label so far.
            share = weights.sum() / (position + part.after)
            weights = weights / weights.mean() * np.clip(share * (1 + (self.labels + earlier) / len(keys)), *WEIGHTS)
        self.weights |= {key: (part.label, float(weights[n]), not n % MEASURED) for n, key in enumerate(keys)}
        for oldest in list(islice(self.weights, max(0, len(self.weights) - UNJOINED))):
            del self.weights[oldest]
        return [LabelEvent(key, part.label, part.after, part.place) for key in keys]


def listing(records: Records, positions: Array, rows: Array | slice = slice(None)) -> Array:
    listed = np.empty(len(positions := positions[rows]), RECORD)
    listed["position"], listed["key"] = positions, records.keys[rows]
    listed["entity"], listed["time"] = records.entities[rows], records.times[rows]
    return listed


def _sample(label: RangeLabel, listed: Array, since: int, now: int, defaulted: Defaulted) -> tuple[Array, Array]:
    """The keys of some of the range's records from a position on, and how many records each stands for."""

    def within(records: Array) -> Array:
        times, positions = records["time"], records["position"]
        chosen = (records["entity"] == label.entity) & (times >= label.start) & (times <= label.end)
        return records[chosen & (positions >= since) & (positions < now)]

    listed = within(listed)
    lots = draws(listed["position"], Purpose.RANGE)
    bar = np.sort(lots)[SAMPLE] if len(lots) > SAMPLE else 1.0
    listed = listed[lots < bar]
    counts = np.maximum((now - listed["position"]) / RECENT, 1 / bar)
    if defaulted is None:
        return listed["key"], counts
    keys = np.union1d(listed["key"], within(defaulted())["key"])
    return keys, np.full(len(keys), max(counts.sum() / max(len(keys), 1), 1))
