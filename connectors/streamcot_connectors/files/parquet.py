"""Parquet files. An offset is a row's number, from 0."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from xxhash import xxh3_64_hexdigest

from streamcot.errors import UserError
from streamcot.events.batch import Batch
from streamcot.events.decoder import Decoder
from streamcot.settings.fields import Fields
from streamcot_connectors.files.content import Content
from streamcot_connectors.files.layout import Holds, Layout, holds_text
from streamcot_connectors.files.lines import places

SAMPLE_ROWS = 200
_REREAD_ROWS = 4096


class Parquet:
    line = 1

    def __init__(self, content: Content, fields: Fields) -> None:
        self.content = content
        self.offset = 0
        file = content.whole()
        size = file.seek(0, 2)
        self._identity = xxh3_64_hexdigest(content.read(0, 2**16) + content.read(max(size - 2**16, 0), 2**16))
        try:
            self._file = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise self._damaged(error) from None
        sizes = (self._file.metadata.row_group(group).num_rows for group in range(self._file.num_row_groups))
        self._starts = [0, *accumulate(sizes)]
        nothing = pa.RecordBatch.from_pylist([], self._file.schema_arrow)
        _, sample = next(self._slices(0, SAMPLE_ROWS), (0, nothing))
        self._layout = Layout(content.name, {name: _holds(sample[name]) for name in sample.column_names}, fields)
        self._decoder = Decoder(self._layout.fields)
        self._reading: Iterator[tuple[int, pa.RecordBatch]] | None = None
        self._again: Iterator[tuple[int, pa.RecordBatch]] = iter(())
        self._last: tuple[int, pa.RecordBatch] = 0, nothing

    def read(self, lane: int, count: int, timeout: float) -> Batch | None:
        self._reading = self._reading or self._slices(self.offset, count)
        for first, rows in self._reading:
            self.offset = first + len(rows)
            return self._decode(rows, places(lane, np.arange(first, self.offset)))
        return None

    def reread(self, lane: int, offsets: list[int]) -> Batch:
        """Labels tend to come in the order of their records, so a second reader that mostly goes forward is cheap."""
        found = []
        for offset in offsets:
            first, rows = self._last
            if offset < first or self._group(offset) != self._group(first) or not len(rows):
                self._again = self._slices(self._starts[self._group(offset)], _REREAD_ROWS)
                self._last = next(self._again)
            while offset >= self._last[0] + len(self._last[1]):
                self._last = next(self._again)
            found.append(self._last[1].take([offset - self._last[0]]))
        return self._decode(pa.concat_batches(found), places(lane, offsets))

    def fingerprint(self, offset: int) -> str:
        return self._identity

    def describe(self, offset: int) -> str:
        return f"{self.content.name}, row {offset + 1}"

    def _group(self, offset: int) -> int:
        return int(np.searchsorted(self._starts, offset, side="right")) - 1

    def _slices(self, offset: int, count: int) -> Iterator[tuple[int, pa.RecordBatch]]:
        """The rows from `offset` on, each run with the number of its first."""
        groups = range(self._group(offset), self._file.num_row_groups)
        first = self._starts[groups.start]
        try:
            for rows in self._file.iter_batches(count, groups, use_threads=False) if groups else ():
                if first + len(rows) > offset:
                    yield max(first, offset), rows.slice(max(offset - first, 0))
                first += len(rows)
        except (pa.ArrowException, OSError) as error:
            raise self._damaged(error) from None

    def _decode(self, rows: pa.RecordBatch, at: Any) -> Batch:
        layout = self._layout
        table = {name: _cells(rows[name]) for name in layout.plain}
        table |= {name: _values(rows[name]) for name in layout.roles}
        for field, names in layout.arrays.items():
            matrix = np.column_stack([_floats(rows[name]) for name in names])
            table[field] = [None if empty else row for row, empty in zip(matrix, np.isnan(matrix).all(1), strict=True)]
        if layout.numbered:
            table["id"] = (at["offset"] + 1).tolist()
        return self._decoder.decode_table(table, at, {})

    def _damaged(self, error: Exception) -> UserError:
        return UserError(f"{self.content.name} is not a whole Parquet file: {error}")


def _holds(column: pa.Array) -> Holds:
    if pa.types.is_nested(column.type):
        return "nested"
    if _is_numeric(column.type):
        return "numbers"
    strings = [value for value in _values(column) if isinstance(value, str)]
    return "text" if holds_text(strings) else "words"


def _cells(column: pa.Array) -> list[Any]:
    """Lists of numbers become numpy rows, with no Python object for any number."""
    if pa.types.is_struct(column.type):
        names = [field.name for field in column.type]
        rows = zip(column.is_valid().to_pylist(), *map(_cells, column.flatten()), strict=True)
        return [dict(zip(names, row, strict=True)) if valid else None for valid, *row in rows]
    if not pa.types.is_nested(column.type) or not _is_numeric(getattr(column.type, "value_type", pa.null())):
        return _values(column)
    numbers, lengths = _floats(column.flatten()), column.value_lengths().fill_null(0).to_pylist()
    ends = zip(accumulate(lengths), lengths, strict=True)
    return [numbers[end - length : end] if length else None for end, length in ends]


def _values(column: pa.Array) -> list[Any]:
    if pa.types.is_timestamp(column.type):  # Python's times stop at microseconds.
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
    elif pa.types.is_decimal(column.type):
        column = column.cast(pa.float64() if column.type.scale else pa.string())
    return column.to_pylist(maps_as_pydicts="lossy")


def _floats(column: pa.Array) -> np.ndarray:
    kind = column.type if column.type == pa.float32() else pa.float64()
    return column.cast(kind, safe=False).to_numpy(zero_copy_only=False)


def _is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
