"""Text and object views as rows of hashed columns."""

from collections.abc import Collection, Iterable, Sequence
from itertools import chain, compress, islice, repeat
from typing import Any

import numpy as np
from xxhash import xxh32_intdigest

from streamcot.events.batch import Array
from streamcot.events.identity import canonical
from streamcot.events.terms import folded
from streamcot.events.values import Cells, number, plain

MAX_CACHED = 100_000
LONGEST_NAME = 80
OPENING = 256  # bytes of a text's words that are kept as they are spelled
_TERM_SLOTS = 2**18
_TEXTS_AT_ONCE = 64  # Few enough for their terms to stay in the processor's cache.

Entries = tuple[Array, Array, Array, Array | None]  # starts, columns, values and openings, as in `Sparse`


class Vocabulary(dict[Any, int]):
    """The column of a number's key (a string), of a category (its key and its string) or of a term (bytes).

    Columns are hashes, so the entries are only a cache. Snapshots depend on the hashes: they must never change.
    """

    def __init__(self, categories: Collection[str]) -> None:
        self.categories = frozenset(categories)
        self._names: dict[int, str] = {}
        self._terms_met = np.zeros(_TERM_SLOTS, np.uint32)

    def __missing__(self, item: bytes | str | tuple[str, Any]) -> int:
        if isinstance(item, bytes):
            name, column = item.decode(), xxh32_intdigest(item) | 1
        elif isinstance(item, tuple):
            key, value = item
            if number(value) is not None and not (key in self.categories and value.strip()):
                return 0  # A number in a string, or a blank.
            name = f"{key}={value.strip()}"
            column = xxh32_intdigest(f"{key}={folded(value.strip())}".encode(errors="replace")) | 1
        else:
            name = str(item)
            column = xxh32_intdigest(name.encode(errors="replace")) & ~1
        if len(name) <= LONGEST_NAME:
            self[item] = column
        self._names[column] = name[:LONGEST_NAME].encode(errors="replace").decode()
        return column

    def new_names(self) -> dict[int, str]:
        """The names of the columns that were first met since the last call, which also keeps the cache bounded."""
        if len(self) > MAX_CACHED:
            self.clear()
        names, self._names = self._names, {}
        return names

    def columns(self, items: Iterable[Any], count: int) -> Array:
        return np.fromiter(map(self.__getitem__, items), np.uint32, count)

    def term_columns(self, terms: list[bytes]) -> Array:
        """Hashing a term again is quicker than finding it among many."""
        columns = np.fromiter(map(xxh32_intdigest, terms), np.uint32, len(terms)) | 1
        slots = (columns >> 1) % _TERM_SLOTS
        new = (self._terms_met[slots] != columns).nonzero()[0]
        self._terms_met[slots[new]] = columns[new]
        for column, n in dict(zip(columns[new].tolist(), new.tolist(), strict=True)).items():
            self._names[column] = terms[n][:LONGEST_NAME].decode(errors="ignore")
        return columns


def hash_terms(texts: Iterable[list[bytes]], vocabulary: Vocabulary) -> Entries:
    """Count the terms of one text or more, and keep the first ones."""
    parts, openings, count, texts = [], [], 0, iter(texts)
    while some := list(islice(texts, _TEXTS_AT_ONCE)):
        columns = vocabulary.term_columns(list(chain.from_iterable(some)))
        parts.append(np.sort((_row_numbers(some) + count) << 32 | columns))
        openings.append(np.array(list(map(b" ".join, some)), f"S{OPENING}"))
        count += len(some)
    cells = np.concatenate(parts)
    firsts = _firsts(cells)
    counts = np.diff(firsts, append=len(cells)).astype(np.float64)
    return *_entries(cells[firsts], counts, count), _narrowed(np.concatenate(openings))


def hash_objects(objects: Sequence[dict[Any, Any]], vocabulary: Vocabulary) -> Entries:
    """Hash flat objects."""
    keys, values = list(chain.from_iterable(objects)), list(chain.from_iterable(map(dict.values, objects)))
    return _merged(_row_numbers(objects), *_hash_values(keys, values, vocabulary), len(objects))


