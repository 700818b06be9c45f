"""How late labels come: F(a), the share of a record's labels that have come when it is of age a.

Young records cannot show long delays, so the delays seen are too short. Instead, each bin of age has its own rate:
the labels that came at that age, over the records that have been of that age. F adds up those rates.
"""

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array

BINS = 32  # in one wait
EDGES = np.linspace(0, 1, BINS + 1)
MEMORY = 4.0  # waits
PRIOR = 2.0  # labels: how firmly a bin is expected to have the rate of the bins just before it
_EARLIER = np.tril(0.8 ** np.subtract.outer(np.arange(BINS), np.arange(BINS)))


class Delays(Struct):
    """Ages are in waits, from 0 to 1."""

    labels: Array = field(default_factory=lambda: np.zeros(BINS))
    records: Array = field(default_factory=lambda: np.zeros(BINS))

    def add(self, before: Array, after: Array, records: Array, labels: Array) -> None:
        """Groups of so many records went from one age to another, and had so many labels meanwhile."""
        before = before.clip(0, 1 - 1e-6)
        after = after.clip(before + 1e-6, 1)
        overlaps = np.diff(EDGES.clip(before[:, None], after[:, None]))  # (groups, BINS)
        decay = np.exp(-(after - before).max(initial=0) / MEMORY)
        self.labels = self.labels * decay + labels / (after - before) @ overlaps
        self.records = self.records * decay + records @ overlaps * BINS

    @property
    def rate(self) -> float:
        """The share of records that get a label."""
        return float(self._rates().sum())

    def arrived(self, ages: Array) -> Array:
        """F at these ages. Until a label has come, every delay is as likely as any other."""
        total = np.cumsum(np.r_[0, self._rates()])
        return np.interp(ages, EDGES, total / total[-1] if total[-1] else EDGES)

    def _rates(self) -> Array:
        usual = _EARLIER @ self.labels / (_EARLIER @ self.records + 1e-9)
        return usual * (self.labels + PRIOR) / (usual * self.records + PRIOR)
