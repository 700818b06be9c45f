"""Arrow's columns as cells. Numbers stay in arrays, with no Python object for any of them."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from streamcot.events.batch import Array
from streamcot.events.values import Cells

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_DATED = (-62_104_060_800, 253_370_764_800)  # The years 2 to 9998. Beyond them, a date stands for none or "infinity".


def read_csv(data: bytes, numeric: Sequence[bool], delimiter: str, decimal_comma: bool) -> list[Cells] | None:
    """Each column, as floats where `numeric` says so and else as strings; None if a row or a number is odd."""
    types = {str(n): pa.float64() if numbers else pa.string() for n, numbers in enumerate(numeric)}
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=list(types), use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=types, null_values=["", "NA"], decimal_point="," if decimal_comma else "."
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = [column.combine_chunks() for column in table.columns]
    return [floats(column) if is_numeric(column.type) else column.to_pylist() for column in columns]


def stored(column: pa.Array) -> pa.Array:
    """A tensor as the list that holds it, a dictionary as its values, and so on."""
    if isinstance(column, pa.ExtensionArray) and column.type.extension_name != "arrow.uuid":
        return stored(column.storage)
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def cells(column: pa.Array) -> Cells:
    """A column of a view."""
    column = stored(column)
    return floats(column) if is_numeric(column.type) or _is_dated(column.type) else _view_values(column)


def values(column: pa.Array) -> list[Any]:
    """A column of ids, labels, times or codes, whose every digit counts."""
    column = stored(column)
    if pa.types.is_nested(column.type):
        return _nested(column, values)
    if _is_dated(column.type):
        column = column.take(pa.array(np.arange(len(column)), mask=np.isnan(_seconds(column))))
    if pa.types.is_timestamp(column.type):  # Python's times stop at microseconds.
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
    elif pa.types.is_decimal(column.type):
        column = column.cast(pa.float64() if column.type.scale else pa.string())
    return column.to_pylist()


def floats(column: pa.Array) -> Array:
    """Instants and durations are in seconds."""
    if pa.types.is_temporal((column := stored(column)).type):
        return _seconds(column)
    if column.type not in (pa.float32(), pa.float64()):
        column = column.cast(pa.float64(), safe=False)
    return (
        pa.record_batch({"x": column}).to_tensor(null_to_nan=True).to_numpy()[:, 0]
    )  # `to_numpy` would import pandas.


def is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_duration, pa.types.is_time)
    return any(test(kind) for test in tests)


def _is_dated(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def _seconds(column: pa.Array) -> Array:
    counts = floats(column.cast(pa.int32() if column.type.bit_width == 32 else pa.int64()))
    unit = getattr(column.type, "unit", "ms")
    seconds = counts * 86_400 if column.type == pa.date32() else counts / _PER_SECOND[unit]
    return np.where((_DATED[0] <= seconds) & (seconds < _DATED[1]) & (np.abs(counts) < 9.2e18), seconds, np.nan)


def _view_values(column: pa.Array) -> list[Any]:
    """As `values`, but lists of floats are arrays."""
    column = stored(column)
    if pa.types.is_duration(column.type) or pa.types.is_time(column.type):
        return floats(column).tolist()
    if not pa.types.is_nested(column.type):
        return values(column)
    item = getattr(column.type, "value_type", pa.null())
    return _nested(column, floats if is_numeric(item) else _view_values)


def _nested(column: pa.Array, inner: Callable[[pa.Array], Any]) -> list[Any]:
    """Structs, maps and lists, from what `inner` makes of the columns within them."""
    if pa.types.is_struct(column.type):
        names = [field.name for field in column.type]
        rows = zip(column.is_valid().to_pylist(), *map(inner, column.flatten()), strict=True)
        return [dict(zip(names, row, strict=True)) if valid else None for valid, *row in rows]
    if pa.types.is_map(column.type):
        pairs = _nested(column.cast(pa.list_(pa.struct([column.type.key_field, column.type.item_field]))), inner)
        return [row and {str(key): value for key, value in map(dict.values, row)} for row in pairs]
    items, lengths = inner(column.flatten()), [n or 0 for n in column.value_lengths().to_pylist()]
    return [items[end - n : end] if n else None for end, n in zip(accumulate(lengths), lengths, strict=True)]
