"""A snapshot file: the codec's bytes, and then their SHA-256."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any, BinaryIO

from streamcot.errors import UserError
from streamcot.state import codec
from streamcot.state.codec import Packed, Tree, pack

__all__ = ["Damaged", "Packed", "Tree", "pack", "read", "settings", "sync", "write"]

_CHECKSUM_BYTES = 32


class Damaged(Exception):
    """The file is not as it was written."""


def write(path: Path, packed: Packed) -> None:
    """Put the file on disk whole, or not at all."""
    draft = path.with_name("snapshot.draft")
    try:
        with draft.open("wb") as file:
            checksum = hashlib.sha256()
            for piece in codec.encode("snapshot", packed):
                checksum.update(piece)
                file.write(piece)
            file.write(checksum.digest())
        sync(draft)
        draft.replace(path)
        sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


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


def sync(path: Path) -> None:
    """Make a file's contents, or a directory's names, outlast a power cut."""
    directory = path.is_dir()
    if directory and os.name == "nt":  # Windows cannot open one.
        return
    descriptor = os.open(path, os.O_RDONLY if directory else os.O_RDWR)  # Windows syncs only what is open for writing.
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _checksum(file: BinaryIO, length: int) -> bytes:
    checksum = hashlib.sha256()
    while length > 0 and (block := file.read(min(length, 1 << 20))):
        checksum.update(block)
        length -= len(block)
    return checksum.digest()
