"""From format 1 to format 2: offsets, joins, the index and the scorers' reports."""

import numpy as np

from streamcot.state.migrations.tree import Arrays, Json

_PLACE, _SERVED = [("lane", "i4"), ("offset", "i8")], [("label", "i2"), ("twin", "i2"), ("confidence", "f4")]
_ENTRY = [("position", "i8"), ("place", _PLACE), ("served", _SERVED), ("stripped", "u4"), ("label", "u4")]
_QUEUED = np.dtype([("key", "u8"), ("entry", _ENTRY), ("label", "u4"), ("audit", "?"), ("corrects", "?")])


def snapshot(tree: Json, arrays: Arrays) -> None:
    _queue_late_labels(tree["join"], arrays)
    _count_scarce_classes(tree["engine"]["learner"], arrays)


def _queue_late_labels(join: Json, arrays: Arrays) -> None:
    rows = []
    for number, late in enumerate(join["late"]):
        entry = tuple(tuple(part) if isinstance(part, list) else part for part in late["entry"])
        rows.append((late["key"], entry, number, late["audit"], late["corrects"]))
    if rows:
        join["late"] = [{"rows": arrays.add(np.array(rows, _QUEUED)), "labels": [x["label"] for x in join["late"]]}]


def _count_scarce_classes(learner: Json, arrays: Arrays) -> None:
    """So that a table that is already full of junk makes room."""
    labels = [arrays[window["notes"]]["label"] for window in (learner["labelled"], *learner["waiting"])]
    counts = np.bincount(np.concatenate(labels), minlength=len(learner["classes"]["names"])).tolist()
    numbers = learner["classes"]["numbers"]
    learner["classes"]["scarce"] = {name: counts[number] for name, number in numbers.items() if counts[number] < 3}
