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
from streamcot.events.messages import Table
from streamcot.settings.fields import Fields
from streamcot_connectors.files import arrow
from streamcot_connectors.files.content import Content
from streamcot_connectors.files.layout import Holds, Layout, holds_strings, is_category
from streamcot_connectors.files.lines import places
from streamcot_connectors.files.parts import Part

SAMPLE_ROWS = 200
BATCH_BYTES = 2**24
_REREAD_ROWS = 4096


class Parquet:
    line = 1

    def __init__(self, content: Content, fields: Fields, part: Part, like: object = None) -> None:
        """`like` is another part of the same folder."""
        self.content, self.part = content, part
        self.offset = 0
        file = content.whole()
        size = file.seek(0, 2)
        self._identity = xxh3_64_hexdigest(content.read(0, 2**16) + content.read(max(size - 2**16, 0), 2**16))
        try:
            self._file = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise self._damaged(error) from None
        groups = [self._file.metadata.row_group(group) for group in range(self._file.num_row_groups)]
        self._starts = [0, *accumulate(group.num_rows for group in groups)]
        self._schema = self._file.schema_arrow
        nothing = pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in self._schema], schema=self._schema)
        # Stored rows may be much smaller than they are in memory, so the first few are measured too.
        self._row_bytes = max([1, *(group.total_byte_size // max(group.num_rows, 1) for group in groups)])
        _, sample = next(self._slices(0, 8), (0, nothing))
        self._row_bytes = max(self._row_bytes, sample.nbytes // max(len(sample), 1))
        if isinstance(like, Parquet) and like._schema.equals(self._schema):
            self._layout: Layout = like._layout
            self._decoder: Decoder = like._decoder
        else:
            _, sample = next(self._slices(0, SAMPLE_ROWS), (0, nothing))
            holds = {name: _holds(sample[name]) for name in sample.column_names}
            self._layout = Layout(content.name, holds, fields, part, lambda name: arrow.values(sample[name]))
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
        first, count = self._starts[groups.start], max(1, min(count, BATCH_BYTES // self._row_bytes))
        try:
            for rows in self._file.iter_batches(count, groups, use_threads=False) if groups else ():
                if first + len(rows) > offset:
                    yield max(first, offset), rows.slice(max(offset - first, 0))
                first += len(rows)
        except (pa.ArrowException, OSError) as error:
            raise self._damaged(error) from None

    def _decode(self, rows: pa.RecordBatch, at: Any) -> Batch:
        layout = self._layout
        exact = {*layout.roles, *(name for name in layout.plain if is_category(name, layout.fields.categories))}
        table: Table = {name: arrow.cells(rows[name]) for name in layout.plain if name not in exact}
        table |= {name: arrow.values(rows[name]) for name in exact}
        for field, names in layout.arrays.items():
            table[field] = np.column_stack([arrow.floats(rows[name]) for name in names])
        if layout.numbered:
            table["id"] = self.part.ids((at["offset"] + 1).tolist())
        return self._decoder.decode_table(self.part.columns(len(at)) | table, at, {})

    def _damaged(self, error: Exception) -> UserError:
        return UserError(f"{self.content.name} is not a whole Parquet file: {error}")


def _holds(column: pa.Array) -> Holds:
    column = arrow.stored(column)
    if pa.types.is_nested(column.type):
        return "nested"
    if arrow.is_numeric(column.type):
        return "numbers"
    if column.type not in (pa.string(), pa.large_string(), pa.string_view()):
        return "words"
    return holds_strings([value for value in column.to_pylist() if value])
