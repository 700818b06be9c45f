"""Nearest neighbours among the latest labels, over short and long memories (after SAM-kNN: Losing et al. 2016).

Labels are kept in blocks, in the order they came, and each block offers its one nearest neighbour. A memory is a vote
among the latest so many blocks. One more vote favours the blocks whose neighbours have lately been right, whatever
their age, so that a concept which comes back is recalled.
"""

from collections.abc import Iterable
from functools import cache
from itertools import repeat
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array, Records
from streamcot.features.products import row_by_row
from streamcot.learning.online.history import earlier_rows
from streamcot.learning.windows import Window, joined, thinned_by_age
from streamcot.scoring.model import Model

BLOCK, BLOCKS, BYTES = 32, 96, 16 << 20
LATEST = 8, BLOCK  # the short memories, in labels
MEMORIES = 4, 16, 2 * BLOCKS  # the long ones, in blocks
RANK = 96  # wider vectors are projected at random
GRID = 2.0**14  # Vectors are whole multiples of 1 / GRID, so that distances are exact however they are summed.
RECALL_DECAY, RIGHT, WRONG = 0.85, 0.3, -1.0  # a block's score: its decay for each label, and what a label adds
SMOOTHING = 0.03  # of a vote, beside 1 for the nearest neighbour


class Nearest(NamedTuple):
    """For n records, each among the labels that had come when it was served. The latest come first."""

    counts: Array  # (n,) how many those were
    distances: Array  # (n, BLOCK) squared, to each of the latest labels; inf where there is none
    labels: Array
    blocks: Array  # (n, blocks) their numbers, below 0 where there is none
    block_distances: Array  # (n, blocks) to each one's nearest label
    block_labels: Array


