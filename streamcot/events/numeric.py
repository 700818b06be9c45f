"""A quicker parser for the contract's shape when every view is an array of numbers.

msgspec takes as long to step over an array as simdjson takes to read it, so here simdjson reads whole messages.
"""

from collections.abc import Collection, Sequence
from typing import Any

import msgspec
import numpy as np
import simdjson

from streamcot.events.batch import Array
from streamcot.events.envelopes import MARKERS
from streamcot.events.messages import MAX_MESSAGE_BYTES, Table
from streamcot.settings.fields import MAX_VIEWS

_FEWEST_MESSAGES = 32
_FEWEST_NUMBERS = 20  # With fewer in a message, the Python below costs more than it saves.
_NESTED = (simdjson.Array, simdjson.Object)


class _Example(msgspec.Struct):
    views: dict[str, list[float]] = {}


def parse_numeric(messages: Sequence[Any], fields: Collection[str]) -> tuple[Table, dict[str, Array]] | None:
    """The fields, and a matrix for each view; or None unless all records have the same views, of the same widths.

    The cells under "views" are row numbers in the matrices.
    """
    if len(messages) < _FEWEST_MESSAGES or not all(messages) or max(map(len, messages)) > MAX_MESSAGE_BYTES:
        return None
    try:
        example = msgspec.json.decode(max(messages[:_FEWEST_MESSAGES], key=len), type=_Example)
        widths = {name: len(numbers) for name, numbers in example.views.items()}
        if "id" in fields and sum(widths.values()) >= _FEWEST_NUMBERS and len(widths) <= MAX_VIEWS:
            return _parse(messages, fields, widths)
    except (ValueError, TypeError, LookupError, AttributeError, RuntimeError):
        pass
    return None


def _parse(
    messages: Sequence[bytes], fields: Collection[str], widths: dict[str, int]
) -> tuple[Table, dict[str, Array]]:
    table: Table = {name: [None] * len(messages) for name in fields}
    ids, rows, count = table["id"], table["views"], 0
    buffers = [(name.encode(), 8 * width, bytearray()) for name, width in widths.items()]
    parse: Any = simdjson.Parser().parse
    for row, message in enumerate(messages):
        document = parse(message)
        ids[row] = document[b"id"]
        if len(document) == 2 and b"views" in document or _other_fields(document, table, row):
            views = document[b"views"]
            if len(views) != len(buffers):
                raise ValueError("other views")
            rows[row] = count
            count += 1
            for name, size, buffer in buffers:
                buffer += views[name].as_buffer(of_type="d")
                if len(buffer) != count * size:
                    raise ValueError("another width")
        document = views = None  # The parser is not free for the next message while they live.
    if type(ids[-1]) in _NESTED:
        raise ValueError("an id in parts")
    return table, {
        name: np.frombuffer(buffer).reshape(count, width)
        for (name, width), (_, _, buffer) in zip(widths.items(), buffers, strict=True)
    }


def _other_fields(document: Any, table: Table, row: int) -> bool:
    """Copy the label and the like, and say whether there are views."""
    names = list(document)
    if len(set(names)) < len(names) or any(marker in names for marker in MARKERS):
        raise ValueError("a field twice, or an envelope")
    for name in names:
        if name in table and name != "views":
            table[name][row] = value = document[name]
            if type(value) in _NESTED:
                raise ValueError("a nested field")
    return "views" in names
