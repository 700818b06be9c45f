"""Text and other open sets of terms: tf-idf over a bounded vocabulary, and its leading topics."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct

from streamcot.events.batch import Array, Sparse
from streamcot.features.components import principal_directions

VOCABULARY = 16_384
INDEX_SHIFT = 15  # leaves enough of a hash's bits for few terms of a vocabulary to share them
TOPIC_RECORDS = 8192  # enough to find the topics
FEW_RECORDS = 200  # among fewer, a term seen once is still worth keeping

Terms = Any  # a scipy.sparse.csr_array; scipy is slow to import, and streams of numbers never need it


def locate(vocabulary: Array, columns: Array) -> tuple[Array, Array]:
    """Where each column is in a sorted vocabulary, and whether it is there at all."""
    places = vocabulary[:-1].searchsorted(columns)
    return places, vocabulary.take(places) == columns


class TermMap(Struct, frozen=True, dict=True):
    vocabulary: Array  # (terms,) sorted hashed columns
    idf: Array  # (terms,)
    topics: Array  # (terms, topics)

    @cached_property
    def _index(self) -> Array:
        """By a hash's leading bits, the place of the first term from there on."""
        counts = np.bincount(self.vocabulary >> INDEX_SHIFT, minlength=1 << 32 - INDEX_SHIFT)
        return np.minimum(counts.cumsum() - counts, len(self.vocabulary) - 1).astype(np.int32)

    def _locate(self, columns: Array) -> tuple[Array, Array]:
        """As `locate`, with a search only for the few hashes that share their leading bits with an earlier term."""
        places = self._index.take(columns >> INDEX_SHIFT)
        found = self.vocabulary.take(places)
        known, later = found == columns, (found < columns).nonzero()[0]
        places[later], known[later] = locate(self.vocabulary, columns[later])
        return places, known

    def weigh(self, rows: Sparse) -> Terms:
        """(n, terms) tf-idf rows of unit length; empty for a record without the view."""
        from scipy.sparse import csr_array

        places, known = self._locate(rows.columns)
        entries, n = known.nonzero()[0], len(rows.present)
        places, counts = places.take(entries), rows.values.take(entries)
        values = (np.copysign(np.log1p(np.abs(counts)), counts) * self.idf.take(places)).astype(np.float32)
        bounds, starts = entries.searchsorted(rows.starts), np.zeros(n + 1, np.int32)
        lengths = starts[1:][rows.present] = bounds[1:] - bounds[:-1]
        squares = np.add.reduceat(values * values, bounds[:-1][lengths > 0])
        values /= np.sqrt(squares + np.float32(1e-30)).repeat(lengths[lengths > 0])
        return csr_array((values, places, starts.cumsum(dtype=np.int32)), (n, len(self.vocabulary)))

    def embed(self, terms: Terms) -> Array:
        """(n, topics) rows of unit length."""
        topics = terms @ self.topics
        return topics / (np.sqrt((topics * topics).sum(1, keepdims=True)) + np.float32(1e-6))


def fit_terms(views: Sequence[Sparse], topics: int, without: Array | None = None) -> TermMap | None:
    """One map for views of the same records, so that a word learned in a body is known in a title."""
    columns, counts = np.unique(np.concatenate([rows.columns for rows in views]), return_counts=True)
    records = sum(len(rows.starts) - 1 for rows in views)
    usable = counts >= (1 if records < FEW_RECORDS else 2)
    if without is not None:
        usable &= ~np.isin(columns, without)
    if not usable.any():
        return None
    kept = np.sort(np.argsort(-counts * usable, kind="stable")[: min(VOCABULARY, usable.sum())])
    plain = TermMap(columns[kept], np.log((records + 1) / counts[kept]), np.empty(0))
    some = slice(None, None, len(views[0].present) // TOPIC_RECORDS + 1)
    documents = sum(plain.weigh(rows.take(some)) for rows in views)
    return TermMap(plain.vocabulary, plain.idf, principal_directions(documents, topics, iterations=3))
