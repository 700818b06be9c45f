"""Texts and flat objects as rows of hashed columns: a few in Python, and many at once in arrays."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, count, pairwise, repeat
from math import isfinite
from typing import Any

import numpy as np

from streamcot.events.batch import Array
from streamcot.events.hashing import Vocabulary, run_starts
from streamcot.events.identity import canonical
from streamcot.events.terms import GAP, terms
from streamcot.events.values import Cells, number, plain

OPENING = 256  # bytes of a text's words that are kept as they are spelled
_NUMBERS = frozenset({int, float, type(None)})
_SPACES = bytes.maketrans(GAP, b" ")
_MISSING = -1, np.nan
_STRINGS = frozenset({str, type(None)})
_MANY_VALUES, _MANY_BYTES = 200, 2000  # With fewer, Python is done before numpy has begun.
_BYTES_AT_ONCE = 2**17  # Few enough for their terms to stay in the processor's cache.

Entries = tuple[Array, Array, Array, Array | None]  # starts, columns, values and openings, as in `Sparse`


def hash_texts(texts: Sequence[bytes], vocabulary: Vocabulary) -> Entries:
    """Count the terms of `tokenized` texts, and keep the first ones."""
    if sum(map(len, texts)) < _MANY_BYTES:
        each = list(map(terms, texts))
        rows = [Counter(sorted(map(vocabulary.__getitem__, own))) for own in each]
        return *_stacked(rows), np.array([b" ".join(own)[:OPENING] for own in each])
    cuts = [*run_starts(np.cumsum(list(map(len, texts))) // _BYTES_AT_ONCE).tolist(), len(texts)]
    parts = [_count_terms(texts[first:end], vocabulary) for first, end in pairwise(cuts)]
    sizes, columns, counts, openings = map(np.concatenate, zip(*parts, strict=True))
    return np.append(0, sizes.cumsum()), columns, counts, openings


def hash_objects(objects: Sequence[dict[Any, Any]], vocabulary: Vocabulary) -> Entries:
    if sum(map(len, objects)) >= _MANY_VALUES:  # Sparse vectors and tags, if all the values are numbers.
        keys, values = list(chain.from_iterable(objects)), list(chain.from_iterable(map(dict.values, objects)))
        if _NUMBERS.issuperset(map(type, values)) and vocabulary.categories.isdisjoint(keys):
            rows = np.arange(len(objects)).repeat(list(map(len, objects)))
            columns = np.fromiter(map(vocabulary.__getitem__, keys), np.uint32, len(keys))
            return _merged(rows, columns, _numbers(values), len(objects))
    return *_stacked(map(_row, objects, repeat(vocabulary))), None


def hash_columns(table: dict[Any, Cells], vocabulary: Vocabulary) -> Entries:
    """The same for objects that are given as the values under each key, which is several times as fast."""
    size = len(next(iter(table.values())))
    columns, numbers = np.empty((len(table), size), np.uint32).T, np.empty((len(table), size)).T
    for n, key in enumerate(sorted(table, key=vocabulary.__getitem__)):  # Rows of numbers alone then need no sorting.
        columns[:, n], numbers[:, n] = _column(key, table[key], vocabulary)
    return _merged(np.arange(size).repeat(len(table)), columns.ravel(), numbers.ravel(), size)


def _count_terms(texts: Sequence[bytes], vocabulary: Vocabulary) -> tuple[Array, Array, Array, Array]:
    """How many columns each text has, the columns, their counts, and the openings."""
    text = GAP.join([b"", *texts, b""])
    in_term = np.frombuffer(text, np.uint8) != GAP[0]
    starts, ends = (np.flatnonzero(in_term[1:] != in_term[:-1]) + 1).reshape(-1, 2).T
    lengths = ends - starts
    firsts = starts.searchsorted(np.cumsum([0, *map(len, texts)]) + np.arange(len(texts) + 1))  # each text's first term
    rows = np.arange(len(texts) + 1) << 32
    cells = np.sort(rows[:-1].repeat(np.diff(firsts)) | vocabulary.term_columns(text, starts, lengths))
    runs = run_starts(cells)
    cells, counts = cells[runs], np.diff(runs, append=len(cells)).astype(np.float64)
    in_term[ends] = True  # One gap stays after each term.
    spaced = np.frombuffer(text, np.uint8)[in_term].tobytes().translate(_SPACES)
    bounds = np.append(0, np.cumsum(lengths + 1))[firsts]
    spans = zip(bounds.tolist(), (bounds[:-1] + (np.diff(bounds) - 1).clip(0, OPENING)).tolist(), strict=False)
    openings = np.array([spaced[start:end] for start, end in spans])
    return np.diff(cells.searchsorted(rows)), cells.astype(np.uint32), counts, openings


def _stacked(rows: Iterable[dict[int, Any]]) -> tuple[Array, Array, Array]:
    starts = [0]
    columns: list[int] = []
    values: list[float] = []
    for row in rows:
        columns += row
        values += row.values()
        starts.append(len(columns))
    size = len(columns)
    return np.array(starts), np.fromiter(columns, np.uint32, size), np.fromiter(values, np.float64, size)


def _entries(items: Iterable[tuple[Any, Any]], vocabulary: Vocabulary) -> list[tuple[int, float]]:
    """For each key and value, the column and the number, which is 1 for a category; or `_MISSING`."""
    entries, column_of, codes = [], vocabulary.__getitem__, vocabulary.categories
    for key, value in items:
        kind = type(value)
        if kind is bool or (codes and key in codes and value is not None and value == value):
            value, kind = canonical(value), str
        if kind is str and (column := column_of((key, value))):
            entries.append((column, 1.0))
        elif (kind is float or kind is int) and -1e300 < value < 1e300:
            entries.append((column_of(key), value))
        else:
            column, value = column_of(key), number(value) or 0.0
            entries.append((column, value) if isfinite(value) else _MISSING)
    return entries


def _row(fields: dict[Any, Any], vocabulary: Vocabulary) -> dict[int, float]:
    """In the order of the columns. Of two keys with the same hash, the greater number stays."""
    row = dict(sorted(_entries(fields.items(), vocabulary)))
    row.pop(_MISSING[0], None)
    return row


def _column(key: Any, values: Cells, vocabulary: Vocabulary) -> tuple[Array | int, Array]:
    is_code = key in vocabulary.categories
    if isinstance(values, np.ndarray) and not is_code:
        return vocabulary[key], values
    values = plain(values) if isinstance(values, np.ndarray) else values
    kinds = _STRINGS if type(values[0]) is str else set(map(type, values))
    if kinds <= _NUMBERS and not is_code:
        return vocabulary[key], _numbers(values)
    distinct: Any = defaultdict(count().__next__)
    which = np.fromiter(map(distinct.__getitem__, values), np.intp, len(values))
    if not _STRINGS.issuperset(map(type, distinct)) and len(set(map(type, values)) - {type(None)}) > 1:
        distinct, which = values, np.arange(len(values))  # True and 1 would pass for one value.
    columns, numbers = zip(*_entries(zip(repeat(key), distinct), vocabulary), strict=True)
    return np.array(columns)[which], np.array(numbers, np.float64)[which]


def _numbers(values: list[Any]) -> Array:
    try:
        return np.fromiter(values, np.float64, len(values))
    except (ValueError, OverflowError):
        return np.array(list(map(number, values)), np.float64)


def _merged(rows: Array, columns: Array, numbers: Array, size: int) -> Entries:
    """As `_row` does, for all rows at once."""
    cells, given = rows << 32 | columns, np.isfinite(numbers)
    if not given.all():
        cells, numbers = cells[given], numbers[given]
    if (cells[1:] <= cells[:-1]).any():
        order = cells.argsort(kind="stable")
        cells, numbers = cells[order], numbers[order]
        if (cells[1:] == cells[:-1]).any():
            runs = run_starts(cells)
            cells, numbers = cells[runs], np.maximum.reduceat(numbers, runs)
    return cells.searchsorted(np.arange(size + 1) << 32), cells.astype(np.uint32), numbers, None
