"""Text and object views as rows of hashed columns."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, compress, repeat
from typing import Any

import numpy as np
from xxhash import xxh32_intdigest

from streamcot.events.batch import Array
from streamcot.events.identity import canonical
from streamcot.events.terms import is_prose, terms
from streamcot.events.values import Unusable, number

MAX_DEPTH = 32
MAX_CACHED = 100_000
LONGEST_NAME = 80

Entries = tuple[Array, Array, Array]  # starts, columns and values, as in `Sparse`
_FLAT = frozenset({int, float, str, bool, type(None)})


class Vocabulary(dict[Any, int]):
    """The column of a term (bytes), of a number's key (str) or of a category (its key and its string).

    Columns are hashes, so the entries are only a cache. Snapshots depend on the hashes: they must never change.
    """

    def __init__(self, categories: Collection[str]) -> None:
        self.categories = frozenset(categories)
        self._names: dict[int, str] = {}

    def __missing__(self, item: bytes | str | tuple[str, Any]) -> int:
        if isinstance(item, bytes):
            name, column = item.decode(), xxh32_intdigest(item) | 1
        elif isinstance(item, tuple):
            key, value = item
            if number(value) is not None and not (key in self.categories and value.strip()):
                return 0  # A number in a string, or a blank.
            value = value.strip()
            name = f"{key}={value.lower() if value.lower() in ('true', 'false') else value}"
            column = xxh32_intdigest(name.encode(errors="replace")) | 1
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

    def columns(self, items: Iterator[Any], count: int) -> Array:
        return np.fromiter(map(self.__getitem__, items), np.uint32, count)


def hash_texts(texts: Sequence[str], vocabulary: Vocabulary) -> Entries:
    words = list(map(terms, texts))
    rows = _row_numbers(words)
    cells = np.sort(rows << 32 | vocabulary.columns(chain.from_iterable(words), len(rows)))
    firsts = _firsts(cells)
    return _entries(cells[firsts], np.diff(firsts, append=len(cells)).astype(np.float64), len(texts))


def hash_objects(objects: Sequence[dict[Any, Any]], vocabulary: Vocabulary) -> Entries:
    """Hash objects that `flatten` has made flat."""
    rows = _row_numbers(objects)
    keys = list(chain.from_iterable(objects))
    values = list(chain.from_iterable(map(dict.values, objects)))
    kinds = set(map(type, values))
    if bool in kinds or vocabulary.categories:
        values = [
            canonical(value) if type(value) is bool or (key in vocabulary.categories and _given(value)) else value
            for key, value in zip(keys, values, strict=True)
        ]
        kinds.add(str)
    columns = np.zeros(len(rows), np.uint32)
    if str in kinds:
        strings = list(map(isinstance, values, repeat(str)))
        columns[np.array(strings, bool)] = vocabulary.columns(
            compress(zip(keys, values, strict=True), strings), sum(strings)
        )
        numeric = (columns == 0).tolist()
        keys, values = list(compress(keys, numeric)), list(compress(values, numeric))
    numbers = np.ones(len(rows))
    numbers[columns == 0] = _numbers(values)
    columns[columns == 0] = vocabulary.columns(iter(keys), len(keys))
    given = np.isfinite(numbers)
    cells, numbers = (rows << 32 | columns)[given], numbers[given]
    order = cells.argsort()
    firsts = _firsts(cells[order])
    return _entries(cells[order[firsts]], np.maximum.reduceat(numbers[order], firsts), len(objects))


def are_flat(objects: Sequence[dict[Any, Any]]) -> bool:
    return set(map(type, chain.from_iterable(map(dict.values, objects)))) <= _FLAT


def flatten(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[Any, Any]]:
    """The leaves of an object under their dotted keys. Strings in a list are tags, so their order means nothing."""
    if depth > MAX_DEPTH:
        raise Unusable(f"it is nested more than {MAX_DEPTH} deep")
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from flatten(inner, f"{path}.{key}" if depth else str(key), depth + 1)
    elif isinstance(value, list | tuple):
        for index, inner in enumerate(value):
            if isinstance(inner, str) and number(inner) is None:
                yield (path, inner), 1
            else:
                yield from flatten(inner, f"{path}.{index}", depth + 1)
    else:
        yield path, value if type(value) in _FLAT else str(value)


def with_words(fields: dict[Any, Any]) -> dict[Any, Any]:
    """Put the counts of its words in the place of each string of several words."""
    counted: dict[Any, Any] = {}
    for key, value in fields.items():
        if isinstance(value, str) and is_prose(value):
            for term in terms(value):
                counted[term] = counted.get(term, 0) + 1
        else:
            counted[key] = value
    return counted


def _given(value: Any) -> bool:
    return value is not None and value == value


def _numbers(values: list[Any]) -> Array:
    try:
        return np.array(values, np.float64)
    except (ValueError, OverflowError):
        return np.array(list(map(number, values)), np.float64)


def _row_numbers(rows: Sequence[Collection[Any]]) -> Array:
    return np.arange(len(rows)).repeat(list(map(len, rows)))


def _firsts(cells: Array) -> Array:
    """Where each run of equal values starts."""
    new = np.ones(len(cells), bool)
    new[1:] = cells[1:] != cells[:-1]
    return new.nonzero()[0]


def _entries(cells: Array, values: Array, rows: int) -> Entries:
    """`cells` are sorted, with the row in the high 32 bits and the column in the low."""
    return cells.searchsorted(np.arange(rows + 1) << 32), cells.astype(np.uint32), values
