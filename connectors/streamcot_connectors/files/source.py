"""A file or a pipe as a source of events."""

import codecs
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import numpy as np

from streamcot.errors import UserError
from streamcot.events.batch import PLACE, Array, Batch, Records, concatenate
from streamcot.events.decoder import batch_size
from streamcot.runtime.connector import Mark, Source, Start
from streamcot.settings.fields import Fields
from streamcot_connectors.files.content import Content
from streamcot_connectors.files.lines import JsonLines

BATCH_RECORDS = 4096
_NOTE = "file"  # A mark's note is this word, the next line's number and the fingerprint.
_NOT_READ = {
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "is UTF-16 text; save it as UTF-8",
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "is a workbook or a zip archive; save it as CSV UTF-8, or unpack it",
    (b"\x28\xb5\x2f\xfd", b"BZh9", b"\xfd7zXZ"): "is compressed, but not by gzip; unpack it into a pipe, and read -",
}


class Format(Protocol):
    content: Content
    offset: int
    line: int

    def read(self, lane: int, count: int, timeout: float) -> Batch | None: ...
    def reread(self, lane: int, offsets: list[int]) -> Batch: ...
    def fingerprint(self, offset: int) -> str: ...
    def describe(self, offset: int) -> str: ...


class FileSource(Source):
    """Each file that a state has been through is a lane. A file is known again by its content, not by its name."""

    missed = 0

    def __init__(self, path: str, fields: Fields, batch_records: int | None = None) -> None:
        self.path = path
        self._fields = fields
        self._count = batch_records or batch_size(fields, BATCH_RECORDS)
        self._file = open_format(path, fields)
        self._marks: list[Mark] = []
        self._lane = 0
        self._earlier: dict[int, Format | None] = {}

    def start(self, marks: Sequence[Mark]) -> Start:
        self._marks = list(marks)
        for lane, mark in reversed(list(enumerate(marks))):
            if _is_marked(self._file, mark):
                self._lane, self._file.offset, self._file.line = lane, mark.offset, int(mark.note.split()[1])
                return Start(resumed=True)
        self._lane = len(marks)
        return Start()

    def poll(self, timeout: float, labels_wanted: bool = True) -> Batch | None:
        return self._file.read(self._lane, self._count, timeout)

    def marks(self) -> list[Mark]:
        file = self._file
        name = self.path if self.path == "-" else str(Path(self.path).absolute())
        mark = Mark(name, file.offset, f"{_NOTE} {file.line} {file.fingerprint(file.offset)}")
        return [*self._marks[: self._lane], mark, *self._marks[self._lane + 1 :]]

    def reread(self, places: Array) -> Batch:
        parts = [
            file.reread(lane, places["offset"][places["lane"] == lane].tolist())
            for lane in sorted(set(places["lane"].tolist()))
            if (file := self._file if lane == self._lane else self._earlier_file(lane))
        ] or [Batch([], np.empty(0, PLACE), Records())]
        return Batch(
            [id_ for part in parts for id_ in part.ids],
            np.concatenate([part.places for part in parts]),
            concatenate([part.records for part in parts]),
        )

    def describe(self, place: tuple[int, int]) -> str:
        return self._file.describe(place[1])

    def lag(self) -> dict[str, int]:
        return {}

    def close(self) -> None:
        for file in (self._file, *self._earlier.values()):
            if file:
                file.content.close()

    def _earlier_file(self, lane: int) -> Format | None:
        if lane not in self._earlier:
            self._earlier[lane] = None
            mark = self._marks[lane]
            if mark.note.startswith(_NOTE) and Path(mark.name).is_file():
                with suppress(UserError):
                    file = open_format(mark.name, self._fields)
                    if _is_marked(file, mark):
                        self._earlier[lane] = file
                    else:
                        file.content.close()
        return self._earlier[lane]


def open_format(path: str, fields: Fields) -> Format:
    """Tell the format from the first bytes, and where those leave doubt, from the name."""
    content = Content(path)
    try:
        head = content.read(0, 4096, timeout=0)
        for starts, problem in _NOT_READ.items():
            if head.startswith(starts):
                raise UserError(f"{content.name} {problem}")
        if head.startswith(b"PAR1"):
            from streamcot_connectors.files.parquet import Parquet

            return Parquet(content, fields)
        suffix = Path(path.lower().removesuffix(".gz")).suffix
        first = head.removeprefix(codecs.BOM_UTF8).lstrip()[:1]
        if suffix in (".jsonl", ".ndjson", ".json") or first in b"{" or (first == b"[" and suffix != ".csv"):
            return JsonLines(content, fields)
        from streamcot_connectors.files.delimited import Delimited

        return Delimited(content, fields)
    except UserError:
        content.close()
        raise


def _is_marked(file: Format, mark: Mark) -> bool:
    words = mark.note.split()
    return mark.offset > 0 and words[:1] == [_NOTE] and words[2] == file.fingerprint(mark.offset)
