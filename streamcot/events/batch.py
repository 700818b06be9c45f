"""The arrays that carry records and labels from the decoder to the learner.

None of them is changed after it is made, so they can be shared between windows and threads.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
from msgspec import Struct, field, structs

Array = np.ndarray
Label = str | int | float | bool

PLACE = np.dtype([("lane", "i4"), ("offset", "i8")])
"""Where a message is. A lane is one ordered part of a source: a topic's partition, or a file."""

SERVED = np.dtype([("label", "i2"), ("twin", "i2"), ("confidence", "f4")])
"""What was answered for a record, as class numbers; -1 where nothing was."""


def view_key(name: str, shape: int | str) -> str:
    """Name a view in one shape: a width, "object" or "text". Each shape is learned as a view of its own."""
    return f"{shape}:{name}"


def view_name(key: str) -> str:
    """The name that users know a view by."""
    return key.partition(":")[2]


class Dense(Struct, frozen=True, tag=True):
    """An array view of n records, m of which have it."""

    present: Array  # (n,) bool
    values: Array  # (m, width) float32 or float64; NaN is a missing value
    words: "Sparse | None" = None  # where the values embed a text: the words of these m records

    def take(self, rows: Array | slice) -> "Dense":
        kept = _among_present(self.present, rows)
        return Dense(self.present[rows], self.values[kept], self.words and self.words.take(kept))

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + (self.words.nbytes if self.words else 0)


class Sparse(Struct, frozen=True, tag=True):
    """An object or text view of n records, m of which have it, as compressed rows of hashed columns.

    An odd column counts a term or marks a category. An even one holds the number under an object's key,
    where zeros are stored too. A row holds each column at most once, in any order.
    """

    present: Array  # (n,) bool
    starts: Array  # (m + 1,) int64, from 0
    columns: Array  # (entries,) uint32
    values: Array  # (entries,) float64, finite
    openings: Array | None = None  # (m,) bytes: a text's first words in order, with spaces between them

    def take(self, rows: Array | slice) -> "Sparse":
        kept = _among_present(self.present, rows)
        entries: Array | slice
        if isinstance(kept, slice) and kept.step is None:  # Then the entries need no copy.
            first, end, _ = kept.indices(len(self.starts) - 1)
            bounds = self.starts[first : max(first, end) + 1]
            starts, entries = bounds - bounds[0], slice(bounds[0], bounds[-1])
        else:
            firsts = self.starts[:-1][kept]
            starts = _starts(lengths := self.starts[1:][kept] - firsts)
            entries = np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1])
        openings = None if self.openings is None else self.openings[kept]
        return Sparse(self.present[rows], starts, self.columns[entries], self.values[entries], openings)

    @property
    def nbytes(self) -> int:
        return self.columns.nbytes + self.values.nbytes + (0 if self.openings is None else self.openings.nbytes)


Rows = Dense | Sparse


def only(view: Rows, present: Array) -> Rows:
    """The view of the same records, of which only these keep it."""
    return structs.replace(view.take(present.nonzero()[0]), present=present)


class Records(Struct, frozen=True):
    """n records. A view that none of them has is not listed."""

    keys: Array = field(default_factory=lambda: np.empty(0, np.uint64))  # (n,) hashes of the ids
    times: Array = field(default_factory=lambda: np.empty(0))  # (n,) event times in Unix seconds, or NaN
    views: dict[str, Rows] = {}  # by `view_key`
    entities: Array = field(default_factory=lambda: np.empty(0, np.uint64))  # (n,) hashes of the entities; 0 is none

    def __post_init__(self) -> None:
        if len(self.entities) != len(self.keys):
            structs.force_setattr(self, "entities", np.zeros(len(self.keys), np.uint64))

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, rows: Array | slice) -> "Records":
        views = {key: view.take(rows) for key, view in self.views.items()}
        views = {key: view for key, view in views.items() if view.present.any()}
        return Records(self.keys[rows], self.times[rows], views, self.entities[rows])

    @property
    def nbytes(self) -> int:
        return sum(view.nbytes for view in self.views.values())


