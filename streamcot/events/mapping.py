"""Following the mapping's paths into a table of fields, and checking the ids and labels that they lead to."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from msgspec import Raw

from streamcot.events.identity import canonical, trimmed
from streamcot.events.messages import Table
from streamcot.events.values import Cells, Unusable, parse, plain, seconds, shown
from streamcot.events.wrappings import untyped
from streamcot.settings.fields import MESSAGE_KEY, Fields

LONGEST_LABEL = 1_000
LONGEST_ID = 10_000  # It is written back, and Kafka refuses a prediction that is too large.
RANGE = ("from", "until")  # The fields of a label for a range of time.
NULL_WORDS = frozenset({"", "NULL", "null", "(null)", "NaN", "nan", "NaT", "<NA>", "#N/A", "\\N"})
"""How programs print a null. None of them is a label."""


def role_paths(fields: Fields) -> list[str]:
    """The paths of all that is not a view."""
    return [*fields.id, fields.label, fields.audit, *filter(None, [fields.time, fields.entity_path]), *RANGE]


def field_types(fields: Fields) -> dict[str, Any]:
    """The top-level fields to parse. One that is just a view stays JSON text, to be read a column at a time."""
    views = [view.fields for view in fields.views.values()]
    paths = [*role_paths(fields), *(path for view in views for path in view)]
    uses = Counter(name for path in paths for name in starts([path]))
    types: dict[str, Any] = dict.fromkeys(uses, Any)
    types.update({view[0]: Raw for view in views if len(view) == 1 and uses[view[0]] == 1 and "." not in view[0]})
    return types if views else types | {"views": dict[str, Raw] | None}


def starts(paths: Iterable[str]) -> set[str]:
    """The top-level fields that these paths may name or lead into."""
    return {start for path in paths for start in (path, path.partition(".")[0])}


def column(table: Table, path: str, count: int) -> Cells:
    """The value at a dotted path in each row, or None. A field whose own name has the dots comes first."""
    cells = table[path] if path in table else [None] * count
    root, _, rest = path.partition(".")
    if not rest or root not in table:
        return cells
    steps, pairs = rest.split("."), zip(plain(cells), plain(table[root]), strict=True)
    return [_follow(outer, steps) if cell is None else cell for cell, outer in pairs]


def are_plain_ids(cells: list[Any]) -> bool:
    """A quick test that spares `check_id`."""
    kinds = set(map(type, cells))
    return kinds <= {int} or (kinds == {str} and "" not in cells and max(map(len, cells)) <= LONGEST_ID)


def check_id(value: Any, path: str) -> str | None:
    """Why this cannot be an id, if it cannot."""
    if value is None or value == "" or (isinstance(value, float) and not math.isfinite(value)):
        if path == MESSAGE_KEY:
            return "the message has no key to take its id from"
        return f"no id under {shown(path)}; name its field in the `id` setting, or the message's key as {MESSAGE_KEY}"
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    if not parts or any(isinstance(part, dict | list) for part in parts):
        return f"the id {shown(value)} is not a string, a number or a list of them"
    if len(str(value)) > LONGEST_ID:
        return f"the id {shown(value)} is longer than {LONGEST_ID:,} characters"
    return None


def as_entity(value: Any) -> Any:
    """An entity has the form of an id. Anything else, such as another program's `entity` object, is none."""
    return None if check_id(value := untyped(value), "") else value


def as_label(value: Any, no_label: Collection[str]) -> Any:
    """The label that a cell holds, or None. `no_label` has canonical spellings."""
    value = untyped(value)
    if isinstance(value, str):
        value = trimmed(value)
        if value in NULL_WORDS or value.endswith("_UNSPECIFIED"):  # A Protobuf enum that was not set.
            return None
    elif value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if problem := check_label(value):
        raise Unusable(problem)
    return None if no_label and canonical(value) in no_label else value


def check_label(value: Any) -> str | None:
    """Why this cannot be a label, if it cannot."""
    if not isinstance(value, str | int | float):
        return f"the label {shown(value)} is not a string, a number or a boolean; name one in the `label` setting"
    if isinstance(value, str) and len(value) > LONGEST_LABEL:
        return f"the label {shown(value)} is longer than {LONGEST_LABEL:,} characters"
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return f"the label {shown(value)} is too large a number; send it as a string"
    return None


def as_range(cells: Iterable[Any]) -> tuple[float, float]:
    """In Unix seconds, from the cells of `RANGE`."""
    start, end = (seconds(untyped(cell)) for cell in cells)
    if math.isnan(start + end):
        raise Unusable('a label for a range of time needs both "from" and "until"')
    if end < start:
        raise Unusable('a label for a range of time has its "until" before its "from"')
    return start, end


def _follow(value: Any, steps: list[str]) -> Any:
    for step in steps:
        if isinstance(value, dict) and step not in value:
            value = untyped(value)
        if isinstance(value, str) and value.startswith("{"):  # An object that was sent as a string.
            try:
                value = parse(value)
            except Unusable:
                return None
        if isinstance(value, dict):
            value = plain([cell])[0] if type(cell := value.get(step)) is Raw else cell
        elif isinstance(value, list | np.ndarray) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value
