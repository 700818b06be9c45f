"""A sample of decoded records, turned back into the columns that their producer would know."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Literal

import numpy as np
from msgspec import Struct

from streamcot.events.batch import Array, Dense, Sparse

Kind = Literal["number", "category", "tags", "text", "vector"]

MOST_COLUMNS = 200  # of one view
WORDS = "(words)"  # The column that stands for the prose in an object view.
_ITEM = re.compile(r"(.+)\.\d+")


class Column(Struct, frozen=True):
    name: str
    kind: Kind
    given: Array  # (n,) bool
    values: Array  # (n, width) numbers, or hashes of categories (of tags, one for each record); NaN is missing
    spellings: list[str] = []  # of its distinct categories


def of_array(view: Dense) -> Array:
    """(n, at most MOST_COLUMNS), evenly spread over the array. A record without the view has NaN."""
    values = view.values[:, :: -(-view.values.shape[1] // MOST_COLUMNS)]
    spread = np.full((len(view.present), values.shape[1]), np.nan)
    spread[view.present] = values
    return spread


def of_object(view: Sparse, names: Mapping[int, str]) -> list[Column] | None:
    """The columns that most records have, by name. None if the names behind the hashes are not known."""
    hashes, which, counts = np.unique(view.columns, return_inverse=True, return_counts=True)
    groups: dict[tuple[str, Kind], list[int]] = defaultdict(list)
    named = [(n, key, names[key]) for n, key in enumerate(hashes.tolist()) if key in names]
    if counts[[n for n, _, _ in named]].sum() < 0.99 * len(which):
        return None
    for n, key, name in named:
        groups[_column_of(key, name)].append(n)
    commonest = sorted(groups, key=lambda group: -counts[groups[group]].sum())[:MOST_COLUMNS]
    group_of, place = np.full(len(hashes), -1), np.zeros(len(hashes), int)
    for number, group in enumerate(commonest):
        group_of[groups[group]], place[groups[group]] = number, np.arange(len(groups[group]))
    rows, entry_groups = row_numbers(view), group_of[which]
    order = entry_groups.argsort(kind="stable")
    bounds = entry_groups[order].searchsorted(np.arange(len(commonest) + 1))
    columns = []
    for number, (name, kind) in enumerate(commonest):
        entries, members = order[bounds[number] : bounds[number + 1]], groups[name, kind]
        given = np.bincount(rows[entries], minlength=len(view.present)) > 0
        if kind in ("number", "vector"):
            values = np.full((len(given), min(len(members), MOST_COLUMNS)), np.nan)
            entries = entries[place[which[entries]] < MOST_COLUMNS]
            values[rows[entries], place[which[entries]]] = view.values[entries]
            columns.append(Column(name, kind, given, values))
        else:
            values = np.full((len(given), 1), np.nan)
            values[rows[entries], 0] = view.columns[entries]
            spellings = [names[key].partition("=")[2] for key in hashes[members].tolist()]
            several = kind == "category" and len(entries) > given.sum()
            columns.append(Column(name, "tags" if several else kind, given, values, spellings))
    return sorted(columns, key=lambda column: (column.name, column.kind))


def row_numbers(view: Sparse) -> Array:
    """(entries,) the record that each entry belongs to."""
    return np.flatnonzero(view.present).repeat(np.diff(view.starts))


def _column_of(key: int, name: str) -> tuple[str, Kind]:
    if key % 2:
        return (name.partition("=")[0], "category") if "=" in name else (WORDS, "text")
    return (item[1], "vector") if (item := _ITEM.fullmatch(name)) else (name, "number")
