"""Spaces: the vectors of one or more views side by side, with their closeness to some landmarks."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct

from streamcot.events.batch import Array
from streamcot.features.maps import Features
from streamcot.features.products import Product, matmul

USUAL = 0.7  # a view that this share of records has takes part in the spaces over all views


class Space(Struct, frozen=True):
    views: list[str]
    landmarks: Array  # (rank + 2, landmarks), as `place_landmarks` packs them

    def __call__(self, features: Mapping[str, Features], product: Product = matmul) -> tuple[Array, Array]:
        """The (n, rank) vectors, and their (n, landmarks) closeness to each landmark."""
        vectors = side_by_side(features, self.views)
        return vectors, closeness(vectors, self.landmarks, product)


def side_by_side(features: Mapping[str, Features], views: Sequence[str]) -> Array:
    parts = [features[view].vectors for view in views]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, 1)


def having(features: Mapping[str, Features], views: Sequence[str]) -> Array:
    """Which records have all of these views."""
    return np.logical_and.reduce([features[view].present for view in views])


def usual_views(features: Mapping[str, Features], among: list[str], rows: slice) -> list[str]:
    """The views that most of these records have, all together."""
    views: list[str] = []
    for view in sorted(among, key=lambda view: -features[view].present[rows].sum()):
        if having(features, [*views, view])[rows].mean() >= (USUAL if views else 1e-9):
            views.append(view)
    return sorted(views)


def spread_of(vectors: Array) -> float:
    """The columns' variances, added up over a sample. The floor keeps rounding errors out of a kernel this wide."""
    longest = float(np.vecdot(vectors, vectors).max())
    return max(float(vectors[:: len(vectors) // 256 + 1].var(0).sum()), 0.01 * longest, 1e-6)


def place_landmarks(points: Array, gamma: float) -> Array:
    """Pack points so that one product with (x, |x|², 1) gives −gamma·|x − point|²."""
    packed = np.vstack([2 * points.T, -np.ones((1, len(points))), -(points * points).sum(1)])
    return (gamma * packed).astype(np.float32, order="C")  # BLAS takes twice as long over the other order


def closeness(vectors: Array, landmarks: Array, product: Product = matmul) -> Array:
    """The Gaussian kernel between vectors and landmarks."""
    exponents = product(_lift(vectors), landmarks)
    # The floor keeps results out of the denormal range, where arithmetic is a hundred times slower.
    return np.exp(exponents.clip(-30, 0, out=exponents), out=exponents)


def centres(vectors: Array, count: int) -> Array:
    """Up to `count` points that cover the vectors: an even sample, moved by one step of k-means."""
    points = vectors[np.linspace(0, len(vectors) - 1, min(count, len(vectors))).astype(int)]
    nearest = (_lift(vectors) @ place_landmarks(points, 1)).argmax(1)
    members = np.zeros((len(vectors), len(points)), np.float32)
    members[np.arange(len(vectors)), nearest] = 1
    return (members.T @ vectors + points) / (np.bincount(nearest, minlength=len(points))[:, None] + 1).astype("f4")


def _lift(vectors: Array) -> Array:
    lifted = np.empty((len(vectors), vectors.shape[1] + 2), np.float32)
    lifted[:, :-2], lifted[:, -2], lifted[:, -1] = vectors, np.vecdot(vectors, vectors), 1
    return lifted
