"""A quicker parser for the contract's shape when every view is an array of numbers.

msgspec takes nearly as long to step over an array as simdjson takes to read it, so here simdjson reads whole messages.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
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

Parsed = tuple[Table, dict[str, Array]]  # The fields, and for each view a matrix with a row for each record.


def parse_numeric(messages: Sequence[Any], fields: Collection[str]) -> Parsed | None:
    """None unless all records have the same views, of the same widths. The cells under "views" are only marks."""
    if len(messages) < _FEWEST_MESSAGES or not all(messages) or max(map(len, messages)) > MAX_MESSAGE_BYTES:
        return None
    with suppress(ValueError, TypeError, LookupError, AttributeError, RuntimeError):
        views = msgspec.json.decode(max(messages[:_FEWEST_MESSAGES], key=len))["views"]
        widths = {name: len(numbers) for name, numbers in views.items()}
        if "id" in fields and sum(widths.values()) >= _FEWEST_NUMBERS and len(widths) <= MAX_VIEWS:
            return _parse(messages, fields, widths)
    return None


def _parse(messages: Sequence[bytes], fields: Collection[str], widths: dict[str, int]) -> Parsed:
    table: dict[str, Any] = {name: [None] * len(messages) for name in fields}
    ids, marks, count = table["id"], table["views"], 0
    buffers = [(name.encode(), 8 * width, bytearray()) for name, width in widths.items()]
    parse: Any = simdjson.Parser().parse
    for row, message in enumerate(messages):
        document = parse(message)
        ids[row] = document[b"id"]
        if (len(document) == 2 and b"views" in document) or _other_fields(document, table, row):
            views = document[b"views"]
            if len(views) != len(buffers):
                raise ValueError("other views")
            marks[row] = True
            count += 1
            for name, size, buffer in buffers:
                buffer += views[name].as_buffer(of_type="d")
                if len(buffer) != count * size:
                    raise ValueError("another width")
        document = views = None  # The parser cannot use its memory again while they live.
    if not set(map(type, ids)).isdisjoint(_NESTED):
        raise ValueError("an id in parts")
    return table, {
        name: np.frombuffer(buffer).reshape(count, width)
        for (name, width), (_, _, buffer) in zip(widths.items(), buffers, strict=True)
    }


def _other_fields(document: Any, table: dict[str, Any], row: int) -> bool:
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
