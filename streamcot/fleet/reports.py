"""What a scorer tells the learner: a few numbers for every record, and the views of a sample."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, chain, islice
from typing import Any

import numpy as np
from msgspec import Struct, field, structs

from streamcot.events.batch import PLACE, SERVED, Array, Batch, Records, concatenate
from streamcot.events.identity import canonical
from streamcot.fleet import wire
from streamcot.runtime.connector import Mark
from streamcot.scoring.predictions import Predictions

SAMPLE_RATE = 100
"""Records a second of which one scorer sends the views. More would tell the learner's windows nothing new."""
SAMPLE_BURST = 10_000
"""So many go at once after a quiet spell, so that the learner sees a stream that comes in batches whole."""
RECORD_BYTES = 8 << 10
"""A larger record counts as several, so that the sample is bounded in bytes."""
MESSAGE_BYTES = 900_000
"""Below Kafka's default limit of a megabyte."""
MOST_NAMES = 2000
"""Of columns, in one report, so that they leave room for its records."""


class Served(Batch, frozen=True):
    """A batch that scorers have answered. Only its sampled and its labelled records have their ids and views."""

    served: Array = field(default_factory=lambda: np.empty(0, SERVED))  # (n,) with numbers into `classes`
    classes: tuple[str, ...] = ()  # canonical spellings; a learner that goes back to a snapshot may number them anew
    sampled: Array = field(default_factory=lambda: np.empty(0, bool))  # (n,) drawn at random
    stamps: Array = field(default_factory=lambda: np.empty(0, np.int64))  # (n,) their messages' times, in milliseconds

    def take(self, rows: Array) -> "Served":
        """Other rows, and the labels as they were."""
        arrays = {name: getattr(self, name)[rows] for name in ("places", "served", "sampled", "stamps")}
        ids = [self.ids[row] for row in rows.tolist()]
        return structs.replace(self, **arrays, ids=ids, records=self.records.take(rows))

    def part(self, lane: int, start: int, stop: int) -> "Served":
        """What came between two offsets of one lane."""
        offsets = self.places["offset"]
        kept = (self.places["lane"] == lane) & (start <= offsets) & (offsets < stop)
        records = offsets[kept].tolist() if self.labels or self.ranges else []
        return (self if kept.all() else self.take(np.flatnonzero(kept))).with_events(
            lambda events: [
                structs.replace(event, after=bisect_right(records, event.place[1]))
                for event in events
                if (lane, start) <= event.place < (lane, stop)
            ]
        )

    def label_places(self) -> list[tuple[int, int]]:
        return [label.place for label in self.labels] + [label.place for label in self.ranges]

    def with_events(self, change: Callable[[list[Any]], list[Any]]) -> "Served":
        """With the same change made to its labels and to its labels for ranges."""
        return structs.replace(self, labels=change(self.labels), ranges=change(self.ranges))

    def numbered(self, numbers: Mapping[str, int]) -> Array:
        """What was served, in other class numbers."""
        table, served = np.array([*(numbers.get(name, -1) for name in self.classes), -1]), self.served.copy()
        served["label"], served["twin"] = table[served["label"]], table[served["twin"]]
        return served


class ScorerReport(Struct, frozen=True):
    """All that one partition held from where its scorer last reported, or took it over, up to a mark."""

    mark: Mark
    time: float  # of the latest message read there, in milliseconds
    batch: Served


NOTHING = Served([], np.empty(0, PLACE), Records())


