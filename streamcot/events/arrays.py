"""Array views. Where a whole column is alike, it is read from JSON text with no Python object for any number."""

import struct
from collections.abc import Sequence
from itertools import starmap
from typing import Any

import numpy as np
import pybase64
import simdjson
from msgspec import Raw

from streamcot.events.batch import Array
from streamcot.events.values import Cells, Unusable, number, shown
from streamcot.events.wrappings import untyped

BYTES_AT_ONCE = 2**16  # Enough to share the cost of a call, and few enough to stay in the processor's cache.
PACKED = "float32"  # {"float32": "<base64>"} is an array of little-endian float32.
# simdjson flattens arrays of numbers alone, so two that no data has stand for the end of a row and for null.
_ROW_END, _NULL = b"-1.2345678901e-301", b"-1.2345678901e-302"


def matrix(cells: Cells, kind: str | None) -> Array | None:
    """(n, width) if the cells are all arrays of one width, written alike."""
    if isinstance(cells, np.ndarray):
        return cells if cells.ndim == 2 and kind in (None, "array") else None
    if not isinstance(cells, list) or (form := type(cells[0])) not in _READERS or len(set(map(type, cells))) > 1:
        return None
    if form is Raw and not (first := bytes(cells[0])).startswith(b"["):
        start, quotes = (b'"', 2) if kind == "base64" else (b'{"float32":"', 4)
        packed = kind in (None, "base64") and b"".join(first[:32].split()).startswith(start)
        return _from_packed_json(cells) if packed and first.count(b'"') == quotes else None
    return _READERS[form](cells) if kind in (None, "array") else None


def _from_json(cells: Sequence[Raw]) -> Array | None:
    """(n, width) from JSON arrays of numbers and nulls, or None if they are not all that, or not all as wide."""
    parts, step = [], BYTES_AT_ONCE // len(cells[0]) + 1
    for first in range(0, len(cells), step):
        text = (b",%b," % _ROW_END).join([b"[[]", *(some := cells[first : first + step]), b"[]]"])
        if has_nulls := b"n" in text and Raw(b"null") not in some:  # A view that is null is no array.
            text = text.replace(b"null", _NULL)
        try:
            parsed: Any = simdjson.Parser().parse(text)
            rows = np.frombuffer(parsed.as_buffer(of_type="d"))[1:].reshape(len(some), -1)
        except (ValueError, TypeError, RuntimeError):
            return None
        ends = rows == float(_ROW_END)
        if not ends[:, -1].all() or np.count_nonzero(ends) != len(some):
            return None
        parts.append((np.where(rows == float(_NULL), np.nan, rows) if has_nulls else rows)[:, :-1])
    return np.concatenate(parts) if len({part.shape[1] for part in parts}) == 1 else None


def _from_rows(cells: Sequence[Array]) -> Array | None:
    """(n, width) from numpy arrays of floats, or None if they are not all alike."""
    [(shape, dtype), *others] = {(cell.shape, cell.dtype) for cell in cells}
    return np.array(cells) if not others and len(shape) == 1 and dtype.char in "fd" else None


def from_lists(cells: Sequence[Sequence[Any]]) -> Array | None:
    """(n, width) from lists of numbers, or None if they are not all that, or not all as wide."""
    try:
        data = b"".join(starmap(struct.Struct(f"{len(cells[0])}d").pack, cells))
    except (struct.error, OverflowError):
        return None
    return np.frombuffer(data).reshape(len(cells), len(cells[0]))


def _from_packed_json(cells: Sequence[Raw]) -> Array | None:
    """(n, width) from JSON that differs from the first cell, a packed array, only in its base64; else None."""
    first = bytes(cells[0])
    end = first.rfind(b'"')
    start = first.rfind(b'"', 0, end) + 1
    padding = end - len(first[:end].rstrip(b"="))
    if set(map(len, cells)) != {len(first)} or (end - start) % 4 or b"\\" in first:
        return None
    text = np.frombuffer(b"".join(cells), np.uint8).reshape(len(cells), -1)
    if (text[:, :start] != text[0, :start]).any() or (text[:, end - padding :] != text[0, end - padding :]).any():
        return None
    digits = text[:, start:end].copy()
    digits[:, end - start - padding :] = ord("A")  # Zero bits for the padding let all rows be decoded in one call.
    try:
        data = np.frombuffer(pybase64.b64decode(digits.data, validate=True), np.uint8)
        return data.reshape(len(cells), (end - start) // 4 * 3)[:, : (end - start) // 4 * 3 - padding].view("<f4")
    except ValueError:
        return None


_READERS: dict[type, Any] = {Raw: _from_json, np.ndarray: _from_rows, list: from_lists}


def unpack(text: Any) -> Array:
    try:
        return np.frombuffer(pybase64.b64decode("".join(text.split()), validate=True), "<f4")
    except (ValueError, AttributeError):
        raise Unusable(f"{shown(text)} is not float32 numbers in base64") from None


def is_packed(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and isinstance(value.get(PACKED), str)


def from_values(values: Any) -> Array:
    """One row from a number, a packed array or a list. Lists within it are flattened, as an image's rows would be."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiub":
        return values.ravel() if values.dtype == np.float32 else values.astype(np.float64, copy=False).ravel()
    if isinstance(values, list) and set(map(type, values)) <= {float, int, type(None)}:
        try:
            return np.array(values, np.float64)
        except OverflowError:
            pass
    numbers: list[float] = []
    waiting = [values]
    while waiting:
        value = untyped(waiting.pop())
        if isinstance(value, list | tuple | np.ndarray):
            waiting.extend(reversed(value))
        elif is_packed(value):
            numbers.extend(unpack(value[PACKED]).tolist())
        elif (found := number(value)) is not None:
            numbers.append(found)
        else:
            raise Unusable(f"item {len(numbers) + 1} is {shown(value)}, not a number")
    return np.array(numbers)


def finite(rows: Array) -> Array:
    """Make infinite values missing ones."""
    return rows if np.isfinite(rows).all() else np.where(np.isfinite(rows), rows, np.nan)
