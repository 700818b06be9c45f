"""Following the mapping's paths into a table of fields."""

import math
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from msgspec import Raw

from streamcot.events.envelopes import unwrap
from streamcot.events.messages import MessageParser, Table
from streamcot.events.values import Cells, Unusable, parse, plain, shown
from streamcot.settings.fields import MESSAGE_KEY, Fields

LONGEST_LABEL = 1_000
LONGEST_ID = 10_000  # It is written back, and Kafka refuses a prediction that is too large.


def field_types(fields: Fields) -> dict[str, Any]:
    """The top-level fields to parse. One that is just a view stays JSON text, to be read a column at a time."""
    views = [view.fields for view in fields.views.values()]
    roles = [*fields.id, fields.label, fields.audit, *filter(None, [fields.time, fields.entity_path])]
    paths = [*roles, *(path for view in views for path in view)]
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


def key_value(key: bytes | None, parser: MessageParser) -> Any:
    """A message's key as an id: its JSON if it is a string or an object in JSON, its text, or else its number."""
    if not key:
        return None
    # The first five bytes of a small Java Long are zeros too, but no schema has the number 0.
    if key[:1] in b'{"' or (key[0] == 0 and len(key) > 5 and any(key[:5])):
        with suppress(Unusable):
            return parser.value(key) if key[0] == 0 else unwrap(parse(key))
    text = key.decode(errors="replace")
    if text.isprintable() and "\ufffd" not in text:
        return text
    return int.from_bytes(key, signed=True) if len(key) in (4, 8) else key.hex()  # As Java's serialisers write them.


def check_id(value: Any, path: str) -> str | None:
    """Why this cannot be an id, if it cannot."""
    if value is None or value == "" or (isinstance(value, float) and not math.isfinite(value)):
        if path == MESSAGE_KEY:
            return "the message has no key to take its id from"
        return f"no id under {shown(path)}; name its field in the `id` setting, or the message's key as {MESSAGE_KEY}"
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    if not parts or any(isinstance(part, dict | list) for part in parts):
        return f"the id {shown(value)} is not a string, a number or a list of them"
    if sum(len(str(part)) for part in parts) > LONGEST_ID:
        return f"the id {shown(value)} is longer than {LONGEST_ID:,} characters"
    return None


def is_entity(value: Any) -> bool:
    """An entity has the form of an id. Anything else, such as another program's `entity` object, is none."""
    return check_id(value, "") is None


def check_label(value: Any) -> str | None:
    """Why this cannot be a label, if it cannot."""
    if not isinstance(value, str | int | float):
        return f"the label {shown(value)} is not a string, a number or a boolean; name one in the `label` setting"
    if isinstance(value, str) and len(value) > LONGEST_LABEL:
        return f"the label {shown(value)} is longer than {LONGEST_LABEL:,} characters"
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return f"the label {shown(value)} is too large a number; send it as a string"
    return None


def _follow(value: Any, steps: list[str]) -> Any:
    for step in steps:
        if isinstance(value, str) and value.startswith("{"):  # An object that was sent as a string.
            try:
                value = parse(value)
            except Unusable:
                return None
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list | np.ndarray) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value
