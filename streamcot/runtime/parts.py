"""Cutting a batch, and putting its parts' predictions together again. What is learned does not depend on the cuts."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec.structs import asdict, replace

from streamcot.events.batch import Array, Batch, LabelEvent, RangeLabel, Reject
from streamcot.scoring.model import pad_classes
from streamcot.scoring.predictions import Predictions

_AFTER = attrgetter("after")


def subset(
    batch: Batch,
    rows: Array | slice,
    labels: Iterable[LabelEvent] = (),
    ranges: Iterable[RangeLabel] = (),
    rejects: Iterable[Reject] = (),
) -> Batch:
    """The records at these sorted rows, with some of the batch's labels and rejects."""
    kept = range(rows.start, rows.stop) if isinstance(rows, slice) else rows.tolist()
    labels = [replace(label, after=bisect_right(kept, label.after - 1)) for label in labels]
    ranges = [replace(label, after=bisect_right(kept, label.after - 1)) for label in ranges]
    ids = batch.ids[rows] if isinstance(rows, slice) else [batch.ids[row] for row in kept]
    arrays, records = _arrays(batch, rows), batch.records.take(rows)
    return replace(batch, **arrays, ids=ids, records=records, labels=labels, ranges=ranges, rejects=list(rejects))


def parts(batch: Batch, most_labels: int, rows: Iterable[int] = ()) -> Iterator[Batch]:
    """Cut it after every so many labels, and just before each of these rows."""
    labels, end = batch.labels, (len(batch.ids), len(batch.labels))
    cuts = {(labels[number - 1].after, number) for number in range(most_labels, len(labels), most_labels)}
    cuts |= {(row, bisect_right(labels, row, key=_AFTER)) for row in rows}
    if not cuts - {(0, 0), end}:
        yield batch
        return
    ranges, rejects = batch.ranges, batch.rejects
    for (row, label), (next_row, next_label) in pairwise(sorted({(0, 0), *cuts, end})):
        due = bisect_right(ranges, next_row, key=_AFTER)
        yield subset(batch, slice(row, next_row), labels[label:next_label], ranges[:due], rejects)
        ranges, rejects = ranges[due:], []


def piece(batch: Batch, start: int | None, stop: int) -> Batch:
    """Some records, with the labels that follow each. From None, it has all that precedes the first record too."""
    if start is None and stop == len(batch.ids):
        return batch
    edges = -1 if start is None else start, stop
    labels = slice(*(bisect_right(batch.labels, edge, key=_AFTER) for edge in edges))
    ranges = slice(*(bisect_right(batch.ranges, edge, key=_AFTER) for edge in edges))
    rejects = batch.rejects if start is None else []
    return subset(batch, slice(start or 0, stop), batch.labels[labels], batch.ranges[ranges], rejects)


def taken(predictions: Predictions, rows: Array) -> Predictions:
    views = predictions.view_labels and {name: labels[rows] for name, labels in predictions.view_labels.items()}
    return replace(predictions, **_arrays(predictions, rows), view_labels=views)


def together(parts: Sequence[Predictions]) -> Predictions:
    """Later parts may know more classes and other views."""
    last = parts[-1]
    if len(parts) == 1:
        return last
    arrays = {
        name: np.concatenate(
            [getattr(p, name) if value.ndim == 1 else pad_classes(getattr(p, name), value.shape[1]) for p in parts]
        )
        for name, value in _arrays(last, slice(0)).items()
    }
    views = None
    if last.view_labels is not None:
        names = sorted({name for part in parts for name in part.view_labels or ()})
        views = {
            name: np.concatenate([(p.view_labels or {}).get(name, np.full(len(p.served), -1)) for p in parts])
            for name in names
        }
    return replace(last, **arrays, view_labels=views)


def _arrays(struct: Batch | Predictions, rows: Array | slice) -> dict[str, Any]:
    return {name: value[rows] for name, value in asdict(struct).items() if isinstance(value, np.ndarray)}
