"""The feature map of one view: its table of numbers, scaled and projected, beside the topics of its terms."""

import numpy as np
from msgspec import Struct, structs

from streamcot.events.batch import Array, Dense, Records, Rows, Sparse
from streamcot.features.components import principal_directions
from streamcot.features.products import Product, matmul
from streamcot.features.relevance import (
    fisher_ratios,
    reliabilities,
    sample_for_test,
    table_significance,
    terms_significance,
)
from streamcot.features.scaling import Scaler, fit_scaler
from streamcot.features.terms import TermMap, Terms, fit_terms, locate

NARROW = 256  # an object with no more columns than this is all table
FIT_ROWS = 512  # enough to place a column's centre and spread
FULL_VOICE = 64  # beyond this many columns, a view's width earns it no more say beside other views
RELEVANCE = 0.5  # the power of a column's Fisher ratio by which it is stretched
RELEVANCE_ROWS = 4096  # enough labels to measure it
TOPICS = 16, 64  # of terms: the least and the most; else 8 for each class
RARE_VIEW = 0.02  # a view that fewer records have, and no label, gets no map


class Columns(Struct, frozen=True):
    """The hashed columns of an object view that are read as a table."""

    hashes: Array  # (width,) sorted
    absent: Array  # (width,) what an absent entry means: NaN for a number that is usually there, else 0

    def table(self, rows: Sparse) -> Array:
        places, known = locate(self.hashes, rows.columns)
        table = self.absent[None].repeat(len(rows.starts) - 1, 0)
        places += np.arange(0, table.size, len(self.absent)).repeat(rows.starts[1:] - rows.starts[:-1])
        table.put(places[known], rows.values[known])
        return table


class Features(Struct, frozen=True):
    """One view of n records as its heads read it. A record without the view has zeros."""

    present: Array  # (n,) bool
    vectors: Array  # (n, rank) float32
    terms: Terms | None  # (n, terms)
    words: Sparse | None = None  # those terms as they came

    def take(self, rows: Array | slice) -> "Features":
        terms = None if self.terms is None else self.terms[rows]
        return Features(self.present[rows], self.vectors[rows], terms, self.words and self.words.take(rows))


def stacked(parts: list[Features]) -> Features:
    """One after another, without their words."""
    terms = None
    if parts[0].terms is not None:
        from scipy.sparse import vstack

        terms = vstack([part.terms for part in parts], "csr")
    return Features(np.concatenate([p.present for p in parts]), np.concatenate([p.vectors for p in parts]), terms)


class FeatureMap(Struct, frozen=True):
    columns: Columns | None
    scaler: Scaler | None
    projection: Array | None  # (width, rank)
    terms: TermMap | None
    topic_gain: float
    reliability: float = 1.0  # less where the labels cannot tell the view from noise, as they can another

    def __call__(self, rows: Rows, product: Product = matmul) -> Features:
        parts, terms, words = [], None, None
        if self.scaler is not None and self.projection is not None:
            parts.append(product(_spread(self.scaler(table_of(rows, self.columns)), rows.present), self.projection))
        if self.terms is not None:
            terms = self.terms.weigh(words := words_of(rows))
            parts.append(self.terms.embed(terms) * np.float32(self.topic_gain))
        return Features(rows.present, parts[0] if len(parts) == 1 else np.hstack(parts), terms, words)


def words_of(rows: Rows) -> Sparse:
    """A view's hashed columns. Beside an array, those of the text that it embeds: none if it embeds none."""
    if isinstance(rows, Sparse):
        return rows
    present = np.zeros(len(rows.present), bool)
    if rows.words is None:
        return Sparse(present, np.zeros(1, np.int64), np.empty(0, np.uint32), np.empty(0))
    present[rows.present] = rows.words.present
    return structs.replace(rows.words, present=present)


