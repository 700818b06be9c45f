"""Matrix products whose rounding does not depend on how a stream was cut into batches.

BLAS sums in another order for each shape of matrix, and a refit can blow up a difference in the last digit.
"""

from collections.abc import Callable

import numpy as np

from streamcot.events.batch import Array

TILE = 64  # rows

Product = Callable[[Array, Array], Array]
"""From (n, m) rows and (m, k) weights to rows @ weights."""


@np.errstate(invalid="ignore")  # OpenBLAS raises this flag on some products of finite numbers.
def matmul(rows: Array, weights: Array) -> Array:
    """For rows that are always taken together, or whose last digits do not matter."""
    return rows @ weights


def row_by_row(rows: Array, weights: Array) -> Array:
    """For any rows. It takes twice as long."""
    return matmul(rows[:, None], weights)[:, 0]


def tiled(position: int, rows: Array, weights: Array) -> Array:
    """For the records from this position on, in tiles that their positions fix."""
    n, before = len(rows), position % TILE
    if before or n % TILE:
        padded = np.zeros((before + n + -(before + n) % TILE, rows.shape[1]), rows.dtype)
        padded[before : before + n], rows = rows, padded
    return matmul(rows.reshape(-1, TILE, rows.shape[1]), weights).reshape(len(rows), -1)[before : before + n]
