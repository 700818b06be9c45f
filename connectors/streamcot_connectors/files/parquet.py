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
from streamcot_connectors.files.layout import Holds, Layout, holds_text, is_category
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
        exact = {*layout.roles, *(name for name in layout.plain if is_category(name, layout.fields.categories))}
        table: Table = {name: arrow.cells(rows[name]) for name in layout.plain if name not in exact}
        table |= {name: arrow.values(rows[name]) for name in exact}
        for field, names in layout.arrays.items():
            table[field] = np.column_stack([arrow.floats(rows[name]) for name in names])
        if layout.numbered:
            table["id"] = (at["offset"] + 1).tolist()
        return self._decoder.decode_table(table, at, {})

    def _damaged(self, error: Exception) -> UserError:
        return UserError(f"{self.content.name} is not a whole Parquet file: {error}")


def _holds(column: pa.Array) -> Holds:
    if pa.types.is_nested(column.type):
        return "nested"
    if arrow.is_numeric(column.type):
        return "numbers"
    strings = [value for value in arrow.values(column) if isinstance(value, str)]
    return "text" if holds_text(strings) else "words"
