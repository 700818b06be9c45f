"""The accuracy of the latest predictions, before their labels come.

    estimate = mean confidence + HINDSIGHT · (today's model's belief in them − their confidence) + residual

The residual is by how much confidence has missed on labelled records. It is taken for a Gaussian process over the
stream, so that recent labels count most, and its posterior gives the interval.
"""

from bisect import bisect_left

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array, Records, concatenate
from streamcot.monitoring.check import Check
from streamcot.scoring.scorer import score

PREDICTIONS = 1000  # that the estimate is about
HINDSIGHT = 0.5  # short of 1, since the labels that taught the newer model are in the residual as well
RESCORED = 250  # of the predictions
PARTS = ((0.08, 900.0), (0.03, 20_000.0), (0.015, 3e7))  # of the residual: its spread, and its life in records
TYPICAL = 0.22  # the error rate for which those spreads hold; a better model has less room to miss
NOISE = 0.04  # added to the variance that a label's confidence claims for it
MARKS = 512
AROUND = 48  # records; no more, since confidence can collapse within a few labels
AGES = np.linspace(0.1, 0.9, 5) * PREDICTIONS


def _covariance(ages: Array, others: Array) -> Array:
    apart = np.abs(ages[:, None] - others)
    return np.sum([spread**2 * np.exp(apart / -life) for spread, life in PARTS], axis=0)


PRIOR = float(_covariance(AGES, AGES).mean())


class Recent(Struct, frozen=True):
    records: Records
    served: Array  # (n,) SERVED


class Estimate(Struct):
    value: float | None = None
    margin: float = 0.0  # half the width of its 95% interval
    marks: list[tuple[int, float, float]] = []  # records read, and the sums so far of doubt and of its square
    recent: list[Recent] = []
    version: int = 0  # of the model that last looked back,
    looked_back_at: int = 0
    regrets: Array = field(default_factory=lambda: np.empty(0))  # its belief less their confidence, latest first
    residual: float = 0.0
    variance: float = PRIOR
    fitted_at: int = 0

    @property
    def interval(self) -> tuple[float, float] | None:
        return None if self.value is None else (max(self.value - self.margin, 0), min(self.value + self.margin, 1))

    def see(self, check: Check) -> None:
        served, at = check.scored.served, check.now.at
        self.recent.append(Recent(check.scored.records, served))
        while sum(len(part.served) for part in self.recent[1:]) >= PREDICTIONS:
            self.recent.pop(0)
        if served["label"][-1] < 0 or check.scored.probabilities.shape[1] < 2:  # One class proves nothing.
            return
        doubt = 1 - served["confidence"]
        _, total, squares = (self.marks or [(0, 0.0, 0.0)])[-1]
        self.marks = self.marks or [(at - len(served), 0.0, 0.0)]
        self.marks.append((at, total + float(doubt.sum()), squares + float(doubt @ doubt)))
        if len(self.marks) > MARKS:  # the older, the sparser
            self.marks = self.marks[: MARKS // 2 : 2] + self.marks[MARKS // 2 :]
        due = at - self.looked_back_at >= max(128, at // 32) and len(served) < PREDICTIONS
        if due and check.learner.model.version != self.version:
            self._look_back(check)

    def usual_doubt(self, positions: Array) -> tuple[Array, Array]:
        """The mean and the variance of 1 − confidence, over the records served around each position."""
        first = max(bisect_left(self.marks, (int(positions.min()) - AROUND,)) - 1, 0)
        at, *sums = np.array(self.marks[min(first, max(len(self.marks) - 2, 0)) :] or [(0, 0.0, 0.0)]).T
        middle = positions.clip(at[0], at[-1])
        start, stop = np.maximum(middle - AROUND, at[0]), np.minimum(middle + AROUND, at[-1])
        mean, square = ((np.interp(stop, at, s) - np.interp(start, at, s)) / np.maximum(stop - start, 1) for s in sums)
        return mean, square - mean**2

    def fit(self, labels: Array, weights: Array, at: int) -> None:
        """Find the residual. Labels are pooled by age, in bins that widen with it."""
        self.residual, self.variance, self.fitted_at = 0.0, PRIOR, at
        if not len(labels):
            return
        confidence, ages = labels["confidence"].astype(float), np.maximum(at - labels["position"], 0)
        precisions = weights * (weights.sum() / (weights @ weights)) / (confidence * (1 - confidence) + NOISE)
        misses, bins = (labels["label"] == labels["served"]) - confidence, (2 * np.log2(1 + ages / 250)).astype(int)
        total = np.bincount(bins, precisions) + 1e-9
        age, miss = (np.bincount(bins, precisions * values) / total for values in (ages, misses))
        error = np.average((1 - confidence - misses / 2)[-100:], weights=weights[-100:])  # half claimed, half seen
        scale, shared = min(max(float(error) / TYPICAL, 0.2), 1.2), _covariance(AGES, age).mean(0)
        gains = np.linalg.solve(_covariance(age, age) + np.diag(1 / (scale * total)), shared)
        self.residual, self.variance = float(gains @ miss), scale * (PRIOR - float(gains @ shared))

    def update(self, at: int, novel: float, labels: Array) -> None:
        """`novel` is the share of records that seem to fit no known class."""
        if not self.marks:
            return
        confidence = np.concatenate([part.served["confidence"] for part in self.recent])[-PREDICTIONS:]
        left = max(0, PREDICTIONS - (at - self.looked_back_at)) * RESCORED // PREDICTIONS
        regret = float(self.regrets[:left].sum()) * PREDICTIONS / RESCORED / len(confidence)
        value = float(confidence.mean()) + HINDSIGHT * regret + self.residual
        if novel:  # It counts as far as the latest labels neither refute it nor have shown it already.
            usual, lowered = np.clip([value, value - max(novel + min(self.residual, 0), 0)], 0.01, 0.99)
            right = (labels["label"] == labels["served"])[labels["position"] >= at - PREDICTIONS]
            ratio = np.log(np.where(right, lowered / usual, (1 - lowered) / (1 - usual))).sum()
            value -= float((usual - lowered) * np.exp(min(ratio, 0)))
        self.value = value = min(max(value, 0.0), 1.0)
        self.margin = 1.96 * (max(self.variance, 0) + value * (1 - value) / len(confidence)) ** 0.5

    def _look_back(self, check: Check) -> None:
        """A model that has learned more since may no longer believe what was served."""
        model, served = check.learner.model, np.concatenate([part.served for part in self.recent])
        rows = np.arange(len(served))[: -PREDICTIONS - 1 : -PREDICTIONS // RESCORED]
        rows = rows[(served["label"][rows] >= 0) & (served["label"][rows] < len(model.classes))]
        beliefs = score(model, concatenate([part.records for part in self.recent]).take(rows)).probabilities
        self.regrets = beliefs[np.arange(len(rows)), served["label"][rows]] - served["confidence"][rows]
        self.version, self.looked_back_at = model.version, check.now.at
