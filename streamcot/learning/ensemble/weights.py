"""Stacking (Wolpert 1992): the members' weights, fitted to their prequential logits.

The served logits are Σ w·logits + bias + c·shift, where shift is the prior shift. Each w is its method's prior weight
times exp(offset). Offsets, bias and c minimise the log loss on recent labels, under a Gaussian prior. That prior
favours the members with few errors, and ties together those of one method, of one view, and of one kind (with the
pool or without).
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array
from streamcot.learning.ensemble.members import Member
from streamcot.learning.ensemble.prequential import PrequentialWindow
from streamcot.learning.methods import METHODS
from streamcot.learning.windows import class_weights
from streamcot.scoring.model import pad_classes, softmax

MEMORY = 66.0  # the fewest labels over which a label's say falls by e
MEMORY_SHARE = 0.2  # of the label window: the more the members have learned, the more slowly they change
MEMORY_CELLS = 4096  # the most of those labels times classes
LABEL_NOISE = 0.02  # the share of labels taken to be wrong, so that no single one sways the weights
VARIANCES = (0.6, 0.4, 0.3, 0.7, 0.1)  # of the offsets: shared by all, by a method, by a view, by a kind; its own
ERROR_EXPONENT = 0.8  # the prior weight of a member goes as this negative power of its errors
BIAS_VARIANCE = 0.15
SHIFT_VARIANCE = 0.25


class StackWeights(Struct, frozen=True):
    weights: dict[str, float] = {}  # by member
    bias: Array = field(default_factory=lambda: np.empty(0, np.float32))  # (classes,)
    shift_coefficient: float = 0.0  # c


def memory(labels: int, classes: int) -> float:
    return max(MEMORY, min(MEMORY_SHARE * labels, MEMORY_CELLS / max(classes, 1)))


@np.errstate(invalid="ignore")  # as in `matmul`
def fit_weights(
    members: Sequence[Member],
    prequential: PrequentialWindow,
    start: StackWeights,
    steps: int,
    memory: float = MEMORY,
    with_shift: bool = False,
) -> StackWeights:
    """The weights after a few damped Gauss-Newton steps from `start`."""
    if not members:
        return StackWeights()
    names = [member.name for member in members]
    prior, precision = _prior(tuple((member.method, member.view) for member in members))
    tested = [i for i, name in enumerate(names) if name in prequential.logits]
    if not tested:
        return StackWeights(dict(zip(names, prior.tolist(), strict=True)))
    offsets = np.log([start.weights.get(name, weight) / weight for name, weight in zip(names, prior, strict=True)])

    logits = np.stack([prequential.logits[names[i]].T for i in tested])  # (members, classes, n)
    absent, classes = np.isnan(logits[:, 0]), logits.shape[1]
    logits[np.broadcast_to(absent[:, None], logits.shape)] = 0
    labels, rows = prequential.notes["label"], np.arange(len(prequential.notes))
    flat, right = logits.reshape(len(tested), -1), logits[:, labels, rows]
    # Down-weight labels whose records lacked some members' views.
    counts = class_weights(prequential.notes, classes)[0] * np.exp(-rows[::-1] / memory)
    counts = (counts * (prior[tested] @ ~absent / prior[tested].sum()) ** 4).astype(np.float32)
    means = np.zeros(len(members))
    means[tested] = _prior_means(logits.max(1) > right, ~absent, counts, prior[tested])

    bias, shift_coefficient, shifts = pad_classes(start.bias, classes), start.shift_coefficient, prequential.shifts.T
    for _ in range(steps):
        weights = (prior * np.exp(offsets))[tested].astype(np.float32)
        probabilities = softmax(((weights @ flat).reshape(classes, -1) + shift_coefficient * shifts).T + bias).T
        likelihood = probabilities[labels, rows]
        trust = counts * likelihood / (likelihood + LABEL_NOISE / classes)
        weighted = logits * probabilities
        expected = weighted.sum(1)
        gradient, hessian = precision @ (offsets - means), precision.copy()
        gradient[tested] += weights * ((expected - right) @ trust)
        fisher = (weighted * trust).reshape(len(tested), -1) @ flat.T - (expected * trust) @ expected.T
        hessian[np.ix_(tested, tested)] += fisher * np.outer(weights, weights)
        step = np.linalg.solve(hessian, gradient)
        offsets -= 0.8 * step / max(1, np.abs(step).max() / 0.7)

        surplus = probabilities @ trust - np.bincount(labels, trust, classes)
        bias = _newton_step(bias, surplus, (probabilities * (1 - probabilities)) @ trust, BIAS_VARIANCE)
        if with_shift:
            mean, square = (probabilities * shifts).sum(0), (probabilities * shifts * shifts).sum(0)
            slope, curvature = (mean - shifts[labels, rows]) @ trust, (square - mean * mean) @ trust
            shift_coefficient = float(_newton_step(shift_coefficient, slope, curvature, SHIFT_VARIANCE))
    return StackWeights(dict(zip(names, (prior * np.exp(offsets)).tolist(), strict=True)), bias, shift_coefficient)


def _prior_means(wrong: Array, present: Array, counts: Array, prior: Array) -> Array:
    """The offsets' prior means. While the ensemble is right its log loss is flat, and blind to a member that is not."""
    errors = (wrong + ~present * (wrong.sum(0) / np.maximum(present.sum(0), 1))) @ counts
    means = -ERROR_EXPONENT * np.log(errors + 2)
    return means - np.average(means, weights=prior)


def _newton_step(value: Array | float, slope: Array, curvature: Array, variance: float) -> Array:
    """Half a Newton step, under a prior about 0."""
    return np.asarray(value - 0.5 * (slope + value / variance) / (curvature + 1 / variance), np.float32)


@lru_cache(maxsize=64)
def _prior(members: tuple[tuple[str, str | None], ...]) -> tuple[Array, Array]:
    """The prior weights, and the precision of the offsets."""
    methods, views = np.array([m[0] for m in members]), np.array([m[1] or "" for m in members])
    twin = np.array([not METHODS[method].uses_pool for method in methods])
    same_method = methods[:, None] == methods
    same_view, same_kind = (views[:, None] == views) & (views != ""), twin[:, None] == twin
    ties = np.broadcast_arrays(1, same_method, same_view, same_kind, np.eye(len(members)))
    covariance = np.tensordot(VARIANCES, np.stack(ties), 1)
    prior, heads = np.array([METHODS[method].prior_weight for method in methods]), same_method.sum(1)
    # A method's heads for several views share some of what they know, so m of them count for m ** 0.25.
    return prior / (prior / heads).sum() / heads**0.75, np.linalg.inv(covariance)
