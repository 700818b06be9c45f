"""What every learner of a round is given: labelled records, then the pool, in whitened coordinates."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from streamcot.events.batch import Array
from streamcot.features.maps import Features
from streamcot.features.spaces import Space, centres, closeness, having, place_landmarks, side_by_side, spread_of
from streamcot.learning.priors import alignment
from streamcot.learning.windows import balanced
from streamcot.scoring.model import Head, softmax

LINEAR_SHARE = 0.5  # the spread of a space's vectors, beside 1 for its landmarks
GAMMA = 0.5  # over the spread of the vectors
CHUNK = 2048  # rows embedded at a time, which bounds the memory beside the result


@dataclass(frozen=True)
class Basis:
    """A space over the lesson's n records. Learners fit weights (size, classes) on `x`, whose last column is 1."""

    space: Space
    present: Array  # (n,) bool
    x: Array  # (n, size) float32, centred; zeros where a view is absent
    gain: float
    whitening: Array  # (landmarks, landmarks)
    means: Array  # (size − 1,)
    inverses: dict[int, Array] = field(default_factory=dict)

    @cached_property
    def covariance(self) -> Array:
        return (self.x.T @ self.x).astype(np.float64) / self.present.sum()

    def preconditioner(self, weight: float, penalty: float) -> Array:
        """The inverse of weight · covariance + penalty, for the nearest power of 4, since fits can share it."""
        if (power := round(np.log2(weight) / 2)) not in self.inverses:
            curvature = self.covariance * 4.0**power + penalty * np.eye(len(self.covariance))
            self.inverses[power] = np.linalg.inv(curvature).astype(np.float32)
        return self.inverses[power]

    @property
    def rank(self) -> int:
        return len(self.means) - len(self.whitening)

    def embed(self, features: Mapping[str, Features], rows: Array) -> Array:
        """`x` for some other records, which have the views."""
        x = np.ones((len(rows), len(self.means) + 1), np.float32)
        for start in range(0, len(rows), CHUNK):
            some = slice(start, start + CHUNK)
            vectors, local = self.space({view: features[view].take(rows[some]) for view in self.space.views})
            x[some, :-1] = np.hstack([vectors * np.float32(self.gain), local @ self.whitening]) - self.means
        return x

    def head(self, weights: Array, terms: Mapping[str, Array] | None = None) -> Head:
        rank = self.rank
        bias = weights[-1] - self.means @ weights[:-1]
        return Head(weights[:rank] * np.float32(self.gain), self.whitening @ weights[rank:-1], bias, dict(terms or {}))


def fit_basis(features: Mapping[str, Features], views: list[str], landmarks: int) -> Basis:
    present = having(features, views)
    rows = slice(None) if present.all() else present
    vectors = side_by_side(features, views)[rows]
    spread = spread_of(vectors)
    points = centres(vectors[:: len(vectors) // (8 * landmarks) + 1], landmarks)
    space = Space(views, place_landmarks(points, GAMMA / spread))

    # Nyström features: their products approximate the kernel.
    kernel = closeness(points, space.landmarks)
    factor = np.linalg.cholesky(kernel.astype(np.float64) + 1e-3 * np.eye(len(points)))
    whitening = np.linalg.inv(factor).T.astype(np.float32)
    local = closeness(vectors, space.landmarks) @ whitening
    local_gain, gain = np.float32(1 / np.sqrt(spread_of(local) + 1e-4)), LINEAR_SHARE / np.sqrt(spread)
    local *= local_gain
    x, rank = np.zeros((len(present), vectors.shape[1] + len(points) + 1), np.float32), vectors.shape[1]
    means = np.r_[_mean(vectors) * np.float32(gain), _mean(local)]
    local -= means[rank:]
    x[rows, :rank], x[rows, rank:-1], x[rows, -1] = vectors * np.float32(gain) - means[:rank], local, 1
    return Basis(space, present, x, gain, whitening * local_gain, means)


def _mean(rows: Array) -> Array:
    return np.full(len(rows), 1 / len(rows), np.float32) @ rows  # several times quicker than `mean`


@dataclass(frozen=True)
class Labels:
    """The whole label window, of which a lesson may hold only a part."""

    features: dict[str, Features]
    labels: Array  # (n,)
    weights: Array  # (n,)
    classes: int

    def targets(self, rows: Array | slice, weights: Array | None = None) -> Array:
        """(rows, classes) one-hot, times the weights."""
        weights = self.weights[rows] if weights is None else weights
        return np.eye(self.classes, dtype=np.float32)[self.labels[rows]] * weights[:, None]

    def some(self, count: int) -> tuple[Array, Array]:
        """The rows of at most `count` labels from all classes, and weights with mean 1 that keep the class mix."""
        rows = balanced(self.labels, count)
        weights = self.weights[rows] * (np.bincount(self.labels) / np.bincount(self.labels[rows]))[self.labels[rows]]
        return rows, (weights / weights.mean()).astype(np.float32)


@dataclass(frozen=True)
class Lesson:
    features: dict[str, Features]  # of n records: the labelled ones, then the pool
    bases: dict[str, Basis]  # by view
    teachers: list[str]  # the views that are not benched
    targets: Array  # (labelled, classes) one-hot
    weights: Array  # (labelled,) with mean 1
    priors: Array  # (classes,)
    trust: Array  # (classes,) how far predictions are moved toward the priors
    typical: Array  # (n,) bool: an even sample of the pool from the period of the labels

    @property
    def labelled(self) -> int:
        return len(self.targets)

    def align(self, logits: Array, known: Array) -> Array:
        """The bias that brings predictions for the `known` records into line with the priors."""
        return alignment(logits[self.typical & known], self.priors, self.trust)

    def soft_labels(self, logits: Array, known: Array) -> Array:
        """(n, classes): the labels, then aligned predictions; zeros where there is neither."""
        soft = softmax(logits + self.align(logits, known))
        soft[~known] = 0
        soft[: self.labelled] = self.targets
        return soft

    def vote(self, logits: Mapping[str, Array], without: str | None = None) -> tuple[Array, Array]:
        """The pooled logits of the teachers but one, and the records that any of them has."""
        voters = [view for view in self.teachers if view in logits and view != without]
        count = sum((self.features[view].present for view in voters), np.zeros(len(self.typical), np.float32))
        total = sum((logits[view] for view in voters), np.zeros((len(count), len(self.priors)), np.float32))
        return total / np.sqrt(np.maximum(count, 1))[:, None], count > 0


def median_margin(logits: Array) -> np.float32:
    """The usual lead of the likeliest class over the next."""
    ordered = np.sort(logits[:: max(1, len(logits) // 500)], axis=1)
    margins = ordered[:, -1] - ordered[:, -2]
    return np.float32(max(np.median(margins), margins.mean() / 2, 1e-3))
