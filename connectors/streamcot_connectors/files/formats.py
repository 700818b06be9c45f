"""Opening a file in whichever format it has."""

import codecs
from functools import cached_property
from pathlib import Path
from typing import Protocol

from streamcot.errors import UserError
from streamcot.events.batch import Batch
from streamcot.settings.fields import Fields
from streamcot_connectors.files.content import Content
from streamcot_connectors.files.lines import JsonLines
from streamcot_connectors.files.parts import Part, parts_of

_CANDIDATES = 16
_NOT_READ = {
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "is UTF-16 text; save it as UTF-8",
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "is a workbook or a zip archive; save it as CSV UTF-8, or unpack it",
    (b"\x28\xb5\x2f\xfd", b"BZh9", b"\xfd7zXZ"): "is compressed, but not by gzip; unpack it into a pipe, and read -",
    (b"ORC\n", b"ORC\x08", b"Obj\x01", b"ARROW1"): "is ORC, Avro or Arrow; write it as Parquet",
}


class Format(Protocol):
    content: Content
    part: Part
    offset: int
    line: int

    def read(self, lane: int, count: int, timeout: float) -> Batch | None: ...
    def reread(self, lane: int, offsets: list[int]) -> Batch: ...
    def fingerprint(self, offset: int) -> str: ...
    def describe(self, offset: int) -> str: ...


class Input:
    """A file, or a folder whose parts are all read as one of them shows that they should be."""

    def __init__(self, path: str, fields: Fields) -> None:
        self.parts, self._fields = parts_of(path), fields

    def open(self, part: Part) -> Format:
        return _open(part, self._fields, self._pattern if part.within else None)

    @cached_property
    def _pattern(self) -> Format:
        """The largest of the first parts, since a few rows may not show what a column holds."""
        pattern = _open(max(self.parts[:_CANDIDATES], key=lambda part: Path(part.path).stat().st_size), self._fields)
        pattern.content.close()
        return pattern


def _open(part: Part, fields: Fields, like: Format | None = None) -> Format:
    """Tell the format from the first bytes, and where those leave doubt, from the name."""
    content = Content(part.path)
    try:
        head = content.read(0, 4096, timeout=0)
        for starts, problem in _NOT_READ.items():
            if head.startswith(starts):
                raise UserError(f"{content.name} {problem}")
        if head.startswith(b"PAR1"):
            from streamcot_connectors.files.parquet import Parquet

            return Parquet(content, fields, part, like)
        suffix = Path(part.path.lower().removesuffix(".gz")).suffix
        first = head.removeprefix(codecs.BOM_UTF8).lstrip()[:1]
        if suffix in (".jsonl", ".ndjson", ".json") or first in b"{" or (first == b"[" and suffix != ".csv"):
            return JsonLines(content, fields, part, like)
        from streamcot_connectors.files.delimited import Delimited

        return Delimited(content, fields, part, like)
    except UserError:
        content.close()
        raise
