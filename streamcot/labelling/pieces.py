"""Cutting a batch, and putting the answers to its pieces together again."""

from bisect import bisect_right
from collections.abc import Sequence
from operator import attrgetter

import numpy as np
from msgspec.structs import asdict, replace

from streamcot.events.batch import Batch
from streamcot.scoring.model import pad_classes
from streamcot.scoring.predictions import Predictions


def piece(batch: Batch, start: int | None, stop: int) -> Batch:
    """Some records, with the labels that follow each. From None, it has all that precedes the first record too."""
    if start is None and stop == len(batch.records):
        return batch
    rows = slice(start or 0, stop)
    after = attrgetter("after")
    first = 0 if start is None else bisect_right(batch.labels, start, key=after)
    earliest = -1 if start is None else start
    last = bisect_right(batch.labels, stop, key=after)
    return replace(
        batch,
        ids=batch.ids[rows],
        places=batch.places[rows],
        records=batch.records.take(rows),
        labels=[replace(label, after=label.after - rows.start) for label in batch.labels[first:last]],
        ranges=[replace(own, after=own.after - rows.start) for own in batch.ranges if earliest < own.after <= stop],
        rejects=batch.rejects if start is None else [],
    )


def together(parts: Sequence[Predictions]) -> Predictions:
    """Later parts may know more classes and other views."""
    last = parts[-1]
    if len(parts) == 1:
        return last
    arrays = {
        name: np.concatenate(
            [getattr(p, name) if value.ndim == 1 else pad_classes(getattr(p, name), value.shape[1]) for p in parts]
        )
        for name, value in asdict(last).items()
        if isinstance(value, np.ndarray)
    }
    views = None
    if last.view_labels is not None:
        names = sorted({name for part in parts for name in part.view_labels or ()})
        views = {
            name: np.concatenate([(p.view_labels or {}).get(name, np.full(len(p.served), -1)) for p in parts])
            for name in names
        }
    return replace(last, **arrays, view_labels=views)
