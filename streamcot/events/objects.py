"""Objects made flat: a number, a category or nothing under each key."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from streamcot.events.hints import Keys
from streamcot.events.identity import canonical
from streamcot.events.terms import is_prose, terms, tokenized
from streamcot.events.values import LONGEST_TEXT, MAX_WIDTH, Unusable, number, shown
from streamcot.events.wrappings import untyped

MAX_DEPTH = 32
LONGEST_KEY = 1000  # Each value under a key gets a copy of it.
_FLAT = frozenset({int, float, str, bool, type(None)})
_NO_KEYS = Keys()

Leaves = Iterator[tuple[Any, Any]]


def is_flat(values: Iterable[Any]) -> bool:
    return _FLAT.issuperset(map(type, values))


def flattened(fields: dict[Any, Any], keys: Keys) -> dict[Any, Any]:
    if len(fields) <= MAX_WIDTH and is_flat(fields.values()) and not (keys.ignored and keys.ignored & fields.keys()):
        return fields
    flat: dict[Any, Any] = {}
    for key, value in leaves(fields, keys):
        # The lines of a list share their keys, and their numbers add up.
        flat[key] = flat[key] + value if type(value) is type(flat.get(key)) is float else value
        if len(flat) > MAX_WIDTH:
            raise Unusable(f"it has more than {MAX_WIDTH:,} values")
    return flat


def leaves(value: Any, keys: Keys = _NO_KEYS, path: str = "", depth: int = 0) -> Leaves:
    """Each value under its dotted key. Strings and codes in a list are tags, in no order: ((key, tag), 1)."""
    if depth > MAX_DEPTH:
        raise Unusable(f"it is nested more than {MAX_DEPTH} deep")
    if path in keys.ignored:
        return
    value = untyped(value) if depth else value
    if type(value) in _FLAT:
        yield path, value
        return
    if len(path) > LONGEST_KEY:
        raise Unusable(f"the key {shown(path)} is longer than {LONGEST_KEY:,} characters")
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from leaves(inner, keys, f"{path}.{key}" if path else str(key), depth + 1)
    elif isinstance(value, list | tuple):
        for index, item in enumerate(map(untyped, value)):
            if _is_tag(item, path, keys):
                yield (path, canonical(item)), 1
            elif isinstance(item, dict) and (line := _line(item, keys, path, depth + 1)):
                yield from line
            elif item is not None:
                yield from leaves(item, keys, f"{path}.{index}", depth + 1)
    else:
        yield path, value if type(value) in _FLAT else str(value)


def with_words(fields: dict[Any, Any]) -> dict[Any, Any]:
    """Put the counts of its words in the place of each string of several words."""
    counted: dict[Any, Any] = {}
    for key, value in fields.items():
        if has_words(value):
            for term in terms(tokenized(value[:LONGEST_TEXT])):
                counted[term] = counted.get(term, 0) + 1
        else:
            counted[key] = value
    return counted


def has_words(value: Any) -> bool:
    return isinstance(value, str) and is_prose(value) and number(value) is None


def _is_tag(value: Any, path: str, keys: Keys) -> bool:
    if path in keys.categories:
        return isinstance(value, str | int | float) and value == value and bool(str(value).strip())
    return isinstance(value, str) and number(value) is None


def _line(item: dict[Any, Any], keys: Keys, path: str, depth: int) -> list[tuple[Any, Any]]:
    """An object in a list, such as an order's line, apart from its position. Empty if it holds only numbers.

    Its categories are tags. Its only number goes under its first category, as a reading goes under its name.
    """
    tags, numbers = [], []
    for key, value in islice(leaves(item, keys, path, depth), MAX_WIDTH):
        if isinstance(key, tuple) or _is_tag(value, key, keys):
            tags.append(key if isinstance(key, tuple) else (key, canonical(value)))
        elif (amount := number(value)) is not None and amount == amount:
            numbers.append((key, amount))
    if len(numbers) == 1 and tags:
        return [(f"{numbers[0][0]}[{tags[0][1][:LONGEST_KEY]}]", numbers[0][1]), *((tag, 1) for tag in tags[1:])]
    return [*((tag, 1) for tag in tags), *numbers] if tags else []
