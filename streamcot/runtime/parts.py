"""Parts of a batch. What is learned does not depend on where a batch is cut."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import pairwise
from operator import attrgetter

import numpy as np
from msgspec.structs import asdict, replace

from streamcot.events.batch import Array, Batch, LabelEvent, RangeLabel, Reject


def subset(
    batch: Batch,
    rows: Array,
    labels: Iterable[LabelEvent] = (),
    ranges: Iterable[RangeLabel] = (),
    rejects: Iterable[Reject] = (),
) -> Batch:
    """The records at these sorted rows, with some of the batch's labels and rejects."""
    arrays = {name: value[rows] for name, value in asdict(batch).items() if isinstance(value, np.ndarray)}
    kept = rows.tolist()
    labels = [replace(label, after=bisect_right(kept, label.after - 1)) for label in labels]
    ranges = [replace(label, after=bisect_right(kept, label.after - 1)) for label in ranges]
    ids, records = [batch.ids[row] for row in kept], batch.records.take(rows)
    return replace(batch, **arrays, ids=ids, records=records, labels=labels, ranges=ranges, rejects=list(rejects))


def parts(batch: Batch, most_labels: int, rows: Iterable[int] = ()) -> Iterator[Batch]:
    """Cut it after every so many labels, and just before each of these rows."""
    labels, end = batch.labels, (len(batch.ids), len(batch.labels))
    cuts = {(labels[number - 1].after, number) for number in range(most_labels, len(labels), most_labels)}
    cuts |= {(row, bisect_right(labels, row, key=attrgetter("after"))) for row in rows}
    if not cuts - {(0, 0), end}:
        yield batch
        return
    ranges, rejects = batch.ranges, batch.rejects
    for (row, label), (next_row, next_label) in pairwise(sorted({(0, 0), *cuts, end})):
        due = bisect_right(ranges, next_row, key=attrgetter("after"))
        yield subset(batch, np.arange(row, next_row), labels[label:next_label], ranges[:due], rejects)
        ranges, rejects = ranges[due:], []