def joined(parts: Sequence[Served]) -> Served:
    if len(parts) < 2:
        return parts[0] if parts else NOTHING
    numbers = {name: n for n, name in enumerate(dict.fromkeys(chain(*(part.classes for part in parts))))}
    firsts = list(zip(accumulate((len(part.ids) for part in parts), initial=0), parts, strict=False))
    return Served(
        ids=list(chain(*(part.ids for part in parts))),
        places=np.concatenate([part.places for part in parts]),
        records=concatenate([part.records for part in parts]),
        labels=[structs.replace(label, after=first + label.after) for first, part in firsts for label in part.labels],
        ranges=[structs.replace(each, after=first + each.after) for first, part in firsts for each in part.ranges],
        names={column: name for part in parts for column, name in part.names.items()},
        served=np.concatenate([part.numbered(numbers) for part in parts]),
        classes=tuple(numbers),
        sampled=np.concatenate([part.sampled for part in parts]),
        stamps=np.concatenate([part.stamps for part in parts]),
    )


class Sampler:
    def __init__(self, seed: int | None = None) -> None:
        self.thinning = False  # whether the last batch had more records than the sample had room for
        self._random = np.random.default_rng(seed)
        self._allowance, self._then = float(SAMPLE_BURST), 0.0

    def __call__(self, batch: Batch, predictions: Predictions, stamps: Array, now: float) -> Served:
        """Cut a batch down to what the learner needs. `now` is in seconds."""
        self._allowance, self._then = min(self._allowance + SAMPLE_RATE * (now - self._then), SAMPLE_BURST), now
        cost = max(len(stamps), batch.records.nbytes / RECORD_BYTES)
        sampled = self._random.random(len(stamps)) * cost < self._allowance
        self._allowance -= cost * np.count_nonzero(sampled) / max(len(stamps), 1)
        served = predictions.served.copy()
        used = np.setdiff1d(np.concatenate([served["label"], served["twin"]]), -1)
        for side in ("label", "twin"):
            served[side] = np.where(served[side] < 0, -1, np.searchsorted(used, served[side]))
        classes = tuple("" if (name := predictions.classes[number]) is None else canonical(name) for number in used)
        whole = Served(
            ids=batch.ids,
            places=batch.places,
            records=batch.records,
            labels=batch.labels,
            ranges=batch.ranges,
            names=batch.names,
            served=served,
            classes=classes,
            sampled=sampled,
            stamps=stamps,
        )
        self.thinning = not sampled.all()
        if not self.thinning:
            return whole
        labelled = np.isin(batch.records.keys, np.array([label.key for label in batch.labels], np.uint64))
        return _hollowed(whole, sampled | labelled)


def encoded(report: ScorerReport, lane: int) -> Iterator[bytes]:
    """One message, or several reports that each fit into one. They must be sent in order."""
    batch = structs.replace(report.batch, names=dict(islice(report.batch.names.items(), MOST_NAMES)))
    data = wire.dumps(structs.replace(report, batch=batch))
    if len(data) <= MESSAGE_BYTES:
        yield data
        return
    batch = structs.replace(batch, names={})
    offsets = sorted({*batch.places["offset"].tolist(), *(offset for _, offset in batch.label_places())})
    if len(offsets) < 2:  # Should it get a label, the learner reads it again.
        yield wire.dumps(structs.replace(report, batch=_hollowed(batch, np.zeros(len(batch.ids), bool))))
        return
    middle = offsets[len(offsets) // 2]
    first, second = batch.part(lane, 0, middle), batch.part(lane, middle, report.mark.offset)
    halfway = structs.replace(report.mark, offset=middle)
    yield from encoded(ScorerReport(halfway, int(first.stamps.max(initial=0)), first), lane)
    yield from encoded(structs.replace(report, batch=second), lane)


def _hollowed(batch: Served, kept: Array) -> Served:
    """Without the ids and views of the other records."""
    views = batch.records.take(np.flatnonzero(kept)).views
    views = {key: structs.replace(rows, present=batch.records.views[key].present & kept) for key, rows in views.items()}
    ids = [name if keep else None for name, keep in zip(batch.ids, kept.tolist(), strict=True)]
    records = structs.replace(batch.records, views=views)
    return structs.replace(batch, ids=ids, records=records, sampled=batch.sampled & kept)
