"""The referee: weighs the panel's members by how they did on each label before that label was learned.

The served logits are Σ w·logits. Each w is a standing weight times exp(offset); the offsets minimise the log loss on
recent labels, under a Gaussian prior that ties together members of one learner, of one view, and of one kind.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array
from streamcot.learning.panel import LABELS_ONLY, Member, widened
from streamcot.learning.windows import NOTE, class_weights
from streamcot.scoring.model import softmax

EVIDENCE = 384
COMPANIONS = 8  # unlabelled records kept for each label
DECAY = 0.99
SLIP = 0.02  # the share of labels taken to be wrong, so that no single one sways the weights
STANDING = {
    "logistic": 0.06,
    "bayes": 0.1,
    "joint": 0.15,
    "kernel": 0.25,
    "cotraining": 0.1,
    "rewrite": 0.03,
    "co_em": 0.2,
    "bayes_em": 0.6,
    "linear": 0.1,
    "self": 0.25,
    "river": 0.1,
}
BIAS_VARIANCE = 0.05
VARIANCES = (0.6, 0.4, 0.3, 0.7, 0.1)  # of the offsets: shared by all, by a learner, by a view, by a kind; its own


def _nothing() -> Array:
    return np.empty((0, 0), np.float32)


class Evidence(Struct, frozen=True):
    """The latest labels, and what was said of their records before they were learned."""

    notes: Array = field(default_factory=lambda: np.empty(0, NOTE))  # (n,) NOTE
    logits: dict[str, Array] = {}  # (n, classes) by member; NaN where it had no opinion
    labelled: Array = field(default_factory=_nothing)  # (n, classes) the served model's probabilities
    unlabelled: Array = field(default_factory=_nothing)  # (m, classes) the same, for other records of those moments

    def extended(self, new: "Evidence", classes: int) -> "Evidence":
        def of(part: Evidence, name: str) -> Array:
            return part.logits[name] if name in part.logits else np.full((len(part.notes), classes), np.nan, "f4")

        def latest(old: Array, new: Array, count: int = EVIDENCE) -> Array:
            return np.concatenate([widened(old, classes), widened(new, classes)])[-count:]

        logits = {name: latest(of(self, name), of(new, name)) for name in sorted({*self.logits, *new.logits})}
        return Evidence(
            np.concatenate([self.notes, new.notes])[-EVIDENCE:],
            {name: said for name, said in logits.items() if name in new.logits or not np.isnan(said[:, 0]).all()},
            latest(self.labelled, new.labelled),
            latest(self.unlabelled, new.unlabelled, EVIDENCE * COMPANIONS),
        )

    def by_view(self, learner: str) -> dict[str, Array]:
        prefix = f"{learner}/"
        return {name.removeprefix(prefix): said for name, said in self.logits.items() if name.startswith(prefix)}


class Ruling(Struct, frozen=True):
    weights: dict[str, float] = {}  # by member
    bias: Array = field(default_factory=lambda: np.empty(0, np.float32))  # (classes,)


def weigh(members: Sequence[Member], evidence: Evidence, start: Ruling, steps: int) -> Ruling:
    """The members' weights and a bias, after a few Gauss-Newton steps from `start`."""
    if not members:
        return Ruling()
    standing, precision = _prior(tuple((member.learner, member.view) for member in members))
    names = [member.name for member in members]
    offsets = np.log([start.weights.get(name, weight) / weight for name, weight in zip(names, standing, strict=True)])
    heard = [i for i, name in enumerate(names) if name in evidence.logits]
    if not heard:
        return Ruling(dict(zip(names, standing.tolist(), strict=True)))

    logits = np.stack([evidence.logits[names[i]].T for i in heard])  # (members, classes, n)
    absent = np.isnan(logits[:, 0])
    logits[np.broadcast_to(absent[:, None], logits.shape)] = 0
    labels, rows = evidence.notes["label"], np.arange(len(evidence.notes))
    # A label counts as far as the members had an opinion on it.
    counts = class_weights(evidence.notes, logits.shape[1])[0] * DECAY ** rows[::-1]
    bias = widened(start.bias, logits.shape[1])
    counts = (counts * (standing[heard] @ ~absent / standing[heard].sum()) ** 4).astype(np.float32)
    flat, right = logits.reshape(len(heard), -1), logits[:, labels, rows]
    for _ in range(steps):
        weights = (standing * np.exp(offsets))[heard].astype(np.float32)
        probabilities = softmax((weights @ flat).reshape(logits.shape[1:]).T + bias).T
        likelihood = probabilities[labels, rows]
        trust = counts * likelihood / (likelihood + SLIP / len(probabilities))
        weighted = logits * probabilities
        expected = weighted.sum(1)
        gradient, hessian = precision @ offsets, precision.copy()
        gradient[heard] += weights * ((expected - right) @ trust)
        fisher = (weighted * trust).reshape(len(heard), -1) @ flat.T - (expected * trust) @ expected.T
        hessian[np.ix_(heard, heard)] += fisher * np.outer(weights, weights)
        step = np.linalg.solve(hessian, gradient)
        offsets -= 0.8 * step / max(1, np.abs(step).max() / 0.7)
        surplus = probabilities @ trust - np.bincount(labels, trust, len(bias)) + bias / BIAS_VARIANCE
        bias = (bias - 0.5 * surplus / ((probabilities * (1 - probabilities)) @ trust + 1 / BIAS_VARIANCE)).astype("f4")
    return Ruling(dict(zip(names, (standing * np.exp(offsets)).tolist(), strict=True)), bias)


@lru_cache(maxsize=64)
def _prior(members: tuple[tuple[str, str | None], ...]) -> tuple[Array, Array]:
    """The standing weights, and the precision of the offsets."""
    learners, views = np.array([m[0] for m in members]), np.array([m[1] or "" for m in members])
    twin = np.isin(learners, LABELS_ONLY)
    same_learner = learners[:, None] == learners
    ties = (1, same_learner, (views[:, None] == views) & (views != ""), twin[:, None] == twin, np.eye(len(members)))
    covariance = sum(variance * tie for variance, tie in zip(VARIANCES, ties, strict=True))
    standing = np.array([STANDING[learner] for learner in learners])
    standing /= (standing / same_learner.sum(1)).sum() * same_learner.sum(1) ** 0.75
    return standing, np.linalg.inv(covariance)
