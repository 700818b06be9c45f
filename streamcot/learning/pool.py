"""The pool of unlabelled records that refits learn from."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from streamcot.events.batch import Array, Records
from streamcot.learning.draws import even_draws
from streamcot.learning.windows import NOTE, Window, joined

RECENT = 768  # the pool holds this many of the latest records,
HISTORY = 2048  # and about this many from the whole period of the labels
TEXT_HISTORY = 6144  # Most words are rare, so text goes on gaining from more.
POOL_BYTES, RECENT_BYTES = 32 << 20, 16 << 20  # A refit makes about five copies of the pool and the labels.


class Pool(Struct):
    """The latest records, and an even sample of all since `start`, which has the class mix of the labels."""

    start: int = 0
    size: int = HISTORY  # of the even sample
    recent: list[Window] = []
    history: list[Window] = []

    def add(self, records: Records, position: int) -> None:
        if any(key.startswith("text:") for key in records.views):
            self.size = TEXT_HISTORY
        notes = np.zeros(len(records), NOTE)
        notes["position"] = np.arange(position, position + len(records))
        self.recent.append(Window(records, notes))
        end = position + len(records)
        recent = self.recent[-1].room(RECENT, RECENT_BYTES)
        while len(self.recent) > 1 and self.recent[1].notes["position"][0] <= end - recent:
            oldest = self.recent.pop(0)
            if (sampled := self.sampled(oldest.notes["position"], end)).any():
                self.history.append(oldest.take(np.flatnonzero(sampled)))
        room = self.recent[-1].room(self.size, POOL_BYTES)
        if len(self.history) > 64 or sum(map(len, self.history)) > 1.5 * room:
            self.history = [self._thinned(end)]

    def sampled(self, positions: Array, end: int) -> Array:
        """Which positions are in the even sample."""
        share = self.size / max(end - self.start, 1)
        return (even_draws(positions) < share) & (positions >= self.start)

    def frozen(self) -> tuple[Window, Array]:
        """The whole pool, and which of it belongs to the even sample."""
        if not self.recent:
            return Window(), np.empty(0, bool)
        end = int(self.recent[-1].notes["position"][-1]) + 1
        pool = joined([self._thinned(end), joined(self.recent).take(slice(-RECENT, None))])
        return pool, self.sampled(pool.notes["position"], end)

    def edit(self, edit: Callable[[Records, Array], Records]) -> None:
        self.recent = [window.edited(edit) for window in self.recent]
        self.history = [window.edited(edit) for window in self.history]

    def _thinned(self, end: int) -> Window:
        history = joined([Window(), *self.history])
        kept = np.flatnonzero(self.sampled(history.notes["position"], end))
        room = history.room(len(kept), POOL_BYTES)
        return history.take(kept[np.linspace(0, len(kept) - 1, room).astype(int)])

    def __len__(self) -> int:
        return sum(map(len, self.history + self.recent))
