"""Reading a window of one view as a few figures for each column, whether it holds arrays, objects or text."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from streamcot.events.batch import Array, Dense, Rows, Sparse
from streamcot.features.components import principal_directions
from streamcot.features.maps import Columns
from streamcot.features.terms import VOCABULARY, locate

ASPECTS = LEVEL, SPREAD, GAPS, REPEATS = range(4)
FLOOR = 0.3  # the least move that matters: in standard deviations for level and spread, and twice any share
ERRORS = 4.0  # standard errors are no move either, so that a few outliers never make one
WATCHED = 128  # the commonest keys and terms are watched one by one, and the rest in sum
TERM_SCALE = 0.4  # the standard deviation that every term is given: a rare one's own would make much of a burst
DIRECTIONS = 8


class Terms(Struct, frozen=True):
    """Reads an object or a text as a table: its commonest columns, then its length, then its share of unknown ones."""

    columns: Columns
    vocabulary: Array  # sorted hashed columns

    def table(self, rows: Sparse) -> Array:
        table, lengths = self.columns.table(rows), np.diff(rows.starts)
        table = np.where(self.columns.hashes % 2 == 1, table != 0, table)
        unknown = np.diff(np.r_[0, np.cumsum(~locate(self.vocabulary, rows.columns)[1])][rows.starts])
        return np.column_stack([table, np.log1p(lengths), unknown / np.maximum(lengths, 1)])

    def named(self, column: int, rows: Sparse, names: Mapping[int, str]) -> list[str]:
        if column == len(self.columns.hashes):
            return ["(length)"]
        hashes = self.columns.hashes[column : column + 1]
        if not len(hashes):
            unknown = rows.columns[~locate(self.vocabulary, rows.columns)[1]]
            hashes, counts = np.unique(unknown, return_counts=True)
            hashes = hashes[np.argsort(-counts, kind="stable")[:3]]
        return [names.get(column, f"#{column:08x}") for column in hashes.tolist()] or ["(new terms)"]


class Ruler(Struct, frozen=True):
    terms: Terms | None
    centre: Array  # (width,)
    gain: Array  # (width,) half the inverse of each column's standard deviation
    directions: Array  # (width, DIRECTIONS) along which the columns usually vary together

    def measure(self, rows: Rows) -> tuple[Array, Array]:
        """The figures, and the least move in each that matters.

        Both are (4 · width + 1,): each of the `ASPECTS` for every column, then the variance along `directions`.
        """
        scores, gaps = _scores(_table(rows, self.terms), self.centre, self.gain)
        n, width = scores.shape
        mean = np.full(n, 1 / n, np.float32)
        repeats = mean[1:] @ (scores[1:] == scores[:-1])
        level = mean @ scores
        scores -= level
        variance, along = np.einsum("ij,ij->j", scores, scores) / n, (scores @ self.directions).ravel()
        together = along @ along / n / (variance.sum() + 1e-6)
        slope = np.cosh(level)  # Undoing the bend keeps a move as plain far from the centre as near it.
        deviation = mean @ np.abs(scores, out=scores)
        figures = 2 * np.concatenate([np.sinh(level), 1.5 * slope * deviation, gaps, repeats, [together]])
        floor = np.full(len(figures), FLOOR)
        floor[:width] = np.maximum(2 * ERRORS * slope * np.sqrt(variance / n), FLOOR)
        floor[width : 2 * width] = np.maximum(3 * ERRORS * slope * np.sqrt(np.abs(variance - deviation**2) / n), FLOOR)
        floor[2 * width : -1] = 2 * FLOOR
        return figures, floor

    def named(self, column: int, rows: Rows, names: Mapping[int, str]) -> list[str]:
        if self.terms is None or isinstance(rows, Dense):
            return [f"[{column}]"]
        return self.terms.named(column, rows, names)


def fit_ruler(rows: Rows) -> Ruler:
    terms = _fit_terms(rows) if isinstance(rows, Sparse) else None
    table = _table(rows, terms).astype(np.float64).clip(-1e150, 1e150)
    known = np.maximum((~np.isnan(table)).sum(0), 1)
    ordered, each = np.sort(table, axis=0), np.arange(table.shape[1])
    low, centre, high = (np.nan_to_num(ordered[(share * known).astype(int), each]) for share in (0.02, 0.5, 0.98))
    scale = np.sqrt(np.nansum((table.clip(low, high) - centre) ** 2, 0) / known)
    # A column that hardly ever moves is measured by its few moves, or else by its size.
    scale = np.where(scale > 0, scale, np.nan_to_num(np.fmax.reduce(np.abs(table - centre))) / 4)
    scale = np.where(scale > 1e-300, scale, np.where(centre, 0.05 * np.abs(centre), 0.25) + 1e-300)
    if terms is not None:
        scale[:-2][terms.columns.hashes % 2 == 1] = TERM_SCALE
        scale[-2:] = np.maximum(scale[-2:], 0.2)
    scores, rank = _scores(table, centre, 0.5 / scale)[0], min(DIRECTIONS, (len(scale) + 3) // 4)
    return Ruler(terms, centre, 0.5 / scale, principal_directions(scores - scores.mean(0), rank, iterations=2))


def _fit_terms(rows: Sparse) -> Terms:
    hashes, counts = np.unique(np.r_[rows.columns, np.uint32(1)], return_counts=True)
    commonest = np.argsort(-counts, kind="stable")
    watched = np.sort(commonest[:WATCHED])
    number = (hashes[watched] % 2 == 0) & (counts[watched] > (len(rows.starts) - 1) / 2)
    return Terms(Columns(hashes[watched], np.where(number, np.nan, 0)), np.sort(hashes[commonest[:VOCABULARY]]))


def _table(rows: Rows, terms: Terms | None) -> Array:
    return rows.values if terms is None or isinstance(rows, Dense) else terms.table(rows)


def _scores(table: Array, centre: Array, gain: Array) -> tuple[Array, Array]:
    """Standard scores, bent so that no outlier can carry a window, and each column's share of gaps."""
    with np.errstate(over="ignore", invalid="ignore"):
        scores = np.multiply(table - centre, gain, out=np.empty(table.shape, np.float32))
    np.arcsinh(scores.clip(-1000, 1000, out=scores), out=scores)
    gaps = np.isnan(scores)
    if not gaps.any():
        return scores, np.zeros(len(centre))
    scores[gaps] = 0
    return scores, gaps.mean(0)