def fit_maps(records: Records, labels: Array, rank: int) -> dict[str, FeatureMap]:
    """Fit each view's map. The first records have `labels`."""
    views = {
        key: rows
        for key, rows in sorted(records.views.items())
        if rows.present.mean() >= RARE_VIEW or rows.present[: len(labels)].any()
    }
    texts = {key: words_of(rows) for key, rows in views.items() if _is_text(key, rows, len(labels))}
    topics = int(np.clip(8 * (labels.max(initial=0) + 1), *TOPICS))
    words = fit_terms(list(texts.values()), topics) if texts else None
    maps = {}
    for key, rows in views.items():
        columns, terms = None, words if key in texts else None
        if isinstance(rows, Sparse) and key not in texts:
            columns, terms = _split_object(rows, topics)
        scaler = projection = None
        if isinstance(rows, Dense) or columns is not None:
            scaler, projection = _fit_table(table_of(rows, columns), labels[rows.present[: len(labels)]], rank)
        if scaler is not None or terms is not None:
            tabled = len(columns.hashes) if columns else 0
            voice = np.clip(len(words_of(rows).values) / rows.present.sum() - tabled, 1, FULL_VOICE) if terms else 0
            maps[key] = FeatureMap(columns, scaler, projection, terms, float(np.sqrt(voice)) * 0.7)
    # A view that few labels have is taught by its peers, so those labels are no test of it.
    tested = [key for key in maps if 2 * views[key].present[: len(labels)].sum() > len(labels)]
    significance = {key: _significance(maps[key], views[key], labels) for key in tested if len(tested) > 1}
    for key, share in reliabilities(significance).items():
        maps[key] = structs.replace(maps[key], topic_gain=maps[key].topic_gain * share, reliability=share)
    return maps


def _significance(feature_map: FeatureMap, rows: Rows, labels: Array) -> float:
    """By how many standard deviations the view tells the classes apart better than it does shuffled ones."""
    which = np.flatnonzero(rows.present[: len(labels)])
    which = which[sample_for_test(labels[which], rows.values.size // int(rows.present.sum()))]
    rows, labels, found = rows.take(which), labels[which], []
    if feature_map.scaler is not None:
        found.append(table_significance(feature_map.scaler(table_of(rows, feature_map.columns)), labels))
    if feature_map.terms is not None:
        found.append(terms_significance(feature_map.terms.weigh(words_of(rows)), labels))
    return max(found)


def _is_text(key: str, rows: Rows, labelled: int) -> bool:
    """Words beside an embedding are read once most labels have them, or they would favour those labels' classes."""
    if isinstance(rows, Sparse):
        return key.startswith("text:")
    return rows.words is not None and 2 * words_of(rows).present[:labelled].sum() > rows.present[:labelled].sum()


def _split_object(rows: Sparse, topics: int) -> tuple[Columns | None, TermMap | None]:
    hashes, counts = np.unique(rows.columns, return_counts=True)
    usual = counts > (len(rows.starts) - 1) / 2
    tabled = usual | (len(hashes) <= NARROW)
    absent = np.where(usual & (hashes % 2 == 0), np.nan, 0)
    columns = Columns(hashes[tabled], absent[tabled]) if tabled.any() else None
    return columns, None if tabled.all() else fit_terms([rows], topics, without=hashes[tabled])


def _fit_table(table: Array, labels: Array, rank: int) -> tuple[Scaler, Array]:
    width = table.shape[1]
    sample = table[:: max(1, len(table) // max(FIT_ROWS, 4 * min(rank, width)))]
    scaler = fit_scaler(sample[:: 1 + min(3, width // 256)])
    some = slice(0, len(labels), len(labels) // RELEVANCE_ROWS + 1)
    stretch = fisher_ratios(scaler(table[some]), labels[some]) ** RELEVANCE * np.sqrt(min(1, FULL_VOICE / width))
    stretch = stretch.astype(np.float32)
    if width <= rank:
        return scaler, np.diag(stretch)
    return scaler, stretch[:, None] * principal_directions(scaler(sample) * stretch, rank, iterations=2)


def table_of(rows: Rows, columns: Columns | None) -> Array:
    return columns.table(rows) if columns is not None and isinstance(rows, Sparse) else rows.values


def _spread(values: Array, present: Array) -> Array:
    if len(values) == len(present):
        return values
    spread = np.zeros((len(present), values.shape[1]), values.dtype)
    spread[present] = values
    return spread
