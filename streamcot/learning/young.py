"""The rewritten risk where real labels come late, and the default label is never sent.

Records whose wait is over are *settled*, and give the supervised risk. Of *young* ones, a share F of the real labels P
has come, and the same share of a sample U of the others has been given the default label. Those of U whose real label
is still to come add up to (1 − F) of P. So with ℓ₊ and ℓ₋ the losses for the real and the default label,

    R_settled = (Σ_P ℓ₊ + Σ_N ℓ₋) / n_settled
    R_young   = (Σ_P ℓ₊ + Σ_U ℓ₋ − Σ_P (1 − F) ℓ₋) / n_young
    R(b)      = (1 − b) R_settled + b R_young

is unbiased for every b. It is the two-class form of `learning/risk.py`, and its variance is least at
b = Var R_settled / (Var R_settled + Var R_young). Both follow from the moments of (ℓ₊, ℓ₋) in the prequential window.
"""

import numpy as np
from msgspec import Struct

from streamcot.events.batch import Array, Label
from streamcot.learning.draws import Purpose, draws
from streamcot.learning.ensemble.prequential import PrequentialWindow
from streamcot.learning.windows import Window
from streamcot.scoring.model import Model
from streamcot.scoring.scorer import score

ENOUGH = 10  # labels of each kind, for their losses' covariance
MOST_TAKEN = 0.5  # of a default label's weight, or a model that wrongly flags something would silence its refutation
SURE = 1e-3  # No probability is taken to be closer to 0 or 1.


class Young(Struct, frozen=True):
    """The periods of the stream whose wait is not over."""

    starts: list[int] = []  # the position at which each begins
    arrived: list[float] = []  # F for each
    default: Label | None = None

    def has(self, positions: Array) -> Array:
        return positions >= self.starts[0] if self.starts else np.zeros(len(positions), bool)

    def arrived_at(self, positions: Array) -> Array:
        return np.array([1, *self.arrived])[np.searchsorted(self.starts, positions, side="right")]


def rewritten(labelled: Window, young: Young, default: int | None, model: Model, tested: PrequentialWindow) -> Window:
    """The labels, weighted so that a weighted loss over them is R(b). `default` is that label's class.

    Negative weights would let a flexible model drive the risk below zero. So the last sum of R_young is taken off the
    weights of U instead, from each record by the model's chance that its real label is still to come.
    """
    notes = labelled.notes.copy()
    is_young, real, arrived = (
        young.has(notes["position"]),
        notes["label"] != default,
        young.arrived_at(notes["position"]),
    )
    unlabelled, weights = np.flatnonzero(is_young & ~real), notes["weight"]
    if default is None or default >= len(model.classes) or not len(unlabelled) or not real.any():
        return labelled
    chance = score(model, labelled.records.take(unlabelled)).probabilities[:, default].clip(SURE, 1 - SURE)
    shares = (1 - chance) * (1 - arrived[unlabelled]) / (1 - (1 - chance) * arrived[unlabelled])
    shares *= weights[real] @ (1 - arrived[real]) / (weights[unlabelled] @ shares + 1e-9)
    weights[unlabelled] *= 1 - np.minimum(shares, MOST_TAKEN)
    if not is_young.all():
        b = coefficient(labelled.notes, young, default, tested)
        weights[is_young] *= b / (1 - b) * weights[~is_young].sum() / weights[is_young].sum()
    # A method with room for only some labels takes each class's last. Shuffled, those are all from the same period.
    return Window(labelled.records, notes).take(np.argsort(draws(notes["position"], Purpose.HISTORY)))


def coefficient(notes: Array, young: Young, default: int, tested: PrequentialWindow) -> float:
    """The b of least variance. Until the window has both kinds of label, each record counts alike."""
    weights, real = notes["weight"].astype(float), notes["label"] != default
    is_young, arrived = young.has(notes["position"]), young.arrived_at(notes["position"])
    sizes, was_real = np.bincount(is_young, weights), tested.notes["label"] != default
    if min(was_real.sum(), (~was_real).sum()) < ENOUGH or tested.labelled.shape[1] <= default:
        return float(sizes[1] / sizes.sum())
    chance = tested.labelled[:, default].clip(SURE, 1 - SURE)
    losses = -np.log([1 - chance, chance])  # (ℓ₊, ℓ₋)
    # Both parts are given the same prior, or a period would count for less because it has more real labels.
    prior, covariance, variances = weights[real].sum() / sizes.sum(), np.cov(losses[:, was_real]), []
    for kind, size in enumerate(sizes):
        part, own = is_young == kind, ~was_real & (young.has(tested.notes["position"]) == kind)
        terms = np.array([1, np.average(arrived[part], weights=weights[part]) - 1])
        of_real = prior * _mean(weights[part & real]) * terms @ covariance @ terms
        of_default = (
            (1 - prior) * _mean(weights[part & ~real]) * losses[1, own if own.sum() >= ENOUGH else ~was_real].var()
        )
        variances.append((of_real + of_default + 1e-9) / size)
    return float(variances[0] / sum(variances))


def _mean(weights: Array) -> float:
    return float(weights.mean()) if len(weights) else 1.0
