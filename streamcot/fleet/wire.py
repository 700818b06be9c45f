"""Any tree of Structs as bytes for a topic. Like a snapshot it is JSON and arrays, so reading it runs no code.

streamcot fleet 1\\n   the format's version
[...]\\n               each array's type and shape, and the tree with a number in place of each array
...                   the arrays' bytes
"""

import json
import math
from typing import TypeVar

import msgspec
import numpy as np

from streamcot.events.batch import PLACE, SERVED
from streamcot.state.snapshot import pack

FORMAT = 1
"""Goes up with any change to a digest or a model that another version would misread."""
_MAGIC = b"streamcot fleet "
_COMPOUND = {"place": PLACE, "served": SERVED}
_NAMES = {dtype: name for name, dtype in _COMPOUND.items()}

Tree = TypeVar("Tree")


class Unreadable(Exception):
    """The bytes are damaged, or from another program."""


class OtherFormat(Unreadable):
    """They are from another version."""


def dumps(value: object) -> bytes:
    tree, arrays = pack(value)
    layout = [(_NAMES.get(array.dtype, array.dtype.str), array.shape) for array in arrays]
    text = json.dumps([layout, tree], separators=(",", ":"))
    return b"".join([b"%s%d\n%s\n" % (_MAGIC, FORMAT, text.encode()), *(array.tobytes() for array in arrays)])


def loads(data: bytes, kind: type[Tree]) -> Tree:
    if not data.startswith(_MAGIC):
        raise Unreadable("streamcot did not write it")
    try:
        start = data.index(b"\n") + 1
        if (theirs := int(data[len(_MAGIC) : start])) != FORMAT:
            raise OtherFormat(f"it is in format {theirs}, and this version of streamcot reads format {FORMAT}")
        at = data.index(b"\n", start) + 1
        layout, tree = json.loads(data[start:at])
        arrays = []
        for dtype, shape in layout:
            # `frombuffer` refuses arrays of objects. The copy is aligned, and lets go of the message.
            arrays.append(np.frombuffer(data, _COMPOUND.get(dtype, dtype), math.prod(shape), at).reshape(shape).copy())
            at += arrays[-1].nbytes
        return msgspec.convert(tree, kind, dec_hook=lambda _, number: arrays[number], str_keys=True)
    except (ValueError, TypeError, LookupError, RecursionError) as error:
        raise Unreadable(f"it is damaged: {error}") from None
