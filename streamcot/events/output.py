"""Predictions as JSON: one prediction for each record."""

from collections.abc import Sequence
from itertools import compress, repeat
from typing import Any

import numpy as np
from msgspec import UNSET, Struct, json

from streamcot.events.batch import Array
from streamcot.events.identity import canonical
from streamcot.scoring.predictions import Predictions
from streamcot.settings.output import OutputSettings

DECIMALS = 6  # About all that float32 has.
_ENCODER = json.Encoder()


class Chance(Struct, gc=False):
    label: Any
    probability: float


class Prediction(Struct, gc=False):
    id: Any
    label: Any
    confidence: float
    model: int
    top: Any = UNSET
    probabilities: Any = UNSET
    views: Any = UNSET
    supervised_label: Any = UNSET
    estimated_accuracy: Any = UNSET


def as_lines(ids: Sequence[Any], predicted: Predictions, settings: OutputSettings) -> bytes:
    return _ENCODER.encode_lines(predictions(ids, predicted, settings))


def as_messages(ids: Sequence[Any], predicted: Predictions, settings: OutputSettings) -> list[bytes]:
    return list(map(_ENCODER.encode, predictions(ids, predicted, settings)))


def predictions(ids: Sequence[Any], predicted: Predictions, settings: OutputSettings) -> list[Prediction]:
    classes = np.array([*predicted.classes, None], object)  # So class -1 is null.
    served, chances = predicted.served, predicted.probabilities if settings.top or settings.probabilities else None
    if chances is not None and None in predicted.classes:  # Those that were merged into others.
        chances = chances * [label is not None for label in predicted.classes]
    labels = classes[served["label"]].tolist()
    columns: list[Any] = [ids, labels, _rounded(served["confidence"]), predicted.models.tolist()]
    if chances is not None or settings.explain:
        columns.append(_top(chances, classes, settings.top) if chances is not None and settings.top else repeat(UNSET))
        columns.append(_all(chances, predicted) if chances is not None and settings.probabilities else repeat(UNSET))
    if settings.explain:
        estimates = predicted.estimated_accuracy
        columns.append(_view_labels(predicted.view_labels or {}, classes, len(ids)))
        columns.append(classes[served["twin"]].tolist())
        columns.append(repeat(None) if estimates is None else _rounded(estimates))  # NaN is written as null.
    return list(map(Prediction, *columns))


def _rounded(values: Array) -> list[Any]:
    return values.astype(np.float64).round(DECIMALS).tolist()


def _top(chances: Array, classes: Array, count: int) -> list[list[Chance]]:
    """A class that was not yet known when a row was scored has exactly 0 there, and is left out."""
    rest, rows, ranks = np.array(chances, order="C"), np.arange(len(chances)), []
    for _ in range(min(count, chances.shape[1])):  # Quicker than sorting hundreds of classes.
        best = rest.argmax(1)
        ranks.append(map(Chance, classes[best].tolist(), _rounded(rest[rows, best])))
        rest[rows, best] = -1
    return [row[:known] for known, *row in zip(np.count_nonzero(chances, 1).tolist(), *ranks, strict=True)]


def _all(chances: Array, predicted: Predictions) -> list[dict[Any, float]]:
    names = [label is not None and canonical(label) for label in predicted.classes]
    rows = zip(_rounded(chances), (chances > 0).tolist(), strict=True)
    return [dict(compress(zip(names, row, strict=True), known)) for row, known in rows]


def _view_labels(numbers: dict[str, Array], classes: Array, count: int) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [{} for _ in range(count)]
    for name in sorted(numbers):
        for row, label in zip(rows, classes[numbers[name]].tolist(), strict=True):
            if label is not None:
                row[name] = label
    return rows
