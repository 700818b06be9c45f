"""Many objects with much the same keys, as the values under each key."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import chain, repeat
from typing import Any

import numpy as np
from msgspec import Raw, Struct, defstruct
from msgspec.structs import astuple

from streamcot.events.arrays import from_lists
from streamcot.events.hints import Keys
from streamcot.events.objects import is_flat
from streamcot.events.values import Cells, plain, transposed
from streamcot.settings.fields import MAX_VIEWS

FEWEST_ROWS = 32  # With fewer, it does not pay to go a key at a time.
MOST_KEYS = 4096
_LONGEST_PATH = 60  # of a nested object that is read a key at a time, which keeps it within `MAX_DEPTH`
_NUMBER = int | float | None
_FLAT = _NUMBER | str | bool

Columns = dict[Any, Cells]


class Parsed(Struct, gc=False):
    """A JSON object, in a type that `struct` made for its keys."""


class Frame(Sequence[dict[Any, Any]]):
    """Objects that came as columns. Their dicts are made only if they are asked for."""

    def __init__(self, cells: dict[Any, Any]) -> None:
        self.cells = cells  # by key: `Cells`, or a frame

    def __len__(self) -> int:
        return len(next(iter(self.cells.values()), ()))

    def __getitem__(self, row: Any) -> Any:
        return self._rows[row]

    @cached_property
    def _rows(self) -> list[dict[Any, Any]]:
        return [dict(zip(self.cells, row, strict=True)) for row in zip(*map(plain, self.cells.values()), strict=True)]


def struct_for(first: Any, second: Any, text: Any = None) -> Any:
    """A type that parses values like these two with no dict for any, or None.

    They are flat objects in JSON, or the views by name, of which some are such objects or texts.
    """
    if type(first) is type(second) is dict and len(first) <= MAX_VIEWS:
        views = {name: struct_for(cell, second.get(name), text=str | None) for name, cell in first.items()}
        fields = tuple((name, kind or Raw, None) for name, kind in views.items())
        return struct(fields) | None if any(views.values()) else None
    if type(first) is not Raw or type(second) is not Raw:
        return None
    if not bytes(first).startswith(b"{"):
        return text if bytes(first).startswith(b'"') else None
    first, second = plain([first, second])
    if not _are_plain([first, second]) or first.keys() != second.keys() or not is_flat(first.values()):
        return None
    return struct(tuple((key, _NUMBER if type(v) in (int, float) else _FLAT) for key, v in first.items())) | None


def by_field(structs: list[Any]) -> dict[str, list[Any]]:
    """The values under each key of structs of one type."""
    keys = structs[0].__struct_encode_fields__
    return dict(zip(keys, transposed(map(astuple, structs), len(keys)), strict=True))


def by_name(objects: Any) -> Columns:
    """Each view's cells, from the objects that hold the views by name; nothing if they have too many names."""
    if isinstance(objects, Frame):
        return objects.cells if len(objects.cells) <= MAX_VIEWS else {}
    if isinstance(first := next(filter(None, objects), None), Parsed):
        return {**by_field([views or type(first)() for views in objects])}
    names = dict.fromkeys(chain.from_iterable(objects := [views or {} for views in objects]))
    return {name: [views.get(name) for views in objects] for name in names} if len(names) <= MAX_VIEWS else {}


def from_structs(structs: list[Any], named: Keys) -> Columns:
    fields = zip(structs[0].__struct_encode_fields__, structs[0].__annotations__.values(), strict=True)
    numeric = [key for key, kind in fields if kind == _NUMBER and key not in named.categories]
    columns: Columns
    if len(numeric) == len(astuple(structs[0])) and (matrix := from_lists(list(map(astuple, structs)))) is not None:
        columns = dict(zip(numeric, matrix.T, strict=True))
    else:
        lists = by_field(structs)
        columns = {**lists, **{key: row[0] for key in numeric if (row := from_lists([lists[key]])) is not None}}
    return {key: values for key, values in columns.items() if key not in named.ignored}


def from_dicts(objects: Any, named: Keys, path: str = "") -> Columns | None:
    """Of a list or a frame. None unless each key holds plain values, or else objects of which that is true."""
    columns: Columns = {}
    for key, values in _by_key(objects, named):
        name = f"{path}{key}" if path else key
        found: Columns | None = {name: values}
        if not isinstance(values, np.ndarray) and not is_flat(values):
            # A Spark vector has "values", and `ignore` may name keys at any depth.
            nests = key and key != "values" and not named.ignored and len(f"{name}") < _LONGEST_PATH
            found = from_dicts(values, named, f"{name}.") if nests else None
        if not found or not columns.keys().isdisjoint(found) or len(columns) > MOST_KEYS:
            return None
        columns |= found
    return columns


def _by_key(objects: Any, named: Keys) -> Iterable[tuple[Any, Any]]:
    """Nothing unless a key is in a quarter of them on average. An object of ignored keys alone is no view."""
    if isinstance(objects, Frame):
        return [item for item in objects.cells.items() if item[0] not in named.ignored and len(objects.cells) > 1]
    if not _are_plain(objects) or (named.ignored and any(map(named.ignored.issuperset, objects))):
        return []
    keys = dict.fromkeys(chain.from_iterable(objects))
    if len(keys) * len(objects) > 4 * sum(map(len, objects)):
        return []
    return ((key, list(map(dict.get, objects, repeat(key)))) for key in keys if key not in named.ignored)


def _are_plain(objects: list[Any]) -> bool:
    """An object of one key may be a wrapping."""
    return set(map(type, objects)) == {dict} and 2 <= min(map(len, objects)) <= max(map(len, objects)) <= MOST_KEYS


@lru_cache(64)
def struct(fields: tuple[tuple[Any, ...], ...], closed: bool = True) -> Any:
    """Each field is a key, its type and any default. An object with another key does not fit a `closed` one."""
    names = {f"field{n}": key for n, (key, *_) in enumerate(fields)}
    specs: list[Any] = [(name, *field[1:]) for name, field in zip(names, fields, strict=True)]
    return defstruct("Object", specs, bases=(Parsed,), rename=names, forbid_unknown_fields=closed)
