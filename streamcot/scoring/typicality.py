"""How typical each record of a view is: standard scores of its columns, and their Mahalanobis distance.

The covariance is that of probabilistic PCA (Tipping and Bishop 1999): a few principal directions, and equal noise in
all others. Objects and texts are read as a table of their commonest keys and terms.
"""

import numpy as np
from msgspec import Struct, structs

from streamcot.events.batch import Array, Dense, Rows, Sparse
from streamcot.features.components import principal_directions
from streamcot.features.maps import Columns
from streamcot.features.products import Product, matmul
from streamcot.features.scaling import arcsinh
from streamcot.features.terms import VOCABULARY, locate

WATCHED = 128  # keys and terms that get a column each; the rest are counted in sum
TERM_SCALE = 0.4  # the standard deviation that every term is given: a rare one's own would make much of a burst
DIRECTIONS = 16
LEAST_VARIANCE = 0.05  # in any direction, so that a relation between columns may bend a little


class Terms(Struct, frozen=True):
    """Reads an object or a text as a table: its commonest columns, then its length, then its share of unknown ones."""

    columns: Columns
    vocabulary: Array  # sorted hashed columns

    def table(self, rows: Sparse) -> Array:
        table = self.columns.table(structs.replace(rows, values=np.where(rows.columns & 1, 1.0, rows.values)))
        before = (~locate(self.vocabulary, rows.columns)[1]).nonzero()[0].searchsorted(rows.starts)
        lengths, unknown = rows.starts[1:] - rows.starts[:-1], before[1:] - before[:-1]
        return np.column_stack([table, np.log1p(lengths), unknown / np.maximum(lengths, 1)])


class ColumnStatistics(Struct, frozen=True):
    terms: Terms | None
    centre: Array  # (width,) the median
    scale: Array  # (width,) the standard deviation, without outliers
    directions: Array  # (width, rank), each scaled by √(1 − noise / its variance)
    mean: Array  # (width,) of the scores
    noise: float = 1.0  # their variance in any other direction

    def table(self, rows: Rows) -> Array:
        return rows.values if self.terms is None or isinstance(rows, Dense) else self.terms.table(rows)

    def scores(self, table: Array) -> Array:
        """Standard scores, logarithmic beyond about 2 so that no outlier carries a mean. A missing value gets 0."""
        with np.errstate(over="ignore", invalid="ignore"):
            scores = np.multiply(table - self.centre, 0.5 / self.scale, out=np.empty(table.shape, np.float32))
        scores[np.isnan(scores)] = 0
        return 2 * arcsinh(scores.clip(-1e6, 1e6, out=scores))

    def distances(self, scores: Array, product: Product = matmul) -> Array:
        """(n,) log(1 + squared Mahalanobis distance for each column)."""
        centred = scores - self.mean
        along = product(centred, self.directions)
        squares = np.einsum("ij,ij->i", centred, centred) - np.einsum("ij,ij->i", along, along)
        return np.log1p(np.maximum(squares, 0) / np.float32(self.noise * len(self.mean)))


class Gate(Struct, frozen=True):
    """Scales the weight of a view that is broken on some records: a record has less of it the less typical it is."""

    statistics: ColumnStatistics
    limit: float  # the distance within which nearly all sound records lie
    trust: float = 0.0  # the weight that is left far beyond it

    def suspicion(self, rows: Rows, product: Product = matmul) -> Array:
        """(n,) from 0 for a typical record, or one without the view, to 1."""
        scores = np.tile(self.statistics.mean, (len(rows.present), 1))
        scores[rows.present] = self.statistics.scores(self.statistics.table(rows))
        return (4 * (self.statistics.distances(scores, product) - np.float32(self.limit))).clip(0, 1)

    def weight(self, rows: Rows, product: Product = matmul) -> Array:
        return 1 - np.float32(1 - self.trust) * self.suspicion(rows, product)


def fit_gate(rows: Rows) -> Gate:
    """The limit comes from rows that the statistics were not fitted on."""
    statistics = fit_statistics(rows.take(slice(None, None, 2)))
    distances = statistics.distances(statistics.scores(statistics.table(rows.take(slice(1, None, 2)))))
    return Gate(statistics, float(np.quantile(distances, 0.95)))


def fit_statistics(rows: Rows) -> ColumnStatistics:
    terms = _fit_terms(rows) if isinstance(rows, Sparse) else None
    table = terms.table(rows) if terms and isinstance(rows, Sparse) else rows.values
    table = table.astype(np.float64).clip(-1e150, 1e150)
    known = np.maximum((~np.isnan(table)).sum(0), 1)
    ordered, each = np.sort(table, axis=0), np.arange(table.shape[1])
    low, centre, high = (np.nan_to_num(ordered[(share * known).astype(int), each]) for share in (0.02, 0.5, 0.98))
    scale = np.sqrt(np.nansum((table.clip(low, high) - centre) ** 2, 0) / known)
    # A column that hardly ever moves is measured by its few moves, or else by its size.
    scale = np.where(scale > 0, scale, np.nan_to_num(np.fmax.reduce(np.abs(table - centre))) / 4)
    scale = np.where(scale > 1e-300, scale, np.where(centre, 0.05 * np.abs(centre), 0.25) + 1e-300)
    if terms is not None:
        scale[:-2][terms.columns.hashes % 2 == 1] = TERM_SCALE
        scale[-2:] = np.maximum(scale[-2:], TERM_SCALE / 2)
    plain = ColumnStatistics(terms, centre, scale, np.empty(0), np.empty(0))
    scores = plain.scores(table)
    centred = scores - scores.mean(0)
    directions = principal_directions(centred, DIRECTIONS, iterations=2)
    variances = np.mean((centred @ directions) ** 2, 0)
    noise = max(float(centred.var(0).sum() - variances.sum()) / max(len(scale) - len(variances), 1), LEAST_VARIANCE)
    directions *= np.sqrt(1 - noise / np.maximum(variances, noise))
    return structs.replace(plain, directions=directions, mean=scores.mean(0), noise=noise)


def _fit_terms(rows: Sparse) -> Terms:
    hashes, counts = np.unique(np.r_[rows.columns, np.uint32(1)], return_counts=True)
    commonest = np.argsort(-counts, kind="stable")
    watched = np.sort(commonest[:WATCHED])
    number = (hashes[watched] % 2 == 0) & (counts[watched] > (len(rows.starts) - 1) / 2)
    return Terms(Columns(hashes[watched], np.where(number, np.nan, 0)), np.sort(hashes[commonest[:VOCABULARY]]))
