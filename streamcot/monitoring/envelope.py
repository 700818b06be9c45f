"""The range in which some figures usually wander, and the episodes in which they leave it.

The range is learned while the stream is young and then held, so that a slow drift leaves it in the end.
Where events have times, a stream is young for over a week, so that the range takes in its cycles.
"""

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array
from streamcot.monitoring.alarms import Moment

HOUR, DAY = 3600.0, 86_400.0
YOUNG_LOOKS, YOUNG_SECONDS = 48, 8 * DAY
FIRST_LOOKS = 8  # these are learned whatever they show
LAG = 3  # a look is learned this many quiet looks later, since it may hold the start of a fault
CALM = 0.5  # below this score an episode is over
QUIET_LOOKS = 4  # in a row, to end one
SLACK, SEASONED_SLACK = 0.6, 0.15  # of the range's width, to be crossed too; less once it has seen its cycles


def _widened(bounds: Array | None, low: Array, high: Array) -> Array:
    return np.stack([low, high] if bounds is None else [np.minimum(bounds[0], low), np.maximum(bounds[1], high)])


class Envelope(Struct):
    floor: float  # the least step out of the range that matters
    patience: int = 2  # looks in a row that make an episode
    bounds: Array | None = None  # (2, figures) low and high
    looks: int = 0
    born: Moment = field(default_factory=Moment)
    unlearned: list[Array] = []
    score: float = 0.0  # how far out the figures are, where 1 starts an episode
    run: int = 0  # looks in a row that speak for starting an episode, or for ending the present one
    episode: Moment | None = None  # when it began
    reach: Array | None = None  # (2, figures) how far it has gone

    def excess(self, figures: Array, now: Moment) -> Array:
        """Each figure's step out of its range, over the step that matters."""
        if self.bounds is None or self.looks < FIRST_LOOKS:
            return np.zeros(len(figures))
        low, high = self.bounds
        seasoned = (now.seconds_since(self.born) or 0) >= YOUNG_SECONDS
        slack = (SEASONED_SLACK if seasoned else SLACK) + FIRST_LOOKS / self.looks
        return np.maximum(figures - high, low - figures) / (self.floor + slack * (high - low))

    def see(self, figures: Array, now: Moment) -> None:
        self.born = self.born if self.looks else now
        self.score = max(0.0, float(self.excess(figures, now).max()))
        self.looks += 1
        if self.episode is None:
            self.run = self.run + 1 if self.score >= 1 else 0
            self.unlearned = [*self.unlearned, figures] if self.score < 1 and self._young(now) else []
            if len(self.unlearned) > (LAG if self.looks > FIRST_LOOKS else 0):
                oldest = self.unlearned.pop(0)
                self.bounds = _widened(self.bounds, oldest, oldest)
            if self.run >= self.patience:
                self.episode, self.run, self.reach = now, 0, _widened(None, figures, figures)
            return
        self.reach = _widened(self.reach, figures, figures)
        self.run = self.run + 1 if self.score < CALM else 0
        if self.run >= QUIET_LOOKS:
            # What came for hours and went again in the first week was a night or a weekend.
            self.end(usual=self._young(now) and (now.seconds_since(self.episode) or 0) >= HOUR)

    def end(self, usual: bool) -> None:
        """End the episode. If it was `usual`, its like starts no other."""
        if usual and self.reach is not None:
            self.bounds = _widened(self.bounds, *self.reach)
        self.episode, self.run, self.reach, self.score = None, 0, None, 0.0

    def lasted(self, now: Moment, records: int, seconds: float) -> bool:
        return self.episode is not None and now.outlasts(self.episode, records, seconds)

    def _young(self, now: Moment) -> bool:
        age = now.seconds_since(self.born)
        return self.looks <= YOUNG_LOOKS or (age is not None and age < YOUNG_SECONDS)
