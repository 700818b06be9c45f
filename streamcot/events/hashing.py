"""Text and object views as rows of hashed columns."""

from collections.abc import Collection, Iterable, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
from xxhash import xxh32_intdigest

from streamcot.events.batch import Array
from streamcot.events.terms import folded
from streamcot.events.values import number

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
    firsts = run_starts(cells)
    counts = np.diff(firsts, append=len(cells)).astype(np.float64)
    return *_entries(cells[firsts], counts, count), _narrowed(np.concatenate(openings))


def _narrowed(strings: Array) -> Array:
    return strings.astype(f"S{max(np.strings.str_len(strings).max(), 1)}")


def _row_numbers(rows: Sequence[Collection[Any]]) -> Array:
    return np.arange(len(rows)).repeat(list(map(len, rows)))


def run_starts(cells: Array) -> Array:
    """Where each run of equal values starts."""
    new = np.ones(len(cells), bool)
    new[1:] = cells[1:] != cells[:-1]
    return new.nonzero()[0]


def _entries(cells: Array, values: Array, rows: int) -> tuple[Array, Array, Array]:
    """`cells` are sorted, with the row in the high 32 bits and the column in the low."""
    return cells.searchsorted(np.arange(rows + 1) << 32), cells.astype(np.uint32), values