class Neighbours(Struct):
    labelled: Window = field(default_factory=Window)
    arrivals: Array = field(default_factory=lambda: np.empty(0, np.int64))  # (labels,) records served when each came
    scores: Array = field(default_factory=lambda: np.zeros((1, 2 * BLOCKS), np.float32))  # by block, after each label
    vectors: Array | None = None  # (labels, rank + 1) packed as −2v, |v|²; None once the feature maps have changed

    def add(self, new: Window, arrivals: Array, vectors: Array, model: Model) -> None:
        """Take labels, whose `scores` follow with `judge`."""
        self.vectors = np.concatenate([self._packed(model), _pack(vectors)])
        self.labelled, self.arrivals = joined([self.labelled, new]), np.concatenate([self.arrivals, arrivals])

    def nearest(self, vectors: Array, positions: Array, model: Model) -> Nearest:
        packed, labels = self._packed(model), self.labelled.notes["label"]
        counts, n = np.searchsorted(self.arrivals, positions, "right"), len(vectors)
        blocks, first = -(-len(labels) // BLOCK), counts.min()
        distances = np.full((n, blocks * BLOCK), np.inf)
        distances[:, : len(labels)] = np.hstack([vectors, np.ones((n, 1))]) @ packed.T
        distances[:, first:][np.arange(first, blocks * BLOCK) >= counts[:, None]] = np.inf
        rows, lengths = np.arange(n)[:, None], (vectors * vectors).sum(1, keepdims=True)

        def among(columns: Array) -> tuple[Array, Array]:
            inside = columns.clip(0, len(labels) - 1)
            return np.where(columns >= 0, distances[rows, columns.clip(0)] + lengths, np.inf), labels[inside]

        latest = (counts[:, None] - 1) // BLOCK - np.arange(blocks)
        best = latest * BLOCK + distances.reshape(n, blocks, BLOCK).argmin(2)[rows, latest.clip(0)]
        return Nearest(counts, *among(counts[:, None] - 1 - np.arange(BLOCK)), latest, *among(best))

    def judge(self, nearest: Nearest, labels: Array) -> None:
        """Score the blocks by the labels just added: those whose neighbour was near gain or lose the most."""
        gains = _closeness(nearest.block_distances, self._power / 4)
        gains *= np.where(nearest.block_labels == labels[:, None], RIGHT, WRONG)
        scores, (rows, ages) = np.zeros((len(labels), 2 * BLOCKS), np.float32), np.nonzero(nearest.blocks >= 0)
        scores[rows, nearest.blocks[rows, ages]] = gains[rows, ages]
        self.scores = np.concatenate([self.scores, discounted(self.scores[-1], scores, repeat(RECALL_DECAY))])

    def predict(self, nearest: Nearest, classes: int) -> list[Array]:
        """The (n, classes) probabilities of each memory, and then of recall."""
        near, far, power = nearest.distances, nearest.block_distances, self._power
        scores = self.scores[nearest.counts[:, None], nearest.blocks]
        recalled = far * np.exp(-2 / power * scores.astype(float))
        votes = [(near[:, :size], nearest.labels) for size in LATEST]
        votes += [(distances, nearest.block_labels) for distances in (*(far[:, :size] for size in MEMORIES), recalled)]
        return [_vote(_closeness(own, power), labels[:, : own.shape[1]], classes) for own, labels in votes]

    def last_of(self, entities: Array, counts: Array) -> Array:
        """Each entity's last label among the first so many, as a row; -1 if it has none."""
        return earlier_rows(self.labelled.records.entities, entities, counts, 1)[:, 0]

    def correct(self, corrections: list[tuple[int, int]]) -> None:
        notes = self.labelled.notes.copy()
        for key, label in corrections:
            notes["label"][np.flatnonzero(self.labelled.records.keys == key)[-1:]] = label
        self.labelled = Window(self.labelled.records, notes)

    def trim(self) -> Array:
        """Keep within bounds, by giving up every other one of the older blocks. Returns the rows that are left."""
        left = np.arange(len(self.labelled))
        limit = max(self.labelled.room(BLOCKS * BLOCK, BYTES) // BLOCK, 4)
        while (blocks := -(-len(self.labelled) // BLOCK)) > limit:
            kept = thinned_by_age(blocks, limit)
            rows = np.flatnonzero(np.isin(np.arange(len(self.labelled)) // BLOCK, kept))
            scores = np.zeros((len(rows) + 1, 2 * BLOCKS), np.float32)
            scores[:, : len(kept)] = self.scores[np.ix_(np.r_[0, rows + 1], kept)]
            self.labelled, self.arrivals, self.scores = self.labelled.take(rows), self.arrivals[rows], scores
            self.vectors, left = None if self.vectors is None else self.vectors[rows], left[rows]
        return left

    @property
    def _power(self) -> float:
        """Of the inverse squared distance. In more dimensions, distances differ less."""
        assert self.vectors is not None
        return max(1.5, min(self.vectors.shape[1] - 1, 32) ** 0.5)

    def _packed(self, model: Model) -> Array:
        if self.vectors is None:
            self.vectors = _pack(embed(model, self.labelled.records))
        return self.vectors


def embed(model: Model, records: Records) -> Array:
    """(n, rank): the views' vectors side by side. A record's do not depend on which others come with it."""
    ranks = {block.space.views[0]: len(block.head.linear) for block in model.blocks if block.single}
    vectors = np.hstack(
        [np.empty((len(records), 0), np.float32)]
        + [
            model.maps[view](rows, row_by_row).vectors
            if (rows := records.views.get(view)) is not None
            else np.zeros((len(records), ranks[view]), np.float32)
            for view in model.trusted
            if view in ranks
        ]
    )
    if vectors.shape[1] > RANK and len(vectors):
        vectors = row_by_row(vectors, _projection(vectors.shape[1]))
    return np.rint(vectors[:, :RANK].clip(-100, 100).astype(float) * GRID) / GRID


def discounted(start: Array, terms: Array, decays: Iterable[Array | float]) -> Array:
    """The running sum after each of the terms, which it overwrites: s ← decay · s + term."""
    for term, decay in zip(terms, decays, strict=False):
        term += decay * start
        start = term
    return terms


@cache
def _projection(width: int) -> Array:
    return np.linalg.qr(np.random.default_rng(0).standard_normal((width, RANK), np.float32))[0]


def _pack(vectors: Array) -> Array:
    return np.hstack([-2 * vectors, (vectors * vectors).sum(1, keepdims=True)])


def _closeness(distances: Array, power: float) -> Array:
    """1 for the nearest in each row, and 0 for none."""
    return ((distances.min(1, keepdims=True).clip(max=1e30) + 1e-7) / (distances + 1e-7)) ** power


def _vote(weights: Array, labels: Array, classes: int) -> Array:
    cells = np.arange(len(labels))[:, None] * (classes + 1) + np.minimum(labels, classes)  # The last is for new ones.
    votes = np.bincount(cells.ravel(), weights.ravel(), len(labels) * (classes + 1)).reshape(-1, classes + 1)
    shares = votes[:, :classes] + SMOOTHING / classes
    return shares / shares.sum(1, keepdims=True)
