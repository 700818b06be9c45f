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

from streamcot.events.arrays import BYTES_AT_ONCE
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
    if len(messages) < _FEWEST_MESSAGES or not all(messages) or (size := max(map(len, messages))) > MAX_MESSAGE_BYTES:
        return None
    with suppress(ValueError, TypeError, LookupError, AttributeError, RuntimeError):
        views = msgspec.json.decode(max(messages[:_FEWEST_MESSAGES], key=len))["views"]
        widths = {name: len(numbers) for name, numbers in views.items()}
        if "id" in fields and sum(widths.values()) >= _FEWEST_NUMBERS and len(widths) <= MAX_VIEWS:
            return _parse(messages, fields, widths, BYTES_AT_ONCE // size + 1)
    return None


def _parse(messages: Sequence[bytes], fields: Collection[str], widths: dict[str, int], step: int) -> Parsed:
    table: dict[str, Any] = {name: [None] * len(messages) for name in fields}
    ids, marks, count = table["id"], np.ones(len(messages)), 0
    matrices = {name: np.empty((len(messages), width)) for name, width in widths.items()}
    targets = [(name.encode(), rows[0].nbytes, rows.data.cast("B")) for name, rows in matrices.items()]
    layouts: dict[tuple[str, ...], tuple[bool, list[tuple[bytes, list[Any]]]]] = {}
    for first in range(0, len(messages), step):
        some, records = messages[first : first + step], []
        documents: Any = simdjson.Parser().parse(b"[%b]" % b"\n,".join(some))
        for row, document in zip(range(first, first + len(some)), documents, strict=True):
            ids[row] = document[b"id"]
            if len(document) != 2 or b"views" not in document:
                names = tuple(document)
                has_views, others = layouts.get(names) or layouts.setdefault(names, _layout(names, table))
                for name, cells in others:
                    cells[row] = document[name]
                if not has_views:
                    marks[row] = np.nan
                    continue
            records.append(document[b"views"])
        for name, size, target in targets:
            for at, views in enumerate(records, count):  # A row of another width raises ValueError.
                target[at * size : at * size + size] = views[name].as_buffer(of_type="d")
        if sum(map(len, records)) != len(widths) * len(records):
            raise ValueError("other views")
        count += len(records)
    copied = {name: cells for _, others in layouts.values() for name, cells in others}
    if not _NESTED.isdisjoint(map(type, chain(ids, *copied.values()))):
        raise ValueError("a nested field")
    return table | {"views": marks}, {name: matrix[:count] for name, matrix in matrices.items()}


def _layout(names: tuple[str, ...], table: dict[str, Any]) -> tuple[bool, list[tuple[bytes, list[Any]]]]:
    """Whether a message with these fields has views, and where its label and the like go."""
    if len(set(names)) < len(names) or not set(names).isdisjoint(MARKERS):
        raise ValueError("a field twice, or an envelope")
    return "views" in names, [(name.encode(), table[name]) for name in names if name in table.keys() - {"id", "views"}]
