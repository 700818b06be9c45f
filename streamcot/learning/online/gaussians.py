"""Gaussian classes with a shared covariance, over several views side by side: linear discriminant analysis."""

import numpy as np
from msgspec import Struct

from streamcot.events.batch import Array

SHRINKAGE = 0.02  # of the covariance toward a sphere


class Gaussians(Struct, frozen=True):
    means: Array  # (classes, columns)
    covariance: Array  # (columns, columns) within classes

    def marginal(self, columns: Array) -> "Gaussians":
        return Gaussians(self.means[:, columns], self.covariance[np.ix_(columns, columns)])

    def shrunk(self) -> Array:
        size = len(self.covariance)
        return self.covariance + (SHRINKAGE * np.trace(self.covariance) / size + 1e-6) * np.eye(size)

    def discriminant(self) -> tuple[Array, Array]:
        """The weights and the bias that give log N(x; μ_k, Σ), up to a term that all classes share."""
        weights = np.linalg.solve(self.shrunk(), self.means.T)
        return weights, -0.5 * (self.means.T * weights).sum(0)


def fit_gaussians(x: Array, soft: Array) -> Gaussians:
    """From (n, classes) soft labels."""
    means = soft.T @ x / (soft.sum(0)[:, None] + 1e-6)
    return Gaussians(means, scatter(x, soft, means) / soft.sum())


def scatter(x: Array, soft: Array, means: Array) -> Array:
    """Σ_i Σ_k soft_ik (x_i − μ_k)(x_i − μ_k)ᵀ"""
    across = x.T @ soft @ means
    return (x.T * soft.sum(1)) @ x - across - across.T + (means.T * soft.sum(0)) @ means


def misfit(x: Array, means: Array, whitening: Array) -> Array:
    """(n,) log(1 + the squared Mahalanobis distance to the nearest class). The mix of classes hardly moves it."""
    x, means = x @ whitening, means @ whitening
    return np.log1p(((x * x).sum(1) + ((means * means).sum(1) - 2 * x @ means.T).min(1)).clip(0))
