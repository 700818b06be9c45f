"""A snapshot file: the codec's bytes, and then their SHA-256."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from streamcot.errors import UserError
from streamcot.state import codec
from streamcot.state.codec import Packed, Tree, pack
from streamcot.state.files import write_whole

__all__ = ["Damaged", "Packed", "Tree", "pack", "read", "settings", "write"]

_CHECKSUM_BYTES = 32


class Damaged(Exception):
    """The file is not as it was written."""


def write(path: Path, packed: Packed) -> None:
    write_whole(path, _with_checksum(codec.encode("snapshot", packed)), path.with_name("snapshot.draft"))


def read(path: Path, kind: type[Tree]) -> Tree:
    with path.open("rb") as file:
        if _checksum(file, path.stat().st_size - _CHECKSUM_BYTES) != file.read():
            raise Damaged(f"{path} is torn or corrupt: its checksum does not match")
        try:
            return codec.decode("snapshot", file, kind)
        except codec.Unreadable as error:
            raise UserError(
                f"{path} cannot be opened ({error}); use the version that wrote it, or another state directory"
            ) from error


def settings(path: Path) -> dict[str, Any] | None:
    """The settings that it was saved under, without its arrays being read or checked. None if it is unreadable."""
    try:
        with path.open("rb") as file:
            file.readline()
            found = json.loads(file.readline())[1]["settings"]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def _with_checksum(pieces: Iterator[bytes | memoryview]) -> Iterator[bytes | memoryview]:
    checksum = hashlib.sha256()
    for piece in pieces:
        checksum.update(piece)
        yield piece
    yield checksum.digest()


def _checksum(file: BinaryIO, length: int) -> bytes:
    checksum = hashlib.sha256()
    while length > 0 and (block := file.read(min(length, 1 << 20))):
        checksum.update(block)
        length -= len(block)
    return checksum.digest()
