"""The risk rewrite of Hirose, Irobe and Kanamori, for a finite number of unlabelled records.

With priors θ, R_mj the mean loss for label j over class m, and R_Uj the same over unlabelled records:

    R(b) = Σ_m θ_m R_mm + Σ_j b_j (R_Uj − Σ_m θ_m R_mj)

is unbiased for every b. With C_m the covariance of the loss vector within class m, and w_m = θ_m² / n_m:

    S = Σ_m w_m C_m      u = Σ_m w_m C_m e_m      Var R(b) = Σ_m w_m (C_m)_mm − 2 bᵀu + bᵀ (S + C_U / n_U) b
"""

from dataclasses import dataclass

import numpy as np

from streamcot.events.batch import Array

SHRINKAGE = 0.1
"""Of each covariance toward its diagonal. In simulations of 2 to 40 classes, the paper's 0.5 lost the whole gain with
few classes, and this came within a tenth of the best in each."""
RIDGE = 1e-4


@dataclass(frozen=True)
class Rewrite:
    """The moments of a window of losses, from which R(b) and its variance follow for any b."""

    supervised: float  # R(0)
    gaps: Array  # R_Uj − Σ_m θ_m R_mj
    w: Array
    supervised_variance: float
    u: Array
    curvature: Array  # S + C_U / n_U

    def risk(self, b: Array) -> float:
        return float(self.supervised + b @ self.gaps)

    def variance(self, b: Array) -> float:
        return float(self.supervised_variance - 2 * b @ self.u + b @ self.curvature @ b)

    def optimal(self) -> Array:
        return np.linalg.solve(self.curvature + RIDGE * self.w.sum() * np.eye(len(self.u)), self.u)

    def equal_covariance(self) -> Array:
        return self.w / self.w.sum()


def rewrite(losses: Array, labels: Array, unlabelled: Array, priors: Array, shrinkage: float = SHRINKAGE) -> Rewrite:
    """`losses` (labelled, classes) and `unlabelled` (n_U, classes) hold each record's loss for every label."""
    members = np.eye(len(priors))[labels]
    counts = members.sum(0)
    priors = priors * (counts > 0) / priors[counts > 0].sum()
    means = members.T @ losses / np.maximum(counts, 1)[:, None]
    w = priors**2 / np.maximum(counts, 1)
    # Sums over records give S and u with no covariance matrix for each class.
    residuals = losses - means[labels]
    weighted = residuals * (w / np.maximum(counts - 1, 1))[labels, None]
    own = residuals[np.arange(len(labels)), labels]
    diagonal = (weighted * members).T @ own
    curvature = weighted.T @ residuals + np.atleast_2d(np.cov(unlabelled, rowvar=False)) / len(unlabelled)
    return Rewrite(
        supervised=float(priors @ means.diagonal()),
        gaps=unlabelled.mean(0) - priors @ means,
        w=w,
        supervised_variance=float(diagonal.sum()),
        u=(1 - shrinkage) * (weighted.T @ own) + shrinkage * diagonal,
        curvature=(1 - shrinkage) * curvature + shrinkage * np.diag(curvature.diagonal()),
    )
