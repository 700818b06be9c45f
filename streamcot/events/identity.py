"""When two ids, entities or labels are the same."""

import unicodedata
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from streamcot.events.batch import Array, Label

LONGEST_NAME = 80
ENTITY_BIT = 1 << 32  # Set in every entity's hash, so that it is neither 0 nor a hashed column.


def canonical(value: Label) -> str:
    """One spelling for `1`, `1.0` and `"1"`."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else str(value)


def trimmed(text: str) -> str:
    """Without the spaces around it, visible or not."""
    return text.strip().strip("\ufeff\u200b\u2060\0").strip()


def hash_ids(ids: Sequence[Any]) -> Array:
    """The keys that records and labels are joined by. Snapshots hold them, so they must never change."""
    kinds = set(map(type, ids))
    if kinds == {int}:
        spellings: Iterable[bytes] = msgspec.json.encode(ids)[1:-1].split(b",")
    else:
        spellings = map(str.encode, map(str.strip if kinds == {str} else _spelling, ids))
    return np.fromiter(map(xxh3_64_intdigest, spellings), np.uint64, len(ids))


def hash_entities(entities: Sequence[Any]) -> tuple[Array, dict[int, str]]:
    """Each entity's hash, or 0 for None, and the names by hash. Snapshots hold these hashes too."""
    if not set(map(type, entities)) <= {str, int, type(None)}:
        entities = [None if entity is None else _spelling(entity) for entity in entities]
    distinct = [entity for entity in dict.fromkeys(entities) if entity is not None]
    hashes = dict(zip(distinct, (hash_ids(distinct) | np.uint64(ENTITY_BIT)).tolist(), strict=True))
    names = {key: str(entity)[:LONGEST_NAME].replace("\x1f", "/") for entity, key in hashes.items()}
    return np.fromiter(map(hashes.get, entities, repeat(0)), np.uint64, len(entities)), names


def _spelling(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, dict):  # As database connectors write keys; the order of its fields means nothing.
        value = [value[name] for name in sorted(value)]
    return "\x1f".join(map(_spelling, value)) if isinstance(value, list | tuple) else canonical(value)
