"""The design matrix of a space: its vectors beside their Nyström features, centred and on one scale."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from streamcot.events.batch import Array
from streamcot.features.maps import Features
from streamcot.features.spaces import Space, centres, closeness, having, place_landmarks, side_by_side, spread_of
from streamcot.scoring.model import Head

LINEAR_SHARE = 0.5  # the spread of a space's vectors, beside 1 for its landmarks
GAMMA = 0.5  # over the spread of the vectors
CHUNK = 2048  # rows embedded at a time, which bounds the memory beside the result


@dataclass(frozen=True)
class Basis:
    """A space over n records. Methods fit weights (size, classes) on `x`, whose last column is 1."""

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
