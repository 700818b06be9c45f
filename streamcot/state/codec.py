"""Any tree of Structs as bytes, and back: for snapshots and the fleet's topics. Reading it runs no code.

streamcot snapshot 2\\n   what it is (`snapshot` or `fleet`), and the format
[[...],{...}]\\n          JSON: each array's type, shape and order, then the tree with a number in place of each array
...                      the arrays' bytes
"""

import io
import json
import math
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple, TypeVar

import msgspec
import numpy as np

from streamcot.state import migrations

FORMAT = 2
"""Goes up with each release that changes what is stored. Every older format is migrated as it is read."""

Tree = TypeVar("Tree")


class Unreadable(Exception):
    """The bytes are damaged, or from another program."""


class OtherFormat(Unreadable):
    """They are from a version that this one cannot read."""


class Packed(NamedTuple):
    """A copy that another thread can write. It shares the arrays, which are never changed in place."""

    tree: Any
    arrays: list[np.ndarray]


def pack(value: object) -> Packed:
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

    return Packed(msgspec.to_builtins(value, enc_hook=plain, str_keys=True), arrays)


def encode(name: str, packed: Packed) -> Iterator[bytes | memoryview]:
    """The bytes, in pieces that share the arrays' memory."""
    layout: list[Any] = [
        (array.dtype.descr if array.dtype.names else array.dtype.str, array.shape, "F" if array.flags.fnc else "C")
        for array in packed.arrays
    ]
    # Python's own encoder keeps NaN and the infinities, which msgspec would turn into null.
    text = json.dumps([layout, packed.tree], separators=(",", ":"))
    yield f"streamcot {name} {FORMAT}\n{text}\n".encode()
    for array, (_, _, order) in zip(packed.arrays, layout, strict=True):
        yield array.ravel(order).view(np.uint8).data


def decode(name: str, file: BinaryIO, kind: type[Tree]) -> Tree:
    """Fields that the bytes lack take their defaults. Those that `kind` lacks are refused: they would be lost."""
    end = file.seek(0, io.SEEK_END)
    file.seek(0)
    if file.read(len(magic := f"streamcot {name} ".encode())) != magic:
        raise Unreadable("streamcot did not write it")
    try:
        if not 1 <= (version := int(file.readline())) <= FORMAT:
            raise OtherFormat(f"it is in format {version}, and this version of streamcot reads formats 1 to {FORMAT}")
        layout, tree = json.loads(file.readline())
        if version == 1 and name == "snapshot":  # It gave the number of arrays, and then each as a .npy file.
            arrays = [np.lib.format.read_array(file, allow_pickle=False) for _ in range(layout)]
        else:
            arrays = [_read_array(file, end, *entry) for entry in layout]
        if version == 1:
            arrays = migrations.from_format_1(name, tree, arrays)
        value = msgspec.convert(tree, kind, dec_hook=lambda _, number: arrays[number], str_keys=True)
    except (OSError, MemoryError, OtherFormat):
        raise
    except Exception as error:  # The parsers have many kinds between them.
        raise Unreadable(f"it is damaged: {type(error).__name__}: {error}") from error
    if path := _dropped(tree, msgspec.to_builtins(value, enc_hook=lambda _: None, str_keys=True)):
        raise OtherFormat(f"it has the field ${path}, which this version of streamcot does not know")
    return value


def _dropped(stored: Any, kept: Any) -> str | None:
    """The path of the first part of a tree that its Structs did not take. msgspec passes over what it does not know."""
    if isinstance(stored, dict) and isinstance(kept, dict):
        for key, part in stored.items():
            if (path := _dropped(part, kept[str(key)]) if str(key) in kept else "") is not None:
                return f".{key}{path}"
    elif isinstance(stored, list) and isinstance(kept, list | tuple) and stored != kept:
        for number, part in enumerate(stored):
            if (path := _dropped(part, kept[number]) if number < len(kept) else "") is not None:
                return f"[{number}]{path}"
    return None


def _read_array(file: BinaryIO, end: int, descr: Any, shape: list[int], order: Any = "C") -> np.ndarray:
    dtype = np.lib.format.descr_to_dtype(migrations.FORMAT_1_DTYPES.get(str(descr), descr))
    if (size := math.prod(map(int, shape)) * dtype.itemsize) > end - file.tell():
        raise ValueError("an array is cut short")
    data = np.empty(size, np.uint8)
    file.readinto(data)  # type: ignore[attr-defined]
    return data.view(dtype).reshape(shape, order=order)  # `view` refuses to make objects.
