"""Many flat objects with much the same keys, as the values under each key."""

from collections.abc import Callable
from functools import lru_cache
from itertools import chain, repeat
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw

from streamcot.events.arrays import from_lists
from streamcot.events.hints import Keys
from streamcot.events.objects import is_flat
from streamcot.events.values import Cells, plain, transposed

FEWEST_ROWS = 32  # With fewer, it does not pay to go a key at a time.
MOST_KEYS = 4096
_FLAT = str | int | float | bool | None

Columns = dict[Any, Cells]


def from_json(cells: list[Raw], named: Keys) -> Columns | None:
    """With no dict for any object. None unless all have the keys of the first, and numbers where it has them."""
    first, last = plain([cells[0], cells[-1]])
    if not _are_plain([first, last], named) or first.keys() != last.keys() or not is_flat(first.values()):
        return None
    numeric = [key for key, value in first.items() if type(value) in (int, float) and key not in named.categories]
    count, keys = len(numeric), tuple(dict.fromkeys([*numeric, *first]))
    try:
        rows = list(map(msgspec.structs.astuple, map(_decoder(keys, count), cells)))
    except (ValueError, TypeError, RecursionError):
        return None
    if count == len(keys) and (matrix := from_lists(rows)) is not None:
        columns: Columns = dict(zip(keys, matrix.T, strict=True))
    else:
        columns = dict(zip(keys, transposed(rows, len(keys)), strict=True))
        columns |= {key: np.fromiter(columns[key], np.float64, len(rows)) for key in numeric}
    return {key: values for key, values in columns.items() if key not in named.ignored}


def from_dicts(objects: list[Any], named: Keys) -> Columns | None:
    """None unless they are flat, and a key is in a quarter of them on average."""
    if not _are_plain(objects, named):
        return None
    keys = dict.fromkeys(chain.from_iterable(objects))
    if len(keys) * len(objects) > 4 * sum(map(len, objects)) or not is_flat(
        chain.from_iterable(map(dict.values, objects))
    ):
        return None
    return {key: list(map(dict.get, objects, repeat(key))) for key in keys if key not in named.ignored}


def _are_plain(objects: list[Any], named: Keys) -> bool:
    """An object of one key may be a wrapping, and one whose keys are all ignored is no view."""
    if set(map(type, objects)) != {dict} or not 2 <= min(map(len, objects)) <= max(map(len, objects)) <= MOST_KEYS:
        return False
    return not named.ignored or not any(map(named.ignored.issuperset, objects))


@lru_cache(64)
def _decoder(keys: tuple[str, ...], numeric: int) -> Callable[[Any], Any]:
    names = {f"field{n}": key for n, key in enumerate(keys)}
    fields: list[Any] = [(name, float | None if n < numeric else _FLAT) for n, name in enumerate(names)]
    row = msgspec.defstruct("Row", fields, rename=names, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(row).decode
