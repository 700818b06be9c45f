"""Files of lines, and the simplest of them: JSON Lines."""

import codecs
import io
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from xxhash import xxh3_64_hexdigest

from streamcot.errors import UserError
from streamcot.events.batch import PLACE, Array, Batch
from streamcot.events.decoder import Decoder
from streamcot.events.messages import MAX_MESSAGE_BYTES
from streamcot.settings.fields import Fields
from streamcot_connectors.files.content import Content
from streamcot_connectors.files.parts import Part

BATCH_BYTES = 2**22
_FINGERPRINT_BYTES = 4096


class Lines:
    """An offset is that of a line's first byte."""

    def __init__(self, content: Content, part: Part) -> None:
        self.content, self.part = content, part
        head = content.read(0, 2**16, timeout=0)
        self._only_returns = b"\r" in head.rstrip() and b"\n" not in head  # As old Macs end their lines.
        self._line_bytes = 256  # a running guess
        self.offset = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0  # of the next line
        self.line = 1  # the next line's number
        self._numbers: tuple[int, Array] = (1, np.zeros(1, np.int64))

    def fingerprint(self, offset: int) -> str:
        """Knows the content up to `offset` again, wherever it has moved and whatever has been added."""
        size = min(offset, _FINGERPRINT_BYTES)
        return xxh3_64_hexdigest(self.content.read(0, size) + self.content.read(offset - size, size))

    def describe(self, offset: int) -> str:
        first, offsets = self._numbers
        return f"{self.content.name}:{first + offsets.searchsorted(offset)}"

    def _lines(self, offset: int, count: int, timeout: float) -> tuple[list[bytes], Array]:
        """Up to `count` whole lines, and their offsets followed by the one after them."""
        size = min(self._line_bytes * count, BATCH_BYTES)
        while True:
            data = self._read(offset, size, timeout)
            lines = io.BytesIO(data).readlines()
            if lines and not data.endswith(b"\n") and not self._is_end(offset + len(data)):
                lines.pop()
            if lines or len(data) < size:
                break
            if size > MAX_MESSAGE_BYTES:
                return [data], np.array([offset, self._end_of_line(offset + size)])
            size = min(size * 4, MAX_MESSAGE_BYTES + 1)
        self._line_bytes = len(data) * 9 // (8 * len(lines)) + 1 if lines else self._line_bytes
        del lines[count:]
        return lines, np.fromiter(accumulate(map(len, lines), initial=offset), np.int64, len(lines) + 1)

    def _advance(self, offsets: Array) -> None:
        """Go past the lines at `offsets[:-1]`."""
        self._numbers = self.line, offsets
        if len(offsets) > 1:
            self.offset = int(offsets[-1])
            self.line += len(offsets) - 1 - (self._read(self.offset - 1, 1) != b"\n")

    def _is_end(self, offset: int) -> bool:
        return self.content.complete and not self.content.read(offset, 1)

    def _read(self, offset: int, size: int, timeout: float | None = None) -> bytes:
        data = self.content.read(offset, size, timeout)
        return data.replace(b"\r", b"\n") if self._only_returns else data

    def _end_of_line(self, offset: int) -> int:
        while (data := self._read(offset, BATCH_BYTES)) and b"\n" not in data:
            offset += len(data)
        return offset + data.find(b"\n") + 1


class JsonLines(Lines):
    def __init__(self, content: Content, fields: Fields, part: Part, like: object = None) -> None:
        """`like` is another part of the same folder."""
        super().__init__(content, part)
        self._decoder: Decoder = like._decoder if isinstance(like, JsonLines) else Decoder(fields)
        head = content.read(self.offset, 4096, timeout=0).lstrip()
        if head.startswith(b"[") or head.partition(b"\n")[0].strip() == b"{":
            spread = "'.[]'" if head.startswith(b"[") else "."
            raise UserError(
                f"{content.name} is a JSON document, not one object on each line; convert it with: jq -c {spread}"
            )

    def read(self, lane: int, count: int, timeout: float) -> Batch | None:
        lines, offsets = self._lines(self.offset, count, timeout)
        if not lines and self.content.ends_at(self.offset):
            return None
        self._advance(offsets)
        starts = offsets[:-1]
        if any(map(bytes.isspace, lines)):
            filled = [row for row, line in enumerate(lines) if not line.isspace()]
            lines, starts = [lines[row] for row in filled], starts[filled]
        return self._decoder.decode(lines, places(lane, starts), more=self.part.columns(len(lines)))

    def reread(self, lane: int, offsets: list[int]) -> Batch:
        lines = [b"".join(self._lines(offset, 1, timeout=0)[0]) for offset in offsets]
        return self._decoder.decode(lines, places(lane, offsets), more=self.part.columns(len(lines)))


def places(lane: int, offsets: Sequence[int] | Array) -> Array:
    found = np.empty(len(offsets), PLACE)
    found["lane"], found["offset"] = lane, offsets
    return found
