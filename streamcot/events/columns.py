"""Objects that all have the same keys, as the values under each key. Their numbers go straight into one array."""

from collections.abc import Callable
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from streamcot.events.arrays import from_lists
from streamcot.events.hints import Keys
from streamcot.events.objects import is_flat
from streamcot.events.values import Cells, plain

FEWEST_ROWS = 32  # With fewer, it does not pay to go a key at a time.
MOST_KEYS = 4096


def as_columns(cells: list[Any], named: Keys) -> dict[Any, Cells] | None:
    """From dicts, or from JSON text. None unless they are many, flat, and have their numbers where the first has."""
    if len(cells) < FEWEST_ROWS:
        return None
    first, last = plain([cells[0], cells[-1]])
    if (
        type(first) is not dict
        or type(last) is not dict
        or not 2 <= len(first) <= MOST_KEYS
        or first.keys() != last.keys()
    ):
        return None
    if "values" in first or named.ignored >= first.keys():  # The first may be a vector in a wrapping.
        return None
    numeric = [key for key, value in first.items() if type(value) in (int, float) and key not in named.categories]
    count, keys = len(numeric), tuple(dict.fromkeys([*numeric, *first]))
    try:
        rows = _rows(cells, keys, count)
        numbers = rows if count == len(keys) else [row[:count] for row in rows]
        if type(cells[0]) is dict and not {int, float, type(None)}.issuperset(map(type, chain.from_iterable(numbers))):
            return None
        matrix = from_lists(numbers)
        matrix = np.array(numbers, np.float64) if matrix is None else matrix
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        return None
    others = [list(map(itemgetter(n), rows)) for n in range(count, len(keys))]
    columns = zip(keys, [*matrix.T, *others], strict=True)
    return {key: cells for key, cells in columns if key not in named.ignored} if all(map(is_flat, others)) else None


def _rows(cells: list[Any], keys: tuple[Any, ...], numeric: int) -> list[Any]:
    if type(cells[0]) is not dict:
        return list(map(msgspec.structs.astuple, map(_decoder(keys, numeric), cells)))
    if set(map(len, cells)) != {len(keys)}:
        raise ValueError("other keys")
    return list(map(itemgetter(*keys), cells))


@lru_cache(64)
def _decoder(keys: tuple[str, ...], numeric: int) -> Callable[[Any], Any]:
    names = {f"field{n}": key for n, key in enumerate(keys)}
    fields: list[Any] = [(name, float | None if n < numeric else Any) for n, name in enumerate(names)]
    row = msgspec.defstruct("Row", fields, rename=names, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(row).decode
