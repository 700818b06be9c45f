"""Any tree of Structs as one file, and back.

streamcot snapshot 1\\n   the format's version
{...}\\n                  the tree as JSON, with a number in place of each array
.npy, .npy, ...          the arrays
32 bytes                 the SHA-256 of all of the above
"""

import hashlib
import json
import os
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar

import msgspec
import numpy as np

from streamcot.errors import UserError

FORMAT = 1
_MAGIC = b"streamcot snapshot "
_DIGEST_BYTES = 32

Tree = TypeVar("Tree")


class Damaged(Exception):
    """The file is not as it was written."""


class Packed(NamedTuple):
    """A copy that another thread can write. It shares the arrays, which are never changed in place."""

    tree: Any
    arrays: list[np.ndarray]


def pack(state: object) -> Packed:
    arrays: list[np.ndarray] = []
    numbers: dict[int, int] = {}  # An array that is held twice is stored, and restored, once.

    def plain(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise TypeError(f"a snapshot cannot hold {value!r}")
        if id(value) not in numbers:
            numbers[id(value)] = len(arrays)
            arrays.append(value)
        return numbers[id(value)]

    return Packed(msgspec.to_builtins(state, enc_hook=plain, str_keys=True), arrays)


def write(path: Path, packed: Packed) -> None:
    """Put the file on disk whole, or not at all."""
    draft = path.with_name("snapshot.draft")
    try:
        with draft.open("w+b") as file:
            # Python's own encoder keeps NaN and the infinities, which msgspec would turn into null.
            text = json.dumps([len(packed.arrays), packed.tree], separators=(",", ":"))
            file.write(b"%s%d\n%s\n" % (_MAGIC, FORMAT, text.encode()))
            for array in packed.arrays:
                np.lib.format.write_array(_Writer(file), array, allow_pickle=False)
            file.write(_digest(file, file.tell()))
        sync(draft)
        draft.replace(path)
        sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def read(path: Path, kind: type[Tree]) -> Tree:
    """Fields that the file lacks take their defaults, and those that `kind` lacks are passed over."""
    with path.open("rb") as file:
        if _digest(file, path.stat().st_size - _DIGEST_BYTES) != file.read():
            raise Damaged(f"{path} is torn or corrupt: its checksum does not match")
        file.seek(0)
        try:
            if file.readline() != b"%s%d\n" % (_MAGIC, FORMAT):
                raise ValueError(f"it is not in format {FORMAT}")
            count, tree = json.loads(file.readline())
            arrays = [np.lib.format.read_array(file, allow_pickle=False) for _ in range(count)]
            return msgspec.convert(tree, kind, dec_hook=lambda _, number: arrays[number], str_keys=True)
        except OSError:
            raise
        except Exception as error:  # The three parsers have many kinds between them.
            raise UserError(
                f"{path} cannot be opened by this version of streamcot ({error}); "
                "use the version that wrote it, or another state directory"
            ) from None


def sync(path: Path) -> None:
    """Make a file's contents, or a directory's names, outlast a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class _Writer:
    """Hides the descriptor from numpy, whose own writes report a full disk without its errno."""

    def __init__(self, file: BinaryIO) -> None:
        self.write = file.write


def _digest(file: BinaryIO, length: int) -> bytes:
    digest = hashlib.sha256()
    file.seek(0)
    while length > 0 and (block := file.read(min(length, 1 << 20))):
        digest.update(block)
        length -= len(block)
    return digest.digest()