def concatenate(parts: Sequence[Records]) -> Records:
    parts = [part for part in parts if len(part)] or [Records()]
    if len(parts) == 1:
        return parts[0]
    views: dict[str, Rows] = {}
    for key in sorted({key for part in parts for key in part.views}):
        present = np.concatenate([p.views[key].present if key in p.views else np.zeros(len(p), bool) for p in parts])
        pieces: list[Any] = [part.views[key] for part in parts if key in part.views]
        views[key] = _join_dense(present, pieces) if isinstance(pieces[0], Dense) else _join_sparse(present, pieces)
    keys, times, entities = map(np.concatenate, zip(*((p.keys, p.times, p.entities) for p in parts), strict=True))
    return Records(keys, times, views, entities)


class LabelEvent(Struct, frozen=True):
    """A label as it came, before it is joined to its record."""

    key: int  # the hash of its record's id
    label: Label
    after: int  # how many of the batch's records came before it; a record's own label comes after that record
    place: tuple[int, int]  # lane, offset
    time: float | None = None
    audit: bool = False
    record: Records | None = None  # the views that it brought along, on the labels topic


class RangeLabel(Struct, frozen=True):
    """A label for all of an entity's records between two times, in Unix seconds."""

    entity: int  # as in `Records.entities`
    start: float
    end: float
    label: Label
    after: int  # how many of the batch's records came before it
    place: tuple[int, int]  # lane, offset


class Reject(Struct, frozen=True):
    """A message that could not be used, or not whole."""

    place: tuple[int, int]  # lane, offset
    kind: str  # one of a few fixed words, fit for a metric's label
    reason: str


class Batch(Struct, frozen=True):
    """A run of decoded messages."""

    ids: list[Any]  # (n,) as they are written back in predictions
    places: Array  # (n,) PLACE
    records: Records
    labels: list[LabelEvent] = []  # in the order they came
    rejects: list[Reject] = []
    names: dict[int, str] = {}  # by hash: its entities, and the terms and keys that were first met in it
    ranges: list[RangeLabel] = []  # in the order they came
    unmet: dict[str, str] = {}  # by path, the setting that names it: mapped fields that no message has had so far
    messages: int = 0  # how many it was decoded from


class JoinedLabel(Struct, frozen=True):
    """A label joined to its record: row `row` of `records`."""

    records: Records
    row: int
    label: Label
    after: int  # how many of the batch's records are answered before it is learned
    position: int | None  # how many records of the stream came before its record; None if that was never answered
    served: tuple[int, int, float] | None = None  # as in SERVED; the engine fills it in for the batch's own records
    audit: bool = False
    corrects: bool = False  # it replaces an earlier label of the same record
    weight: float = 1.0  # how many labels it stands for, where only a sample is learned from


def _join_dense(present: Array, pieces: list[Dense]) -> Dense:
    words = None
    if any(piece.words for piece in pieces):
        each = [piece.words or _no_words(len(piece.values)) for piece in pieces]
        words = _join_sparse(np.concatenate([own.present for own in each]), each)
    return Dense(present, np.concatenate([piece.values for piece in pieces]), words)


def _no_words(records: int) -> Sparse:
    return Sparse(np.zeros(records, bool), np.zeros(1, np.int64), np.empty(0, np.uint32), np.empty(0))


def _join_sparse(present: Array, pieces: list[Sparse]) -> Sparse:
    starts, openings = _starts(np.concatenate([piece.starts[1:] - piece.starts[:-1] for piece in pieces])), None
    if any(piece.openings is not None for piece in pieces):
        each = [np.zeros(len(p.starts) - 1, "S1") if p.openings is None else p.openings for p in pieces]
        openings = np.concatenate(each)
    columns, values = np.concatenate([p.columns for p in pieces]), np.concatenate([p.values for p in pieces])
    return Sparse(present, starts, columns, values, openings)


def records_of(labels: Sequence[JoinedLabel]) -> Records:
    """Their records, in order."""
    runs = [list(run) for _, run in groupby(labels, lambda label: id(label.records))]
    return concatenate([run[0].records.take(np.array([label.row for label in run])) for run in runs])


def _starts(lengths: Array) -> Array:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def _among_present(present: Array, rows: Array | slice) -> Array | slice:
    """Turn record numbers into numbers among the records that have the view."""
    return rows if present.all() else (np.cumsum(present) - 1)[rows][present[rows]]