def hash_columns(table: dict[Any, Cells], vocabulary: Vocabulary) -> Entries:
    """The same for objects that are given as the values under each key, which is several times as fast."""
    count = len(next(iter(table.values())))
    columns, numbers = np.empty((len(table), count), np.uint32).T, np.empty((len(table), count)).T
    for n, key in enumerate(sorted(table, key=vocabulary.__getitem__)):  # Rows of numbers alone then need no sorting.
        values = table[key]
        if isinstance(values, np.ndarray) and key not in vocabulary.categories:
            columns[:, n], numbers[:, n] = vocabulary[key], values
            continue
        values = plain(values) if isinstance(values, np.ndarray) else values
        kinds = set(map(type, values)) - {type(None)}
        if kinds <= {int, float} and key not in vocabulary.categories:
            columns[:, n], numbers[:, n] = vocabulary[key], _numbers(values)
        elif len(kinds) == 1:  # With more, True and 1 would pass for one value.
            distinct = {value: number for number, value in enumerate(dict.fromkeys(values))}
            which = np.fromiter(map(distinct.__getitem__, values), np.intp, count)
            hashed, amounts = _hash_values([key] * len(distinct), list(distinct), vocabulary)
            columns[:, n], numbers[:, n] = hashed[which], amounts[which]
        else:
            columns[:, n], numbers[:, n] = _hash_values([key] * count, values, vocabulary)
    return _merged(np.arange(count).repeat(len(table)), columns.ravel(), numbers.ravel(), count)


def _hash_values(keys: list[Any], values: list[Any], vocabulary: Vocabulary) -> tuple[Array, Array]:
    """Each value's column, and its number: 1 for a category, NaN if it is missing."""
    kinds = set(map(type, values))
    if bool in kinds or not vocabulary.categories.isdisjoint(keys):
        values = [
            canonical(value) if type(value) is bool or (key in vocabulary.categories and _given(value)) else value
            for key, value in zip(keys, values, strict=True)
        ]
    elif str not in kinds:
        return vocabulary.columns(keys, len(keys)), _numbers(values)
    columns, numbers = np.zeros(len(keys), np.uint32), np.ones(len(keys))
    strings = list(map(isinstance, values, repeat(str)))
    pairs = compress(zip(keys, values, strict=True), strings)
    columns[np.array(strings, bool)] = vocabulary.columns(pairs, sum(strings))
    numeric = columns == 0
    chosen = numeric.tolist()
    numbers[numeric] = _numbers(list(compress(values, chosen)))
    columns[numeric] = vocabulary.columns(compress(keys, chosen), sum(chosen))
    return columns, numbers


def _merged(rows: Array, columns: Array, numbers: Array, count: int) -> Entries:
    """Drop what is missing, and keep one number where two keys of a row have the same hash."""
    given = np.isfinite(numbers)
    cells, numbers = (rows << 32 | columns)[given], numbers[given]
    if (cells[1:] <= cells[:-1]).any():
        order = cells.argsort(kind="stable")
        cells, numbers = cells[order], numbers[order]
        if len(firsts := _firsts(cells)) < len(cells):
            cells, numbers = cells[firsts], np.maximum.reduceat(numbers, firsts)
    return *_entries(cells, numbers, count), None


def _narrowed(strings: Array) -> Array:
    return strings.astype(f"S{max(np.strings.str_len(strings).max(), 1)}")


def _given(value: Any) -> bool:
    return value is not None and value == value


def _numbers(values: list[Any]) -> Array:
    try:
        return np.fromiter(values, np.float64, len(values))
    except (ValueError, OverflowError):
        return np.array(list(map(number, values)), np.float64)


def _row_numbers(rows: Sequence[Collection[Any]]) -> Array:
    return np.arange(len(rows)).repeat(list(map(len, rows)))


def _firsts(cells: Array) -> Array:
    """Where each run of equal values starts."""
    new = np.ones(len(cells), bool)
    new[1:] = cells[1:] != cells[:-1]
    return new.nonzero()[0]


def _entries(cells: Array, values: Array, rows: int) -> tuple[Array, Array, Array]:
    """`cells` are sorted, with the row in the high 32 bits and the column in the low."""
    return cells.searchsorted(np.arange(rows + 1) << 32), cells.astype(np.uint32), values
