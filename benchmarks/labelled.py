"""Any file that `replay` reads, whole in memory, with its labels joined to its records."""

import csv
import gzip
import json
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from streamcot_connectors.files import FileSource

from streamcot.events.batch import Records, concatenate, view_name
from streamcot.events.identity import canonical
from streamcot.events.shapes import Shapes
from streamcot.settings.loading import load


@dataclass(frozen=True)
class Labelled:
    records: Records
    classes: list[str]  # in their canonical spelling
    truth: np.ndarray  # (n,) class numbers; -1 where the file has no label
    known_at: np.ndarray  # (n,) how many records had come when the label did


def read(path: Path, config: Path | None = None) -> Labelled:
    source, shapes, parts, events = FileSource(str(path), load(config)), Shapes(), [], []
    source.start([])
    while (batch := source.poll(1.0)) is not None:
        events += [(shapes.records + event.after, event) for event in batch.labels]
        parts.append(shapes.admit(batch).records)
    source.close()
    records, classes = concatenate(parts), {}
    truth, known_at = np.full(len(records), -1), np.zeros(len(records), int)
    order = records.keys.argsort(kind="stable")
    keys = records.keys[order]
    for after, event in events:
        key = np.uint64(event.key)
        if len(same := order[keys.searchsorted(key) : keys.searchsorted(key, "right")]):
            row = same[max(0, same.searchsorted(after) - 1)]  # the latest before the label, or else the first
            truth[row], known_at[row] = classes.setdefault(canonical(event.label), len(classes)), max(after, row + 1)
    return Labelled(records, list(classes), truth, known_at)


def texts(path: Path, config: Path | None, records: Records) -> list[str] | None:
    """Each record's text views as they were written, since `records` has only hashes. None if it has no text."""
    views, names = load(config).views, [view_name(key) for key in records.views if key.startswith("text:")]
    if not names:
        return None
    if ".parquet" in path.suffixes:
        rows = pq.read_table(path).to_pylist()
    else:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            rows = list(csv.DictReader(file) if ".csv" in path.suffixes else map(json.loads, filter(str.strip, file)))

    def cells(row: dict, name: str) -> list:
        paths = views[name].fields if views else [f"views.{name}", name]
        return [row.get(at) or reduce(lambda inner, step: (inner or {}).get(step), at.split("."), row) for at in paths]

    found = [" ".join(cell for name in names for cell in cells(row, name) if isinstance(cell, str)) for row in rows]
    with_text = np.any([records.views[key].present for key in records.views if key.startswith("text:")], 0)
    written = list(filter(str.strip, found))
    if len(written) != with_text.sum():
        print(f"{path}: its texts could not be matched with its records, so the SVM reads what the other peers do")
        return None
    return [written[number] if has else "" for number, has in zip(np.cumsum(with_text) - 1, with_text, strict=True)]
