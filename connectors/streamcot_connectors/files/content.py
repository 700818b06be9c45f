"""The bytes of a file, a gzip file or a pipe, to be read from any offset."""

import gzip
import io
import os
import select
import sys
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from streamcot.errors import UserError

_GZIP = b"\x1f\x8b"
_BLOCK = 2**20


class Content:
    """What cannot be read twice is copied to a temporary file as it comes, since late labels need their records."""

    def __init__(self, path: str) -> None:
        self.name = "stdin" if path == "-" else path
        try:
            self._given: Any = open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-")  # noqa: SIM115
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from None
        packed = self._given.peek(2).startswith(_GZIP)
        self._stream = gzip.GzipFile(fileobj=self._given) if packed else self._given
        self._spooled = packed or path == "-" or not Path(path).is_file()
        self._is_live = not packed and not self._given.seekable()
        self.file: Any = tempfile.TemporaryFile() if self._spooled else self._given  # noqa: SIM115
        self._size = 0
        self._damage: str | None = None
        self.complete = not self._spooled  # whether all there is to come can be read now
        if self._is_live:
            self._spool()

    def read(self, offset: int, size: int, timeout: float | None = None) -> bytes:
        """Fewer bytes than `size` come back at the end, or if a pipe has no more yet and `timeout` is given."""
        while not self.complete and self._size < offset + size:
            if self._is_live and timeout is not None and os.name == "posix":  # Windows cannot wait on a pipe.
                if not select.select([self._given], [], [], timeout)[0]:
                    break
                timeout = 0
            self._spool()
        self.file.seek(offset)
        return self.file.read(size)

    def whole(self) -> Any:
        """All of it, as a file."""
        while not self.complete:
            self._spool()
        return self.file

    def ends_at(self, offset: int) -> bool:
        if not self.complete or self.file.seek(0, io.SEEK_END) > offset:
            return False
        if self._damage:
            raise UserError(f"{self.name} is cut short or damaged after {offset:,} bytes of content: {self._damage}")
        return True

    def close(self) -> None:
        with suppress(OSError):  # A copy that met a full disk tries again to write, and has been reported.
            self.file.close()
        self._given.close()

    def _spool(self) -> None:
        """Copy what a pipe has now, or else a block. gzip gives small pieces, and those before any damage count."""
        data = bytearray()
        while not self.complete and len(data) < (1 if self._is_live else _BLOCK):
            try:
                data += (piece := self._stream.read1(_BLOCK))
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                piece, self._damage = b"", str(error)
            self.complete = not piece
        try:
            self.file.seek(self._size)
            self._size += self.file.write(data)
            self.file.flush()
        except OSError as error:
            where = tempfile.gettempdir()
            raise UserError(f"cannot copy {self.name} to {where}: {error.strerror}; set TMPDIR elsewhere") from None
