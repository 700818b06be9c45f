"""Arrow's columns as cells. Numbers stay in arrays, with no Python object for any of them."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.csv

from streamcot.events.batch import Array
from streamcot.events.values import Cells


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


def cells(column: pa.Array) -> Cells:
    """A column of a view."""
    return floats(column) if is_numeric(column.type) else _nested(column)


def values(column: pa.Array) -> list[Any]:
    """A column of ids, labels, times or codes, whose every digit counts."""
    if pa.types.is_timestamp(column.type):  # Python's times stop at microseconds.
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
    elif pa.types.is_decimal(column.type):
        column = column.cast(pa.float64() if column.type.scale else pa.string())
    return column.to_pylist(maps_as_pydicts="lossy")


def floats(column: pa.Array) -> Array:
    if column.type not in (pa.float32(), pa.float64()):
        column = column.cast(pa.float64(), safe=False)
    return column.to_numpy(zero_copy_only=False)


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _nested(column: pa.Array) -> list[Any]:
    if pa.types.is_struct(column.type):
        names = [field.name for field in column.type]
        rows = zip(column.is_valid().to_pylist(), *map(_nested, column.flatten()), strict=True)
        return [dict(zip(names, row, strict=True)) if valid else None for valid, *row in rows]
    if not pa.types.is_nested(column.type) or not is_numeric(getattr(column.type, "value_type", pa.null())):
        return values(column)
    numbers, lengths = floats(column.flatten()), column.value_lengths().fill_null(0).to_pylist()
    ends = zip(accumulate(lengths), lengths, strict=True)
    return [numbers[end - length : end] if length else None for end, length in ends]
