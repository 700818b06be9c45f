"""What the ensemble and its twin predicted for the latest records, so that a late label is tested as of then."""

import numpy as np
from msgspec import Struct

from streamcot.events.batch import Array
from streamcot.scoring.model import pad_classes

RECORDS, CELLS = 8192, 1 << 19  # the most that are kept: records, and records times classes
SMOOTHED = 10  # records of an entity


class History(Struct):
    end: int = 0  # the position of the next record
    entities: list[Array] = []  # each (n,)
    probabilities: list[Array] = []  # each (n, 2, classes): the ensemble's, and the twin's

    @property
    def start(self) -> int:
        return self.end - sum(map(len, self.entities))

    def add(self, position: int, entities: Array, probabilities: Array) -> None:
        if position != self.end:
            self.entities, self.probabilities = [], []
        self.entities, self.probabilities = [*self.entities, entities], [*self.probabilities, probabilities]
        self.end = position + len(entities)

    def trim(self) -> None:
        if not self.entities:
            return
        limit = min(RECORDS, CELLS // self.probabilities[-1].shape[2])
        if self.end - self.start > 2 * limit:
            entities, probabilities = self._whole()
            self.entities, self.probabilities = [entities[-limit:]], [probabilities[-limit:].copy()]

    def holds(self, positions: Array) -> Array:
        return (positions >= self.start) & (positions < self.end)

    def at(self, positions: Array) -> Array:
        return self._whole()[1][positions - self.start]

    def smoothed(self, positions: Array, entities: Array, own: Array) -> Array:
        """The mean of each record's `own` probabilities and those of its entity's records just before it."""
        known, probabilities = self._whole()
        rows = earlier_rows(known, entities, positions - self.start, SMOOTHED - 1)
        earlier = pad_classes(probabilities[rows.T], own.shape[2]) * (rows.T >= 0)[:, :, None, None]
        return sum(earlier, own) / (1 + (rows >= 0).sum(1))[:, None, None]

    def _whole(self) -> tuple[Array, Array]:
        if len(self.entities) > 1:
            classes = self.probabilities[-1].shape[2]
            self.probabilities = [np.concatenate([pad_classes(part, classes) for part in self.probabilities])]
            self.entities = [np.concatenate(self.entities)]
        return self.entities[0], self.probabilities[0]


def earlier_rows(known: Array, entities: Array, stops: Array, count: int) -> Array:
    """(n, count): for each of n entities, its last rows among the first `stops` of `known`; -1 where it has no more."""
    order = np.argsort(known, kind="stable")
    ordered, span = known[order], len(known) + 1
    firsts = np.searchsorted(ordered, entities)  # An entity is numbered by the place of its first row in the order.
    keys = np.maximum.accumulate(np.arange(len(known)) * np.r_[True, ordered[1:] != ordered[:-1]]) * span + order
    places = np.searchsorted(keys, firsts * span + stops)[:, None] - 1 - np.arange(count)
    found = (places >= 0) & (ordered[places.clip(0)] == entities[:, None])
    return np.where(found, order[places.clip(0)], -1)
