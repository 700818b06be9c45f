"""One view of many records: from the values that were sent to arrays, sorted by the shape that each turns out to have."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np
from msgspec import Raw

from streamcot.events import arrays
from streamcot.events.batch import Array, Dense, Rows, Sparse, view_key
from streamcot.events.hashing import Entries, Vocabulary, hash_columns, hash_objects, hash_texts
from streamcot.events.objects import FEWEST_ROWS, as_columns, flattened, is_flat, leaves, with_words
from streamcot.events.terms import is_prose
from streamcot.events.identity import canonical
from streamcot.events.values import Unusable, number, parse, plain, shown

Shape = int | str
Problem = tuple[int, str]  # a row, and why its view was left out


class ViewReader:
    """Collects the views of `count` records."""

    def __init__(self, count: int, vocabulary: Vocabulary) -> None:
        self.count = count
        self.vocabulary = vocabulary
        self.views: dict[str, Rows] = {}
        self.problems: list[Problem] = []

    def read(self, name: str, cells: list[Any], kind: str | None = None, rows: Array | None = None) -> None:
        """Add a view from one cell for each record, or for each of `rows`. A cell is a value, or JSON text."""
        rows = np.arange(self.count) if rows is None else rows
        kinds = set(map(type, cells))
        if (matrix := _matrix(cells, kinds, kind)) is not None:
            self._add(name, matrix.shape[1], rows, matrix)
            return
        if Raw in kinds:
            cells = plain(cells)
            kinds = set(map(type, cells))
        if kinds == {str} and kind in (None, "text") and not any(c[:1] in "[{" or c.isspace() for c in cells):
            self._add(name, "text", rows, cells)
        elif kinds == {dict} and kind in (None, "object") and (columns := as_columns(cells)):
            self._add_hashed(name, "object", rows, hash_columns(columns, self.vocabulary))
        else:
            self._sort(name, rows, cells, lambda value: _shaped(value, kind))

    def read_several(self, name: str, paths: Sequence[str], columns: Sequence[list[Any]], kind: str | None) -> None:
        """Add a view that is made of several fields."""
        keys = [path.removeprefix("views.").removeprefix(f"{name}.") for path in paths]  # As in the contract's shape.
        columns, rows = list(map(plain, columns)), np.arange(self.count)
        if kind in (None, "object") and self.count >= FEWEST_ROWS and all(_is_simple(c, kind) for c in columns):
            if all(None in cells for cells in columns):
                given = [any(cell is not None for cell in cells) for cells in zip(*columns, strict=True)]
                rows, columns = rows[given], [list(compress(cells, given)) for cells in columns]
            if len(rows):
                self._add_hashed(
                    name, "object", rows, hash_columns(dict(zip(keys, columns, strict=True)), self.vocabulary)
                )
        else:
            self._sort(name, rows, list(zip(*columns, strict=True)), lambda values: _combined(keys, values, kind))

    def add_matrix(self, name: str, matrix: Array) -> None:
        self._add(name, matrix.shape[1], np.arange(self.count), matrix)

    def embed(self, name: str, columns: Sequence[list[Any]], encoder: Callable[[list[str]], Array]) -> None:
        """Add a text view as the arrays that a sentence model makes of it."""
        cells = list(zip(*map(plain, columns), strict=True))
        for rows, texts in self._groups(name, np.arange(self.count), cells, _as_text).values():
            matrix = encoder(texts)
            self._add(name, matrix.shape[1], np.array(rows), matrix)

    def _sort(self, name: str, rows: Array, cells: list[Any], shaped: Callable[[Any], tuple[Shape, Any]]) -> None:
        for shape, (its_rows, values) in self._groups(name, rows, cells, shaped).items():
            self._add(name, shape, np.array(its_rows), values)

    def _groups(
        self, name: str, rows: Array, cells: list[Any], shaped: Callable[[Any], tuple[Shape, Any]]
    ) -> dict[Shape, tuple[list[int], list[Any]]]:
        groups: dict[Shape, tuple[list[int], list[Any]]] = defaultdict(lambda: ([], []))
        for row, cell in zip(rows.tolist(), cells, strict=True):
            try:
                shape, value = shaped(cell)
            except Unusable as problem:
                self.problems.append((row, f"view {shown(name)}: {problem}"))
                continue
            if shape:
                groups[shape][0].append(row)
                groups[shape][1].append(value)
        return groups

    def _add(self, name: str, shape: Shape, rows: Array, values: Any) -> None:
        if isinstance(shape, str):
            hashed = hash_texts if shape == "text" else hash_objects
            self._add_hashed(name, shape, rows, hashed(values, self.vocabulary))
        elif shape > arrays.MAX_WIDTH:
            reason = f"view {shown(name)} has {shape:,} numbers; the limit is {arrays.MAX_WIDTH:,}"
            self.problems += [(row, reason) for row in rows.tolist()]
        elif shape:
            self.views[view_key(name, shape)] = Dense(self._present(rows), arrays.finite(np.asarray(values)))

    def _add_hashed(self, name: str, shape: str, rows: Array, entries: Entries) -> None:
        self.views[view_key(name, shape)] = Sparse(self._present(rows), *entries)

    def _present(self, rows: Array) -> Array:
        present = np.zeros(self.count, bool)
        present[rows] = True
        return present


def _matrix(cells: list[Any], kinds: set[type], kind: str | None) -> Array | None:
    """The quick way, for a column of arrays that are all alike. Anything else is left to `_shaped`."""
    if kind in (None, "array") and kinds == {np.ndarray}:
        return arrays.from_rows(cells)
    if kinds != {Raw}:
        return None
    first = bytes(cells[0])
    if kind in (None, "array") and first.startswith(b"["):
        return arrays.from_json(cells)
    before = b"".join(first[:32].split())
    if before.startswith(b'"') if kind == "base64" else kind is None and before.startswith(b'{"float32":"'):
        return arrays.from_packed_json(cells) if first.count(b'"') == (2 if kind else 4) else None
    return None


def _shaped(value: Any, kind: str | None) -> tuple[Shape, Any]:
    """A value's shape, and the value as `_add` takes it. The shape is 0 if the view is absent."""
    if isinstance(value, Unusable):
        raise value
    if kind == "text":
        return _as_text([value])
    if isinstance(value, str):
        if not value.strip():
            return 0, None
        if kind == "base64":
            return _as_array(arrays.unpack(value))
        if value[0] + value[-1] in ("[]", "{}"):
            value = _inner_json(value)
    if value is None or (isinstance(value, float) and value != value):
        return 0, None
    if kind is None and isinstance(value, str):
        return "text", value
    if arrays.is_packed(value):
        return _as_array(arrays.unpack(value[arrays.PACKED]))
    if kind == "object" or (kind is None and isinstance(value, dict)):
        fields = flattened(value if isinstance(value, dict) else {"value": value})
        return "object" if fields else 0, fields
    if kind is None and _are_words(value):
        return _as_text(value)
    return _as_array(value)


