"""Finding how a view's old columns became its new ones, so that a change upstream costs no label.

Each new column is matched with an old one, and given a sign, by how it correlates with what the other views predict:
neither offset nor unit changes that. Old values are then mapped to the new column's values of the same rank.
"""

import numpy as np

from streamcot.events.batch import Array
from streamcot.features.components import principal_directions
from streamcot.features.maps import Columns
from streamcot.learning.column_map import QUANTILES, ColumnMap

WIDEST = 1024  # columns that may be reordered; matching takes cubic time
RANK = 32


def column_maps(columns: Columns | None, old: Array, old_peers: Array, new: Array, new_peers: Array) -> list[ColumnMap]:
    """The likely ways from the `old` table to the `new`, plainest first. Peers are (rows, classes) probabilities."""
    rows = _resampled(old_peers, new_peers)
    old, old_peers, width = old[rows], old_peers[rows], old.shape[1]
    before, after = (np.quantile(_filled(table), QUANTILES, axis=0) for table in (old, new))
    sides = standardised(old), old_peers, standardised(new), new_peers
    signed, orders = np.hstack([before, -before[::-1]]), [np.arange(width)]  # the old columns, then the same negated
    if width <= WIDEST:
        orders.append(_matched(*sides, np.tile(np.where(np.eye(width), 0, np.inf), 2)))  # signs alone
        orders.append(_matched(*sides, np.minimum(_apart(signed, after) * len(new), 100)))
    return [
        ColumnMap(columns, order % width, np.where(order < width, 1, -1), signed[:, order], after) for order in orders
    ]


def standardised(table: Array, by: Array | None = None) -> Array:
    by = _filled(table if by is None else by)
    return np.nan_to_num((table - by.mean(0)) / (by.std(0) + 1e-30)).clip(-4, 4).astype(np.float32)


def _resampled(old_peers: Array, new_peers: Array) -> Array:
    """Old rows in the new rows' mix of classes, or a change of that mix would be taken for one of the columns."""
    weights = np.cumsum(old_peers @ (new_peers.mean(0) / (old_peers.mean(0) + 1e-3)))
    return np.searchsorted(weights, (np.arange(2 * len(weights)) + 0.5) / (2 * len(weights)) * weights[-1])


def _matched(old: Array, old_peers: Array, new: Array, new_peers: Array, prior: Array) -> Array:
    """(width,) for each new column an old one, plus the width if its sign is turned. `prior` is (width, 2 · width)."""
    from scipy.optimize import linear_sum_assignment

    width, old = old.shape[1], np.hstack([old, -old])

    def distances(old_guides: Array, new_guides: Array) -> Array:
        """Between the columns' correlations with the guides, in units of their sampling variance."""
        before, after = old.T @ standardised(old_guides) / len(old), new.T @ standardised(new_guides) / len(new)
        squares = (after * after).sum(1)[:, None] + (before * before).sum(1) - 2 * after @ before.T
        return squares / (2 / len(old) + 1 / len(new))

    def cheapest(cost: Array) -> Array:
        sources = linear_sum_assignment(np.minimum(cost[:, :width], cost[:, width:]))[1]
        return sources + width * (cost[range(width), sources + width] < cost[range(width), sources])

    sources = cheapest(cost := prior + distances(old_peers, new_peers))
    for _ in range(3):  # Once most columns are placed, they guide each other.
        directions = principal_directions(old[:, sources], min(RANK, width), iterations=2)
        sources = cheapest(cost + distances(old[:, sources] @ directions, new @ directions))
    return sources


def _apart(old: Array, new: Array) -> Array:
    """(new, old) how unlike the columns' values are, from 0 for alike: that finds columns that only changed places."""
    old, new = old[4:-4:8, None, :], new[4:-4:8, :, None]
    return ((new - old) ** 2).mean(0) / (old.var(0) + new.var(0) + 1e-30)


def _filled(table: Array) -> Array:
    table = table.astype(np.float64).clip(-1e100, 1e100)
    gaps = np.isnan(table)
    return np.where(gaps, np.nansum(table, 0) / np.maximum((~gaps).sum(0), 1), table)
