"""A quicker parser for the contract's shape when every view is an array of numbers.

msgspec takes nearly as long to step over an array as simdjson takes to read it, so here simdjson reads whole messages.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import chain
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
_NESTED = {simdjson.Array, simdjson.Object}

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
    ids, marks, sizes = table["id"], table["views"], []
    buffers = [(name.encode(), bytearray()) for name in widths]
    layouts: dict[tuple[str, ...], tuple[bool, list[tuple[bytes, list[Any]]]]] = {}
    parse: Any = simdjson.Parser().parse
    for row, message in enumerate(messages):
        document = parse(message)
        ids[row] = document[b"id"]
        has_views = len(document) == 2 and b"views" in document
        if not has_views:
            names = tuple(document)
            has_views, others = layouts.get(names) or layouts.setdefault(names, _layout(names, table))
            for name, cells in others:
                cells[row] = document[name]
        if has_views:
            views = document[b"views"]
            marks[row] = len(views)
            for name, buffer in buffers:
                buffer += views[name].as_buffer(of_type="d")
                sizes.append(len(buffer))
        document = views = None  # The parser cannot use its memory again while they live.
    count = len(sizes) // len(widths)
    copied = {name: cells for _, others in layouts.values() for name, cells in others}
    if not set(marks) <= {None, len(widths)} or not _NESTED.isdisjoint(map(type, chain(ids, *copied.values()))):
        raise ValueError("other views, or a nested field")
    if not np.array_equal(sizes, np.outer(np.arange(1, count + 1), list(widths.values())).ravel() * 8):
        raise ValueError("another width")
    matrices = zip(widths.items(), buffers, strict=True)
    return table, {name: np.frombuffer(buffer).reshape(count, width) for (name, width), (_, buffer) in matrices}


def _layout(names: tuple[str, ...], table: dict[str, Any]) -> tuple[bool, list[tuple[bytes, list[Any]]]]:
    """Whether a message with these fields has views, and where its label and the like go."""
    if len(set(names)) < len(names) or not set(names).isdisjoint(MARKERS):
        raise ValueError("a field twice, or an envelope")
    return "views" in names, [(name.encode(), table[name]) for name in names if name in table.keys() - {"id", "views"}]
