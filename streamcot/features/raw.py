"""The table that trees read: every number unscaled, and each category as one of the values of a column.

A hashed category does not say which key it came from. So categories that no record has together share a column, as in
LightGBM's exclusive feature bundling (Ke et al. 2017), which finds the keys again and serves for tags too.
"""

from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from streamcot.events.batch import Array, Dense, Records, Rows, Sparse
from streamcot.features.terms import locate

VALUES = 32  # of a categorical column, so that a set of them is one uint32; 0 is none of its categories
MOST = 512  # numbers, and categories, of one view
RARE = 6, 0.004  # A split on fewer labels than this, or than this share of them, would be fitted to noise.
LARGEST = 1e30


class RawView(Struct, frozen=True):
    origin: Array  # (numbers,) taken off in float64, so that small changes of a large number survive
    categorical: int = 0  # columns
    hashes: Array | None = None  # (entries,) sorted: the hashed columns of an object that are read
    columns: Array | None = None  # (entries,) the column of each, among the numbers or among the categorical ones
    values: Array | None = None  # (entries,) a category's value in its column; 0 for a number

    def __call__(self, rows: Rows | None, n: int) -> tuple[Array, Array]:
        numbers, categories = np.full((n, len(self.origin)), np.nan), np.zeros((n, self.categorical), np.uint8)
        if isinstance(rows, Dense):
            numbers[rows.present] = rows.values
        elif rows is not None and self.hashes is not None and self.columns is not None and self.values is not None:
            places, known = locate(self.hashes, rows.columns)
            records, columns, values = _records(rows), self.columns.take(places), self.values.take(places)
            number, category = (known & (values == 0)).nonzero()[0], (known & (values > 0)).nonzero()[0]
            numbers[records[number], columns[number]] = rows.values[number]
            np.maximum.at(categories.ravel(), (records * self.categorical + columns)[category], values[category])
        return (numbers - self.origin).clip(-LARGEST, LARGEST).astype(np.float32), categories


def raw_table(views: dict[str, RawView], records: Records) -> tuple[Array, Array]:
    """The (n, numbers) float32, with NaN for missing ones, and the (n, categorical columns) uint8."""
    numbers, categories = zip(*(own(records.views.get(view), len(records)) for view, own in views.items()), strict=True)
    return np.concatenate(numbers, 1), np.concatenate(categories, 1)


def width(rows: Rows) -> float:
    """How many values a record has in this view."""
    return rows.values.size / max(int(rows.present.sum()), 1)


def fit_raw(records: Records, views: Iterable[str], labels: Array) -> dict[str, RawView]:
    counts = np.bincount(labels)
    shares = 1 / counts[labels] / np.count_nonzero(counts)  # Classes count alike, or a rare one would be left out.
    fitted = {view: _fit_view(records.views[view], shares) for view in views}
    return {view: own for view, own in fitted.items() if len(own.origin) or own.categorical}


def _fit_view(rows: Rows, shares: Array) -> RawView:
    if isinstance(rows, Dense):
        return RawView(np.array([_middle(column[~np.isnan(column)]) for column in rows.values.T]))
    order, records = np.argsort(rows.columns, kind="stable"), _records(rows)
    hashes, starts, counts = np.unique(rows.columns[order], return_index=True, return_counts=True)
    enough = (counts >= RARE[0]) & (np.add.reduceat(shares[records[order]], starts) >= RARE[1])
    usual = np.argsort(-counts * enough, kind="stable")[: enough.sum()]
    numbers, categories = (usual[hashes[usual] % 2 == odd][:MOST] for odd in (0, 1))
    entries = {each: order[starts[each] :][: counts[each]] for each in (*numbers, *categories)}
    columns, values = np.zeros(len(hashes), np.int16), np.zeros(len(hashes), np.uint8)
    columns[numbers] = np.arange(len(numbers))
    columns[categories], values[categories] = _bundled([records[entries[c]] for c in categories], len(rows.present))
    kept = np.sort(np.r_[numbers, categories])
    origin = np.array([_middle(rows.values[entries[number]]) for number in numbers])
    return RawView(origin, int(columns[categories].max(initial=-1)) + 1, hashes[kept], columns[kept], values[kept])


def _bundled(categories: list[Array], n: int) -> tuple[list[int], list[int]]:
    """A column and a value for each category, given as the records that have it, commonest first."""
    taken: list[Array] = []  # for each column: the records that have a value in it
    columns: list[int] = []
    values = []
    for records in categories:
        free = (c for c, own in enumerate(taken) if not own[records].any() and columns.count(c) < VALUES - 1)
        if (column := next(free, len(taken))) == len(taken):
            taken.append(np.zeros(n, bool))
        taken[column][records] = True
        columns.append(column)
        values.append(columns.count(column))
    return columns, values


def _records(rows: Sparse) -> Array:
    """The record of each entry."""
    return rows.present.nonzero()[0].repeat(rows.starts[1:] - rows.starts[:-1])


def _middle(values: Array) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2]) if len(values) else 0.0
