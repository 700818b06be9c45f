"""Flat objects as rows of hashed columns, a record at a time or a key at a time."""

import math
from collections.abc import Sequence
from itertools import accumulate, chain
from typing import Any

import numpy as np

from streamcot.events.batch import Array
from streamcot.events.hashing import Entries, Vocabulary
from streamcot.events.identity import canonical
from streamcot.events.values import Cells, number, plain

_NUMBERS = frozenset({int, float, type(None)})
_STRINGS = frozenset({str, type(None)})
_MANY_VALUES = 200  # With fewer, Python is done before numpy has begun.


def hash_objects(objects: Sequence[dict[Any, Any]], vocabulary: Vocabulary) -> Entries:
    lengths = list(map(len, objects))
    if sum(lengths) >= _MANY_VALUES:  # Sparse vectors and tags, if all the values are numbers.
        keys, values = list(chain.from_iterable(objects)), list(chain.from_iterable(map(dict.values, objects)))
        if _NUMBERS.issuperset(map(type, values)) and vocabulary.categories.isdisjoint(keys):
            rows = np.arange(len(objects)).repeat(lengths)
            return _merged(rows, vocabulary.columns(keys, len(keys)), _numbers(values), len(objects))
    found = [_row(fields, vocabulary) for fields in objects]
    starts = np.array([0, *accumulate(map(len, found))], np.int64)
    columns, amounts = (
        np.array(list(chain.from_iterable(found)), np.uint32),
        chain.from_iterable(map(dict.values, found)),
    )
    return starts, columns, np.fromiter(amounts, np.float64, len(columns)), None


def hash_columns(table: dict[Any, Cells], vocabulary: Vocabulary) -> Entries:
    """The same for objects that are given as the values under each key, which is several times as fast."""
    count = len(next(iter(table.values())))
    columns, numbers = np.empty((len(table), count), np.uint32).T, np.empty((len(table), count)).T
    for n, key in enumerate(sorted(table, key=vocabulary.__getitem__)):  # Rows of numbers alone then need no sorting.
        columns[:, n], numbers[:, n] = _column(key, table[key], vocabulary)
    return _merged(np.arange(count).repeat(len(table)), columns.ravel(), numbers.ravel(), count)


def _entry(key: Any, value: Any, vocabulary: Vocabulary) -> tuple[int, float]:
    """A value's column, and its number: 1 for a category, NaN if it is missing."""
    kind = type(value)
    if kind is bool or (key in vocabulary.categories and value is not None and value == value):
        value, kind = canonical(value), str
    if kind is str and (column := vocabulary[key, value]):
        return column, 1.0
    return vocabulary[key], value if kind is float else number(value) or 0.0


def _row(fields: dict[Any, Any], vocabulary: Vocabulary) -> dict[int, float]:
    """In the order of the columns. Of two keys with the same hash, the greater number stays."""
    entries = [_entry(key, value, vocabulary) for key, value in fields.items()]
    return dict(sorted([entry for entry in entries if math.isfinite(entry[1])]))


def _column(key: Any, values: Cells, vocabulary: Vocabulary) -> tuple[Array | int, Array]:
    is_code = key in vocabulary.categories
    if isinstance(values, np.ndarray) and not is_code:
        return vocabulary[key], values
    values = plain(values) if isinstance(values, np.ndarray) else values
    distinct: Any = dict.fromkeys(values) if type(values[0]) is str else values
    kinds = set(map(type, distinct))
    kinds = kinds if kinds <= _STRINGS or distinct is values else set(map(type, values))
    if kinds <= _NUMBERS and not is_code:
        return vocabulary[key], _numbers(values)
    if len(kinds - {type(None)}) > 1:  # True and 1 would pass for one value.
        distinct, which = values, np.arange(len(values))
    else:
        distinct = {value: n for n, value in enumerate(dict.fromkeys(distinct))}
        which = np.fromiter(map(distinct.__getitem__, values), np.intp, len(values))
    columns, numbers = zip(*[_entry(key, value, vocabulary) for value in distinct], strict=True)
    return np.array(columns, np.uint32)[which], np.array(numbers)[which]


def _numbers(values: list[Any]) -> Array:
    try:
        return np.fromiter(values, np.float64, len(values))
    except (ValueError, OverflowError):
        return np.array(list(map(number, values)), np.float64)


def _merged(rows: Array, columns: Array, numbers: Array, count: int) -> Entries:
    """As `_row` does, for all rows at once."""
    cells, given = rows << 32 | columns, np.isfinite(numbers)
    if not given.all():
        cells, numbers = cells[given], numbers[given]
    if (cells[1:] <= cells[:-1]).any():
        order = cells.argsort(kind="stable")
        cells, numbers = cells[order], numbers[order]
        if (repeats := cells[1:] == cells[:-1]).any():
            firsts = np.flatnonzero(np.r_[True, ~repeats])
            cells, numbers = cells[firsts], np.maximum.reduceat(numbers, firsts)
    return cells.searchsorted(np.arange(count + 1) << 32), cells.astype(np.uint32), numbers, None
