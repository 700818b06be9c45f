"""Objects made flat: a number, a category or nothing under each key."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from streamcot.events.terms import is_prose, terms
from streamcot.events.values import Unusable, number

MAX_DEPTH = 32
_FLAT = frozenset({int, float, str, bool, type(None)})


def is_flat(values: Iterable[Any]) -> bool:
    return _FLAT.issuperset(map(type, values))


def flattened(fields: dict[Any, Any]) -> dict[Any, Any]:
    return fields if is_flat(fields.values()) else dict(leaves(fields))


def leaves(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[Any, Any]]:
    """Each value under its dotted key. Strings in a list are tags, whose order means nothing: ((key, tag), 1)."""
    if depth > MAX_DEPTH:
        raise Unusable(f"it is nested more than {MAX_DEPTH} deep")
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from leaves(inner, f"{path}.{key}" if depth else str(key), depth + 1)
    elif isinstance(value, list | tuple):
        for index, inner in enumerate(value):
            if isinstance(inner, str) and number(inner) is None:
                yield (path, inner), 1
            else:
                yield from leaves(inner, f"{path}.{index}", depth + 1)
    else:
        yield path, value if type(value) in _FLAT else str(value)


def with_words(fields: dict[Any, Any]) -> dict[Any, Any]:
    """Put the counts of its words in the place of each string of several words."""
    counted: dict[Any, Any] = {}
    for key, value in fields.items():
        if isinstance(value, str) and is_prose(value):
            for term in terms(value):
                counted[term] = counted.get(term, 0) + 1
        else:
            counted[key] = value
    return counted
