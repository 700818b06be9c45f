"""Batches as plain values, to be compared."""

import json

import numpy as np

from streamcot.events.batch import PLACE, Dense
from streamcot.events.decoder import Decoder
from streamcot.settings.fields import Fields


def encoded(event):
    return event if isinstance(event, bytes | None) else json.dumps(event).encode()


def places(count, first=0):
    return np.array([(0, first + offset) for offset in range(count)], PLACE)


def decode(events, keys=None, times=None, labels_only=False, **fields):
    return Decoder(Fields(**fields)).decode(list(map(encoded, events)), places(len(events)), keys, times, labels_only)


def views(records, names=None):
    """For each record, its views by key: numbers with None for NaN, or each hashed column's name and number."""
    found = [{} for _ in range(len(records))]
    for key, view in records.views.items():
        for nth, row in enumerate(view.present.nonzero()[0]):
            if isinstance(view, Dense):
                found[row][key] = [None if value != value else value for value in view.values[nth].tolist()]
            else:
                entries = slice(*view.starts[nth : nth + 2])
                columns = [names[column] if names else column for column in view.columns[entries].tolist()]
                found[row][key] = dict(zip(columns, view.values[entries].tolist(), strict=True))
    return found


def named_views(batch):
    return views(batch.records, batch.names)


def view_of(value, **fields):
    """What becomes of one view, which is called "v"."""
    batch = decode([{"id": 1, "views": {"v": value}}], **fields)
    assert not batch.rejects
    return named_views(batch)[0]


def reasons(batch):
    return [(reject.kind, reject.reason) for reject in batch.rejects]


def contents(batches):
    """All that a run of batches says, whatever the cuts between them."""
    records, labels, rejects = [], [], []
    for batch in batches:
        labels += [(e.key, e.label, len(records) + e.after, e.audit, e.time) for e in batch.labels]
        times = [None if time != time else time for time in batch.records.times.tolist()]
        ordered = [
            {k: list(v.items()) if isinstance(v, dict) else v for k, v in r.items()} for r in views(batch.records)
        ]
        records += zip(batch.ids, batch.records.keys.tolist(), times, ordered, strict=True)
        rejects += reasons(batch)
    return records, labels, rejects
