"""A bounded sample of records with unbiased weights: priority sampling (Duffield, Lund and Thorup)."""

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import SERVED, Array, Dense, Records
from streamcot.learning.windows import Window, joined

MEMBER = np.dtype([("position", "i8"), ("draw", "f8"), ("importance", "f8"), ("served", SERVED)])


class Sample(Struct, frozen=True):
    """Those of the records offered whose draw ÷ importance is below the bar. The order of offers does not matter."""

    members: Window = field(default_factory=lambda: Window(notes=np.empty(0, MEMBER)))
    bar: float = np.inf

    def offered(self, records: Records, notes: Array, count: int, size: float = np.inf) -> "Sample":
        """With those of these records too that have a view, and within `count` records and about `size` bytes."""
        rows = np.flatnonzero((notes["draw"] / notes["importance"] < self.bar) & with_views(records))
        if not len(rows):
            return self
        return Sample(joined([self.members, Window(records, notes).take(rows)]), self.bar).thinned(count, size)

    def thinned(self, count: int, size: float = np.inf) -> "Sample":
        priorities = self.members.notes["draw"] / self.members.notes["importance"]
        order = np.argsort(priorities)
        count = min(count, max(1, int(np.searchsorted(np.cumsum(_bytes(self.members.records)[order]), size))))
        if len(order) <= count:
            return self
        return Sample(self.members.take(np.sort(order[:count])), float(priorities[order[count]]))

    @property
    def positions(self) -> list[int]:
        return self.members.notes["position"].tolist()

    @property
    def weights(self) -> Array:
        """How many records each member stands for."""
        return 1 / np.minimum(1, self.bar * self.members.notes["importance"])


def noted(positions: Array, draws: Array, served: Array | None = None, importance: Array | float = 1) -> Array:
    notes = np.zeros(len(positions), MEMBER)
    notes["position"], notes["draw"], notes["importance"] = positions, draws, importance
    notes["served"] = (-1, -1, 0) if served is None else served
    return notes


def with_views(records: Records) -> Array:
    return np.any([np.zeros(len(records), bool), *(rows.present for rows in records.views.values())], axis=0)


def _bytes(records: Records) -> Array:
    sizes = np.zeros(len(records))
    for rows in records.views.values():
        sizes[rows.present] += 8 * rows.values.shape[1] if isinstance(rows, Dense) else 12 * np.diff(rows.starts)
    return sizes
