"""The referee: weighs the panel's members by how they did on each label before that label was learned.

The served logits are Σ w·logits + bias + tilt·swing. Each w is a standing weight times exp(offset). Offsets, bias and
tilt minimise the log loss on recent labels, under a Gaussian prior. That prior favours the members with few errors, and
ties together those of one learner, of one view, and of one kind.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array
from streamcot.learning.evidence import Evidence
from streamcot.learning.panel import LABELS_ONLY, Member, pad_classes
from streamcot.learning.windows import class_weights
from streamcot.scoring.model import softmax

DECAY = 0.985  # for each later label
SLIP = 0.02  # the share of labels taken to be wrong, so that no single one sways the weights
STANDING = {
    "logistic": 0.03,
    "bayes": 0.1,
    "joint": 0.15,
    "linear": 0.2,
    "kernel": 0.25,
    "river": 0.15,
    "cotraining": 0.1,
    "rewrite": 0.03,
    "co_em": 0.2,
    "bayes_em": 1.2,
    "propagation": 0.25,
}
VARIANCES = (0.6, 0.4, 0.3, 0.7, 0.1)  # of the offsets: shared by all, by a learner, by a view, by a kind; its own
MERIT = 0.8  # the prior weight of a member goes as this negative power of its errors
BIAS_VARIANCE = 0.15
TILT_VARIANCE = 0.25


class Ruling(Struct, frozen=True):
    weights: dict[str, float] = {}  # by member
    bias: Array = field(default_factory=lambda: np.empty(0, np.float32))  # (classes,)
    tilt: float = 0.0


@np.errstate(invalid="ignore")  # as in `product`
def weigh(members: Sequence[Member], evidence: Evidence, start: Ruling, steps: int, tilting: bool = False) -> Ruling:
    """The ruling after a few damped Gauss-Newton steps from `start`."""
    if not members:
        return Ruling()
    standing, precision = _prior(tuple((member.learner, member.view) for member in members))
    names = [member.name for member in members]
    heard = [i for i, name in enumerate(names) if name in evidence.logits]
    if not heard:
        return Ruling(dict(zip(names, standing.tolist(), strict=True)))
    offsets = np.log([start.weights.get(name, weight) / weight for name, weight in zip(names, standing, strict=True)])

    logits = np.stack([evidence.logits[names[i]].T for i in heard])  # (members, classes, n)
    absent, classes = np.isnan(logits[:, 0]), logits.shape[1]
    logits[np.broadcast_to(absent[:, None], logits.shape)] = 0
    labels, rows = evidence.notes["label"], np.arange(len(evidence.notes))
    flat, right = logits.reshape(len(heard), -1), logits[:, labels, rows]
    # A label counts as far as the members had an opinion on it.
    counts = class_weights(evidence.notes, classes)[0] * DECAY ** rows[::-1]
    counts = (counts * (standing[heard] @ ~absent / standing[heard].sum()) ** 4).astype(np.float32)
    merits = np.zeros(len(members))
    merits[heard] = _merits(logits.max(1) > right, ~absent, counts, standing[heard])

    bias, tilt, swings = pad_classes(start.bias, classes), start.tilt, evidence.swings.T
    for _ in range(steps):
        weights = (standing * np.exp(offsets))[heard].astype(np.float32)
        probabilities = softmax(((weights @ flat).reshape(classes, -1) + tilt * swings).T + bias).T
        likelihood = probabilities[labels, rows]
        trust = counts * likelihood / (likelihood + SLIP / classes)
        weighted = logits * probabilities
        expected = weighted.sum(1)
        gradient, hessian = precision @ (offsets - merits), precision.copy()
        gradient[heard] += weights * ((expected - right) @ trust)
        fisher = (weighted * trust).reshape(len(heard), -1) @ flat.T - (expected * trust) @ expected.T
        hessian[np.ix_(heard, heard)] += fisher * np.outer(weights, weights)
        step = np.linalg.solve(hessian, gradient)
        offsets -= 0.8 * step / max(1, np.abs(step).max() / 0.7)

        surplus = probabilities @ trust - np.bincount(labels, trust, classes)
        bias = _nudged(bias, surplus, (probabilities * (1 - probabilities)) @ trust, BIAS_VARIANCE)
        if tilting:
            mean, square = (probabilities * swings).sum(0), (probabilities * swings * swings).sum(0)
            slope, curvature = (mean - swings[labels, rows]) @ trust, (square - mean * mean) @ trust
            tilt = float(_nudged(tilt, slope, curvature, TILT_VARIANCE))
    return Ruling(dict(zip(names, (standing * np.exp(offsets)).tolist(), strict=True)), bias, tilt)


def _merits(wrong: Array, spoke: Array, counts: Array, standing: Array) -> Array:
    """The offsets' prior means. While the panel is right its log loss is flat, and blind to a member that is not."""
    errors = (wrong + ~spoke * (wrong.sum(0) / np.maximum(spoke.sum(0), 1))) @ counts
    merits = -MERIT * np.log(errors + 2)
    return merits - np.average(merits, weights=standing)


def _nudged(value: Array | float, slope: Array, curvature: Array, variance: float) -> Array:
    """Half a Newton step, under a prior about 0."""
    return np.asarray(value - 0.5 * (slope + value / variance) / (curvature + 1 / variance), np.float32)


@lru_cache(maxsize=64)
def _prior(members: tuple[tuple[str, str | None], ...]) -> tuple[Array, Array]:
    """The standing weights, and the precision of the offsets."""
    learners, views = np.array([m[0] for m in members]), np.array([m[1] or "" for m in members])
    twin = np.isin(learners, LABELS_ONLY)
    same_learner = learners[:, None] == learners
    same_view, same_kind = (views[:, None] == views) & (views != ""), twin[:, None] == twin
    ties = np.broadcast_arrays(1, same_learner, same_view, same_kind, np.eye(len(members)))
    covariance = np.tensordot(VARIANCES, np.stack(ties), 1)
    standing, heads = np.array([STANDING[learner] for learner in learners]), same_learner.sum(1)
    # A learner's heads for several views share some of what they know, so m of them count for m ** 0.25.
    return standing / (standing / heads).sum() / heads**0.75, np.linalg.inv(covariance)
