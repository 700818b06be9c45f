"""Kernel ridge on the latest labels. It is cheap enough to refit between rounds, so labels take effect at once."""

from collections.abc import Mapping
from itertools import product

import numpy as np
from msgspec import Struct

from streamcot.events.batch import Array
from streamcot.features.maps import Features
from streamcot.features.spaces import Space, closeness, having, place_landmarks, side_by_side
from streamcot.scoring.model import Head

ANCHORS = 192
SHARPNESS = 8.0  # turns scores between 0 and 1 into logits
GAMMAS = (0.5,)
DRIFTS = (0.0, 0.15)
NOISES = np.array([0.01, 0.03, 0.1, 0.3, 1.0])
TAU = 30


class Kernel(Struct, frozen=True):
    """exp(−gamma·|x − x'|²) · (1 + drift · exp(−|t − t'| / span)) + noise, where t is the position in the stream."""

    views: list[str]
    gamma: float
    drift: float
    span: float
    noise: float

    def matrix(self, vectors: Array, positions: Array) -> Array:
        matrix = closeness(vectors, place_landmarks(vectors, self.gamma)).astype(np.float64)
        return matrix * self.nearness(positions[:, None] - positions) if self.drift else matrix

    def nearness(self, gaps: Array) -> Array:
        return 1 + self.drift * np.exp(np.abs(gaps) / -self.span)


def choose_kernel(
    features: Mapping[str, Features], views: list[str], notes: Array, classes: int, sample: Array
) -> Kernel:
    """The kernel with the least leave-one-out error on these labels."""
    vectors, positions, targets = _examples(features, views, notes, classes)
    targets -= targets.mean(0)
    spread = float(sample.var(0).sum()) + 1e-6
    span = max(TAU * float(np.ptp(positions)) / len(positions), 1)
    best = []
    for gamma, drift in product(GAMMAS, DRIFTS):
        values, basis = np.linalg.eigh(Kernel(views, gamma / (2 * spread), drift, span, 0).matrix(vectors, positions))
        rotated = basis.T @ targets
        for noise in NOISES:
            inverse = 1 / (values.clip(0) + noise)
            residuals = (basis * inverse) @ rotated / ((basis * basis) @ inverse)[:, None]
            error = (residuals**2).sum() * (1 + 0.3 / len(targets) * np.log(noise / 0.05) ** 2) * (1.02 if drift else 1)
            best.append((error, gamma / (2 * spread), drift, noise))
    _, gamma, drift, noise = min(best)
    return Kernel(views, gamma, drift, span, float(noise))


def kernel_ridge(kernel: Kernel, features: Mapping[str, Features], notes: Array, classes: int) -> tuple[Space, Head]:
    vectors, positions, targets = _examples(features, kernel.views, notes, classes)
    mean = targets.mean(0)
    matrix = kernel.matrix(vectors, positions) + kernel.noise * np.eye(len(vectors))
    local = np.linalg.solve(matrix, targets - mean) * kernel.nearness(positions - positions.max())[:, None]
    linear = np.zeros((vectors.shape[1], classes), np.float32)
    head = Head(linear, (SHARPNESS * local).astype(np.float32), (SHARPNESS * (mean - 1 / classes)).astype(np.float32))
    return Space(kernel.views, place_landmarks(vectors, kernel.gamma)), head


def _examples(
    features: Mapping[str, Features], views: list[str], notes: Array, classes: int
) -> tuple[Array, Array, Array]:
    rows = np.flatnonzero(having(features, views))
    targets = np.zeros((len(rows), classes))
    targets[np.arange(len(rows)), notes["label"][rows]] = 1
    return side_by_side(features, views)[rows], notes["position"][rows], targets
