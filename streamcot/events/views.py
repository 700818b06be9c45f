"""One view of many records: from the values that were sent to arrays, sorted by the shape that each turns out to have."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from msgspec import Raw

from streamcot.events import arrays
from streamcot.events.batch import Array, Dense, Rows, Sparse, view_key
from streamcot.events.hashing import Vocabulary, are_flat, flatten, hash_objects, hash_texts, with_words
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
        if kinds == {Raw} and (matrix := _matrix(cells, kind)) is not None:
            self._add(name, matrix.shape[1], rows, matrix)
            return
        if Raw in kinds:
            cells = plain(cells)
            kinds = set(map(type, cells))
        if kinds == {dict} and kind in (None, "object") and min(map(len, cells)) > 1 and are_flat(cells):
            self._add(name, "object", rows, cells)
        else:
            self._sort(name, rows, cells, lambda value: _shaped(value, kind))

    def read_several(self, name: str, paths: Sequence[str], columns: Sequence[list[Any]], kind: str | None) -> None:
        """Add a view that is made of several fields."""
        cells = list(zip(*map(plain, columns), strict=True))
        self._sort(name, np.arange(self.count), cells, lambda values: _combined(paths, values, kind))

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
        present = np.zeros(self.count, bool)
        present[rows] = True
        if isinstance(shape, str):
            hashed = (hash_texts if shape == "text" else hash_objects)(values, self.vocabulary)
            self.views[view_key(name, shape)] = Sparse(present, *hashed)
        elif shape > arrays.MAX_WIDTH:
            reason = f"view {shown(name)} has {shape:,} numbers; the limit is {arrays.MAX_WIDTH:,}"
            self.problems += [(row, reason) for row in rows.tolist()]
        elif shape:
            self.views[view_key(name, shape)] = Dense(present, arrays.finite(np.asarray(values)))


def _matrix(cells: list[Raw], kind: str | None) -> Array | None:
    """The quick way, for a column of arrays that are all alike. Anything else is left to `_shaped`."""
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
        fields = dict(flatten(value if isinstance(value, dict) else {"value": value}))
        return "object" if fields else 0, fields
    if kind is None and _are_words(value):
        return _as_text(value)
    return _as_array(value)


def _combined(paths: Sequence[str], values: Sequence[Any], kind: str | None) -> tuple[Shape, Any]:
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
    fields = dict(flatten(dict(zip(paths, values, strict=True))))
    return "object", fields if kind else with_words(fields)


def _as_array(value: Any) -> tuple[Shape, Array]:
    row = arrays.from_values(value)
    return len(row), row


def _as_text(values: Sequence[Any]) -> tuple[Shape, str]:
    for value in values:
        if isinstance(value, Unusable):
            raise value
    leaves = (key[1] if isinstance(key, tuple) else leaf for key, leaf in flatten(values))
    text = " ".join(canonical(leaf) for leaf in leaves if leaf is not None and leaf == leaf)
    return "text" if text.strip() else 0, text


def _inner_json(text: str) -> Any:
    """An array or an object that was sent as a string, as databases keep them; other text as it is."""
    try:
        return parse(text)
    except Unusable:
        return text


def _is_array(value: Any) -> bool:
    return arrays.is_packed(value) or (isinstance(value, list | np.ndarray) and not _are_words(value))


def _are_words(value: Any) -> bool:
    """Whether this is a list of tags or tokens, and not of numbers."""
    if not isinstance(value, list | tuple) or not all(isinstance(item, str) for item in value):
        return False
    return any(number(item) is None for item in value)
