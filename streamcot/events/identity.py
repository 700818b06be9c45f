"""When two ids, or two labels, are the same."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from streamcot.events.batch import Array, Label


def canonical(value: Label) -> str:
    """One spelling for `1`, `1.0` and `"1"`."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else str(value)


def hash_ids(ids: Sequence[Any]) -> Array:
    """The keys that records and labels are joined by. Snapshots hold them, so they must never change."""
    spell = str if set(map(type, ids)) <= {str, int} else _spelling
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, map(spell, ids))), np.uint64, len(ids))


def _spelling(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, dict):  # As database connectors write keys; the order of its fields means nothing.
        value = [value[name] for name in sorted(value)]
    return "\x1f".join(map(_spelling, value)) if isinstance(value, list | tuple) else canonical(value)