def _combined(keys: Sequence[str], values: Sequence[Any], kind: str | None) -> tuple[Shape, Any]:
    given = [value for value in values if value is not None]
    for value in given:
        if isinstance(value, Unusable):
            raise value
    if kind == "text" or not given:
        return _as_text(given)
    if kind == "base64":
        return _as_array([arrays.unpack(value) for value in given])
    if kind == "array" or (kind is None and all(map(_is_array, given))):
        return _as_array(values)
    fields = flattened(dict(zip(keys, values, strict=True)))
    return "object", fields if kind else with_words(fields)


def _as_array(value: Any) -> tuple[Shape, Array]:
    row = arrays.from_values(value)
    return len(row), row


def _as_text(values: Sequence[Any]) -> tuple[Shape, str]:
    for value in values:
        if isinstance(value, Unusable):
            raise value
    parts = values
    if not all(isinstance(value, str) for value in values):
        parts = [key[1] if isinstance(key, tuple) else leaf for key, leaf in leaves(values)]
    text = " ".join(canonical(part) for part in parts if part is not None and part == part)
    return "text" if text.strip() else 0, text


def _inner_json(text: str) -> Any:
    """An array or an object that was sent as a string, as databases keep them; other text as it is."""
    try:
        return parse(text)
    except Unusable:
        return text


def _is_simple(cells: list[Any], kind: str | None) -> bool:
    """Whether a field of a view that is made of several holds nothing but numbers and categories."""
    return is_flat(cells) and (kind == "object" or not any(isinstance(c, str) and is_prose(c) for c in set(cells)))


def _is_array(value: Any) -> bool:
    return arrays.is_packed(value) or (isinstance(value, list | np.ndarray) and not _are_words(value))


def _are_words(value: Any) -> bool:
    """Whether this is a list of tags or tokens, and not of numbers."""
    if not isinstance(value, list | tuple) or not all(isinstance(item, str) for item in value):
        return False
    return any(number(item) is None for item in value)
