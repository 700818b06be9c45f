"""Accuracy, precision and recall, as the latest labels show them once they are weighed to stand for all records."""

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array
from streamcot.learning.priors import AUDITS
from streamcot.learning.propensity import LabelPropensity
from streamcot.learning.windows import OUTCOME

LABELS = 1000  # that the figures are measured on
COUNTED = 10_000  # labels in the confusion matrix, so that rare classes have counts too


def appended(table: Array, rows: Array, limit: int) -> Array:
    """The last rows of both. As bytes, since numpy is slow to join arrays that have fields."""
    return np.frombuffer(table[-limit:].tobytes() + rows.tobytes(), rows.dtype)[-limit:]


class Accuracy(Struct):
    labels: Array = field(default_factory=lambda: np.empty(0, OUTCOME))  # the latest
    audits: Array = field(default_factory=lambda: np.empty(0, OUTCOME))
    counted: Array = field(default_factory=lambda: np.empty(0, OUTCOME))
    audited: bool = False
    weights: Array = field(default_factory=lambda: np.empty(0))  # of the sample; empty if it stands for nothing

    @property
    def sample(self) -> Array:
        return (self.audits if self.audited else self.labels)[: len(self.weights)]

    @property
    def latest(self) -> int:
        """How many labels `share_right` is measured on."""
        return min(len(self.sample), max(100, len(self.weights) // 3))

    def receive(self, outcomes: Array) -> None:
        self.labels = appended(self.labels, outcomes, LABELS)
        self.counted = appended(self.counted, outcomes, COUNTED) if len(outcomes) else self.counted
        if outcomes["audit"].any():
            self.audits = appended(self.audits, outcomes[outcomes["audit"]], LABELS)
        self.audited = len(self.audits) >= AUDITS and bool(self.labels["audit"].any())

    def weigh(self, propensity: LabelPropensity, complaints: bool) -> None:
        """`complaints` are labels given because the answer was wrong. They say nothing of how often it is."""
        if self.audited:
            self.weights = self.audits["weight"].astype(float)
        elif complaints:
            self.weights = np.empty(0)
        else:
            self.weights = self.labels["weight"] * propensity.weights(self.labels["confidence"], self.labels["served"])

    def share_right(self, who: str) -> float | None:
        """For "served" or "twin", on the latest third of the labels: all of them would dwell on a cold start."""
        latest = slice(-self.latest, None)
        sample, weights = self.sample[latest], self.weights[latest]
        return float(np.average(sample[who] == sample["label"], weights=weights)) if len(sample) else None

    def confusion(self) -> list[tuple[int, int, int, float]]:
        """(true class, served class, labels, their summed weight) for each pair that occurs."""
        pairs = self.counted["label"].astype(np.int64) << 16 | self.counted["served"]
        cells, which, counts = np.unique(pairs, return_inverse=True, return_counts=True)
        columns = cells >> 16, cells & 0xFFFF, counts, np.bincount(which, self.counted["weight"])
        return list(zip(*(column.tolist() for column in columns), strict=True))

    def by_class(self, side: str) -> dict[int, float]:
        """Recall for the side "label", and precision for "served"."""
        sample = self.sample
        total = np.bincount(sample[side], self.weights)
        right = np.bincount(sample[side], self.weights * (sample["label"] == sample["served"]))
        return {int(c): float(right[c] / total[c]) for c in np.flatnonzero(total)}
