"""Accuracy as the latest labels show it, and as estimated for the latest predictions."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array
from streamcot.learning.learner import Verdict

VERDICT = np.dtype(
    [
        ("position", "i8"),
        ("label", "i2"),
        ("served", "i2"),
        ("twin", "i2"),
        ("confidence", "f4"),
        ("audit", "?"),
        ("weight", "f4"),
    ]
)
PREDICTIONS = 1000  # that the estimate is about
LABELS = 1000  # that the figures are measured on
AUDITS = 30  # this many audit labels are trusted before any number of others
# Confidence misses accuracy by a residual that is taken for a sum of independent parts: (spread, life in records).
PARTS = np.array([(0.06, 1500.0), (0.05, 30_000.0), (0.02, 3e7)])


def tabled(verdicts: Sequence[Verdict]) -> Array:
    return np.array([(v.position, v.label, v.served, v.twin, v.confidence, v.audit, v.weight) for v in verdicts], VERDICT)


def effective(weights: Array) -> float:
    """How many labels of equal weight would tell as much."""
    return float(weights.sum() ** 2 / (weights @ weights)) if len(weights) else 0.0


class Accuracy(Struct):
    labels: Array = field(default_factory=lambda: np.empty(0, VERDICT))  # the latest
    audits: Array = field(default_factory=lambda: np.empty(0, VERDICT))
    confidences: Array = field(default_factory=lambda: np.empty(0, np.float32))  # of the latest predictions
    estimate: float | None = None
    margin: float = 0.0  # half the width of its 95% interval

    def see(self, served: Array, verdicts: Array, at: int) -> None:
        if len(verdicts):
            self.labels = np.concatenate([self.labels, verdicts])[-LABELS:]
            self.audits = np.concatenate([self.audits, verdicts[verdicts["audit"]]])[-LABELS:]
        served = served[-PREDICTIONS:]
        self.confidences = np.concatenate([self.confidences, served["confidence"][served["label"] >= 0]])[-PREDICTIONS:]
        if len(self.confidences):
            confidence = float(self.confidences.mean())
            self.estimate, self.margin = min(max(confidence, 0), 1), 0.1

    @property
    def audited(self) -> bool:
        return len(self.audits) >= AUDITS

    @property
    def sample(self) -> Array:
        """The labels that stand for all records, by their weights."""
        return self.audits if self.audited else self.labels

    def share_right(self, who: str) -> float | None:
        sample = self.sample
        return float(np.average(sample[who] == sample["label"], weights=sample["weight"])) if len(sample) else None

    def by_class(self, side: str) -> dict[int, float]:
        """Recall for the side "label", and precision for "served"."""
        sample = self.sample
        total = np.bincount(sample[side], sample["weight"])
        right = np.bincount(sample[side], sample["weight"] * (sample["label"] == sample["served"]))
        return {int(c): float(right[c] / total[c]) for c in np.flatnonzero(total)}
