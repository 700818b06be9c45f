"""CSV files, as programs and spreadsheets write them."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamcot.errors import UserError
from streamcot.events.batch import Array, Batch
from streamcot.events.decoder import Decoder
from streamcot.events.messages import MAX_MESSAGE_BYTES, Failures, Table
from streamcot.events.values import Unusable, plain_number, shown
from streamcot.settings.fields import Fields
from streamcot_connectors.files.cells import Columns
from streamcot_connectors.files.content import Content
from streamcot_connectors.files.layout import Layout
from streamcot_connectors.files.lines import Lines, places
from streamcot_connectors.files.parts import Part

SAMPLE_LINES = 200
ARROW_BYTES = 2**17  # Less text is read sooner than Arrow is imported.
_TOTALS = ("Total", "TOTAL", "Totals", "Grand Total", "Subtotal")
_SPREADSHEET_DAYS = (35_000, 55_000)  # 1995 to 2050, as spreadsheets count them.
_DELIMITERS = ",;\t|"

log = logging.getLogger(__name__)

Row = list[str] | Unusable


class Delimited(Lines):
    def __init__(self, content: Content, fields: Fields, part: Part, like: object = None) -> None:
        """`like` is another part of the same folder."""
        super().__init__(content, part)
        csv.field_size_limit(MAX_MESSAGE_BYTES)
        lines, offsets = self._sample()
        splits = {mark: list(_split(lines, mark, self._is_end(offsets[-1]))) for mark in _DELIMITERS}
        self._delimiter = max(splits, key=lambda mark: _usual_width(splits[mark])[::-1])
        rows = [(end, row) for _, end, row in splits[self._delimiter]]
        width = _usual_width(splits[self._delimiter])[0]
        end, self._header = self._find_header(rows, width)
        below = {after: cells for after, row in rows if after > end and isinstance(cells := self._fitted(row), list)}
        sample = list(below.values())
        rest = Columns(self._header, sample[1:], self._delimiter, ())
        if end + 1 in below and rest.are_units(self._header, sample[0]):
            end, sample = end + 1, sample[1:]
            log.warning("%s:%d: this row is taken for the columns' units, and passed over", content.name, end)
        self._advance(offsets[: end + 1])
        if isinstance(like, Delimited) and (like._header, like._delimiter) == (self._header, self._delimiter):
            self._columns: Columns = like._columns
            self._layout: Layout = like._layout
            self._decoder: Decoder = like._decoder
            return
        self._columns = Columns(self._header, sample, self._delimiter, fields.categories)
        cells_of = {name: [row[n].strip() for row in sample] for n, name in enumerate(self._header)}
        self._layout = Layout(content.name, self._columns.holds, fields, part, cells_of.__getitem__)
        self._decoder = Decoder(self._layout.fields)
        self._check_times(sample)

    def read(self, lane: int, count: int, timeout: float) -> Batch | None:
        lines, offsets = self._lines(self.offset, count, timeout)
        if offsets[-1] - offsets[0] >= ARROW_BYTES and (columns := self._regular(lines)):
            numbers = list(range(self.line, self.line + len(lines)))
            self._advance(offsets)
            return self._decode(columns, places(lane, offsets[:-1]), numbers, {})
        rows, offsets = self._rows(lines, offsets, timeout)
        if not rows and self.content.ends_at(self.offset):
            return None
        fitted = {start: cells for start, _, row in rows if (cells := self._fitted(row)) is not None}
        at, numbers = places(lane, offsets[list(fitted)]), [self.line + n for n in fitted]
        batch = self._decode_rows(list(fitted.values()), at, numbers)
        self._advance(offsets[: rows[-1][1] + 1 if rows else 1])
        return batch

    def reread(self, lane: int, offsets: list[int]) -> Batch:
        firsts = {offset: self._rows(*self._lines(offset, 1, timeout=0))[0][:1] for offset in offsets}
        found = {offset: self._fitted(row) for offset, first in firsts.items() for _, _, row in first}
        rows = {offset: row for offset, row in found.items() if row is not None}
        return self._decode_rows(list(rows.values()), places(lane, list(rows)), [0] * len(rows))

    def _sample(self) -> tuple[list[bytes], Array]:
        """The first lines: the same ones from a pipe as from a file, however slowly they come."""
        lines: list[bytes] = []
        ends = [self.offset]
        while len(lines) < SAMPLE_LINES and not self._no_more(ends):
            more, offsets = self._lines(ends[-1], SAMPLE_LINES - len(lines), timeout=1)
            lines, ends = lines + more, ends + offsets[1:].tolist()
        return lines, np.array(ends)

    def _regular(self, lines: list[bytes]) -> list[Any] | None:
        """The columns, read several times as fast, if each line is a row that needs no mending."""
        from streamcot_connectors.files.arrow import read_csv

        data, layout = b"".join(lines), self._layout
        if len(data) > MAX_MESSAGE_BYTES or (b'"' in data and not _is_well_quoted(data, self._delimiter)):
            return None
        viewed = {*layout.plain, *(name for names in layout.arrays.values() for name in names)} - set(layout.roles)
        numeric = [name in viewed and self._columns.holds[name] == "numbers" for name in self._header]
        columns = read_csv(data, numeric, self._delimiter, self._columns.decimal_comma)
        if columns is None or len(columns[0]) != len(lines):
            return None
        if numeric[0]:
            return None if np.isnan(columns[0]).any() else columns
        odd = {"", self._header[0], *_TOTALS}
        return columns if odd.isdisjoint(cell.strip("\ufeff ") for cell in columns[0]) else None

    def _rows(self, lines: list[bytes], offsets: Array, timeout: float = 0) -> tuple[list[tuple[int, int, Row]], Array]:
        """The whole rows in these lines, and the offsets of the lines. The first row may need more of them."""
        ends = offsets.tolist()
        while not (rows := list(_split(lines, self._delimiter, self._no_more(ends)))) and lines:
            more, offsets = self._lines(ends[-1], len(lines), timeout)
            if not more and not self._no_more(ends):
                break
            lines, ends = lines + more, ends + offsets[1:].tolist()
        return rows, np.array(ends)

    def _no_more(self, ends: list[int]) -> bool:
        return self._is_end(ends[-1]) or ends[-1] - ends[0] > MAX_MESSAGE_BYTES

    def _find_header(self, rows: list[tuple[int, Row]], width: int) -> tuple[int, list[str]]:
        """The first row that is mostly filled. Titles and notes may come above it."""
        name = self.content.name
        for end, row in rows:
            if isinstance(row, Unusable):
                raise UserError(f"{name}:{end}: {row}")
            header = [cell.strip() for cell in row]
            named = [cell for cell in header if cell]
            if len(named) < 2 or len(named) <= width / 2 or header[0].startswith("# "):
                continue
            if sum(plain_number(cell) is not None for cell in named) > len(named) / 2:
                raise UserError(f"{name}:{end}: this row holds numbers; add a first row that names the columns")
            if twice := [cell for cell, count in Counter(named).items() if count > 1]:
                raise UserError(f"{name}:{end}: two columns are named {shown(twice[0])}; rename one")
            return end, header[: header.index(named[-1]) + 1]
        raise UserError(f"{name} is not JSON Lines, Parquet, or CSV with a header that names two columns or more")

    def _check_times(self, sample: list[list[str]]) -> None:
        if (name := self._layout.fields.time) in self._header:
            times = [plain_number(row[self._header.index(name)].replace(",", ".")) or 0 for row in sample]
            if times and _SPREADSHEET_DAYS[0] < min(times) and max(times) < _SPREADSHEET_DAYS[1]:
                raise UserError(
                    f"{self.content.name}: times such as {times[0]} may be seconds or a spreadsheet's day numbers; "
                    "write them in ISO 8601 (2024-01-31T09:00:00Z), or set `time` to null"
                )

    def _fitted(self, row: Row) -> Row | None:
        """The row with one cell for each column, or None if it is blank or repeats the header."""
        width = len(self._header)
        if isinstance(row, Unusable):
            return row
        first = row[0].strip("\ufeff ")
        if first in _TOTALS and not all(row[1:]):
            return Unusable("this row holds a spreadsheet's totals, not a record; delete it")
        if len(row) == width and first and first != self._header[0]:
            return row
        cells = [cell.strip().removeprefix("\ufeff") for cell in row]
        if not any(cells) or cells[:width] == self._header:
            return None
        if len(row) < width or any(cells[width:]):
            hint = f"; put quotes around a cell that holds {shown(self._delimiter)}" if len(row) > width else ""
            return Unusable(f"the row has {len(row)} cells and the header has {width}{hint}")
        return row[:width]

    def _decode_rows(self, rows: list[Row], at: Array, lines: list[int]) -> Batch:
        failures: Failures = {n: ("syntax", str(row)) for n, row in enumerate(rows) if isinstance(row, Unusable)}
        filled = [[""] * len(self._header) if isinstance(row, Unusable) else row for row in rows]
        return self._decode(list(zip(*filled, strict=True)) or [()] * len(self._header), at, lines, failures)

    def _decode(self, columns: list[Any], at: Array, lines: list[int], failures: Failures) -> Batch:
        """Each column is strings, or floats if they have been read already."""
        layout, named = self._layout, dict(zip(self._header, columns, strict=True))
        table: Table = {name: self._columns.values(name, named[name], failures) for name in layout.plain}
        table |= {name: self._columns.role(name, named[name], layout.fields) for name in layout.roles}
        for field, names in layout.arrays.items():
            table[field] = self._columns.arrays(names, [named[name] for name in names], failures)
        if layout.numbered:
            table["id"] = self.part.ids(lines)
        return self._decoder.decode_table(self.part.columns(len(at)) | table, at, failures)


def _is_well_quoted(data: bytes, delimiter: str) -> bool:
    """Whether each quote is around a whole cell of one line, or doubled within one. Arrow forgives the others."""
    edge = re.escape(delimiter).encode() + rb"\r\n"
    return b'"' not in re.sub(rb'"(?<![^%b]")[^"\n]*+(?:""[^"\n]*+)*+"(?![^%b])' % (edge, edge), b"", data)


def _split(lines: Sequence[bytes], delimiter: str, at_end: bool) -> Iterator[tuple[int, int, Row]]:
    """Each whole row with the lines that it starts at and ends before. A bad row costs only its first line."""
    start = 0
    while start < len(lines):
        end = start + 1
        row: Row
        try:
            text = "" if len(lines[start]) > MAX_MESSAGE_BYTES else lines[start].decode()
            if not text:
                row = Unusable(f"the line is longer than {MAX_MESSAGE_BYTES >> 20} MiB")
            elif '"' in text:
                rest = (lines[n].decode() for n in range(start, len(lines)))
                reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
                row, end = next(reader), start + reader.line_num
            else:
                row = text.rstrip("\r\n").split(delimiter)
        except UnicodeDecodeError:
            row = Unusable('the text is not UTF-8; save the file as "CSV UTF-8"')
        except csv.Error as error:
            if "end of data" in str(error) and not at_end:
                return
            row = Unusable('a quote is not closed at the end of its cell; write a quote within a cell as ""')
        yield start, end, row
        start = end


def _usual_width(rows: list[tuple[int, int, Row]]) -> tuple[int, bool, int]:
    """The commonest number of cells above one, whether the first row of several cells has it, and how many do."""
    split = [row for _, _, row in rows if isinstance(row, list) and len(row) > 1]
    [(width, count)] = Counter(map(len, split)).most_common(1) or [(0, 0)]
    return width, bool(split) and len(split[0]) == width, count
