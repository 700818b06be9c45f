"""Translating a view's old rows into the form that it has now, so that a change upstream costs no label.

Each new column is matched with an old one by how it correlates with what the healthy views predict, which neither
offset nor unit can change. Old values are then mapped to the new column's values of the same rank.
"""

import numpy as np

from streamcot.events.batch import Array
from streamcot.features.components import principal_directions
from streamcot.features.maps import Columns
from streamcot.learning.column_map import QUANTILES, ColumnMap

WIDEST = 1024  # columns that may be reordered; matching takes cubic time
RANK = 32


def translations(
    columns: Columns | None, old: Array, old_peers: Array, new: Array, new_peers: Array, reorder: bool
) -> list[ColumnMap]:
    """The likely ways from the `old` table to the `new`, plainest first. Peers are (rows, classes) probabilities."""
    old_quantiles, new_quantiles = (np.quantile(_filled(table), QUANTILES, axis=0) for table in (old, new))
    orders = [np.arange(new.shape[1])] if old.shape[1] == new.shape[1] else []
    if reorder and new.shape[1] <= old.shape[1] <= WIDEST:
        apart = _apart(old_quantiles, new_quantiles)
        orders.append(_matched(standardised(old), old_peers, standardised(new), new_peers, apart))
    return [ColumnMap(columns, order, old_quantiles[:, order], new_quantiles) for order in orders]


def standardised(table: Array, by: Array | None = None) -> Array:
    by = _filled(table if by is None else by)
    return np.nan_to_num((table - by.mean(0)) / (by.std(0) + 1e-30)).clip(-4, 4).astype(np.float32)


def _matched(old: Array, old_peers: Array, new: Array, new_peers: Array, apart: Array) -> Array:
    from scipy.optimize import linear_sum_assignment

    def distances(old_guides: Array, new_guides: Array) -> Array:
        """(new, old) between the columns' correlations with the guides, in units of their sampling variance."""
        before, after = old.T @ standardised(old_guides) / len(old), new.T @ standardised(new_guides) / len(new)
        squares = (after * after).sum(1)[:, None] + (before * before).sum(1) - 2 * after @ before.T
        return squares / (1 / len(old) + 1 / len(new))

    cost = distances(old_peers, new_peers) + np.minimum(apart * len(new), 100)
    sources = linear_sum_assignment(cost)[1]
    for _ in range(3):  # Once most columns are placed, they guide each other.
        directions = principal_directions(old[:, sources], min(RANK, len(sources)), iterations=2)
        sources = linear_sum_assignment(cost + distances(old[:, sources] @ directions, new @ directions))[1]
    return sources


def _apart(old: Array, new: Array) -> Array:
    """(new, old) how unlike the columns' values are, from 0 for alike: that finds columns that only changed places."""
    old, new = old[4:-4:8, None, :], new[4:-4:8, :, None]
    return ((new - old) ** 2).mean(0) / (old.var(0) + new.var(0) + 1e-30)


def _filled(table: Array) -> Array:
    table = table.astype(np.float64).clip(-1e100, 1e100)
    gaps = np.isnan(table)
    return np.where(gaps, np.nansum(table, 0) / np.maximum((~gaps).sum(0), 1), table)
