"""Principal directions, by randomised subspace iteration (Halko, Martinsson and Tropp 2011)."""

from typing import Any

import numpy as np

from streamcot.events.batch import Array

OVERSAMPLING = 8


def principal_directions(matrix: Any, rank: int, iterations: int) -> Array:
    """The (width, at most rank) leading right singular vectors of a dense or sparse float32 matrix."""
    size = min(rank + OVERSAMPLING, *matrix.shape)
    basis = np.random.default_rng(0).standard_normal((matrix.shape[1], size), np.float32)
    for _ in range(iterations):
        basis = _orthonormal(matrix.T @ (matrix @ basis))
    projected = matrix @ basis
    return basis @ np.linalg.eigh(projected.T @ projected)[1][:, -rank:]


def _orthonormal(basis: Array) -> Array:
    """Through the small Gram matrix, which is many times quicker than a QR decomposition of a tall one."""
    tall = basis.astype(np.float64)
    values, vectors = np.linalg.eigh(tall.T @ tall)
    return (tall @ (vectors / np.sqrt(values.clip(0) + 1e-12 * values[-1] + 1e-30))).astype(np.float32)
