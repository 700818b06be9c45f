"""Any file that `replay` reads, whole in memory, with its labels joined to its records."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from streamcot_connectors.files import FileSource

from streamcot.events.batch import Records, concatenate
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
