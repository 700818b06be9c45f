"""The hashed columns of keys, categories and terms."""

from collections.abc import Collection
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from xxhash import xxh32_intdigest

from streamcot.events.batch import Array
from streamcot.events.terms import GAP, folded
from streamcot.events.values import number

MAX_CACHED = 100_000
LONGEST_NAME = 80
_SLOT_BITS = 18
_KEY_BYTES = 16  # A shorter term is its own key in the table of terms, and a longer one is hashed each time.
_KEY = np.dtype(("u8", 2))
_PADDING = np.frombuffer(b"".join(bytes(n).ljust(_KEY_BYTES, GAP) for n in range(_KEY_BYTES + 1)), _KEY)  # by length
_MIX = np.uint64(0x9E3779B97F4A7C15)  # Knuth's multiplicative hashing


class Vocabulary(dict[Any, int]):
    """The column of a number's key (a string), of a category (its key and its string) or of a term (bytes).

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

    def term_columns(self, text: bytes, starts: Array, lengths: Array) -> Array:
        """Of the terms at these places in a text. Python runs only for those that the table does not hold."""
        held_keys, held_columns = self._table
        windows = np.ndarray(len(text), f"V{_KEY_BYTES}", text + bytes(_KEY_BYTES), strides=1)
        keys = windows[starts].view("u8").reshape(-1, 2) | _PADDING.take(lengths, 0, mode="clip")  # (terms, 2)
        slots = ((keys[:, 0] + keys[:, 1] * _MIX) * _MIX >> 64 - _SLOT_BITS).view(np.int64)
        columns, differs = held_columns.take(slots), held_keys.take(slots, 0) != keys
        missed = np.flatnonzero(differs[:, 0] | differs[:, 1] | (lengths >= _KEY_BYTES))
        spans = zip(starts[missed].tolist(), lengths[missed].tolist(), strict=True)
        spelt = [text[start : start + length] for start, length in spans]
        hashes = np.fromiter(map(xxh32_intdigest, spelt), np.uint32, len(spelt)) | 1
        for column, term in compress(zip(hashes.tolist(), spelt, strict=True), (hashes != columns[missed]).tolist()):
            self._names[column] = term[:LONGEST_NAME].decode("utf-8", "ignore")
        columns[missed] = hashes
        kept = missed[np.unique(slots[missed], return_index=True)[1]]
        held_keys[slots[kept]], held_columns[slots[kept]] = keys[kept], columns[kept]
        return columns

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        """A direct-mapped cache: in each slot, a term's key and its column."""
        return np.zeros(2**_SLOT_BITS, _KEY), np.zeros(2**_SLOT_BITS, np.uint32)


def run_starts(cells: Array) -> Array:
    """Where each run of equal values starts."""
    new = np.ones(len(cells), bool)
    new[1:] = cells[1:] != cells[:-1]
    return new.nonzero()[0]
