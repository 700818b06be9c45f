"""The range in which some figures usually wander, and the episodes in which they leave it.

The range is learned while the stream is young and then held, so that a slow drift leaves it in the end.
Where events have times, it goes on widening for over a week, so that it takes in the stream's cycles.
"""

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array
from streamcot.monitoring.alarms import Moment

MINUTE, HOUR, DAY = 60.0, 3600.0, 86_400.0
FIRST_LOOKS = 6  # these are learned whatever they show
YOUNG_LOOKS = 48  # and these unless they are far out
FIRST_WEEK, TICK = 8 * DAY, 5 * MINUTE  # then one look a tick is
LAG = 3  # a look is learned this many later, since it may hold the start of a fault
CALM = 0.5  # below this score an episode is over
QUIET_LOOKS = 4  # in a row, to end one
SLACK, SEASONED_SLACK = 0.6, 0.15  # of the range's width, to be crossed too; less once it has seen its cycles
LASTING = 3000, 3 * DAY  # a harmless change that outlasts these records and seconds is usual; a weekend is shorter
FOR_GOOD = 100_000, 7 * DAY  # the same for a harmful one


class Envelope(Struct):
    patience: int = 2  # looks in a row that start an episode
    learns: bool = True  # if not, the range is zero until episodes widen it
    bounds: Array | None = None  # (2, figures) low and high
    looks: int = 0
    born: Moment = field(default_factory=Moment)
    ticked: Moment = field(default_factory=Moment)
    unlearned: list[Array] = []
    score: float = 0.0  # how far out the figures are, where 1 starts an episode
    calm_at: int = 0  # the last look at which they were in range
    run: int = 0  # looks in a row that speak for starting an episode, or for ending the present one
    episode: Moment | None = None  # when it began
    reach: Array | None = None  # (2, figures) how far it has gone

    def excess(self, figures: Array, floor: Array | float, now: Moment) -> Array:
        """Each figure's step out of its range, over the step that matters, which is at least `floor`."""
        if self.bounds is None or (self.learns and self.looks < FIRST_LOOKS):
            return np.zeros(len(figures))
        low, high = self.bounds
        slack = SEASONED_SLACK if self.age(now) >= FIRST_WEEK else SLACK
        caution = 1 + FIRST_LOOKS / self.looks if self.learns else 1
        wander = np.maximum(high - low - floor / 2, 0)  # Sampling alone gives a range some width.
        return np.maximum(figures - high, low - figures) / ((floor + slack * wander) * caution)

    def see(self, figures: Array, floor: Array | float, now: Moment, wanders: bool = False) -> None:
        """A stream that `wanders` may have cycles, even where it has no times to show them."""
        if self.bounds is None:
            self.born = self.ticked = now
            self.bounds = _widened(None, figures if self.learns else np.zeros_like(figures))
        self.score = max(0.0, float(self.excess(figures, floor, now).max()))
        self.looks += 1
        if self.score < CALM:
            self.calm_at = now.at
        if self.episode is not None:
            self.reach = _widened(self.reach, figures)
            self.run = self.run + 1 if self.score < CALM else 0
            if self.run >= QUIET_LOOKS:
                # What came and went again in the first week was a night or a weekend.
                cycle = wanders or (now.seconds_since(self.episode) or 0) >= TICK
                self.end(usual=cycle and self.age(self.episode) < FIRST_WEEK)
        elif self.score >= 1:
            self.run, self.unlearned = self.run + 1, []
            if self.run >= self.patience:
                self.episode, self.run, self.reach = now, 0, _widened(None, figures)
        else:
            self.run = 0
            self._learn(figures, now)

    def end(self, usual: bool) -> None:
        """End the episode. If it was `usual`, its like starts no other."""
        if usual and self.reach is not None:
            self.bounds = _widened(self.bounds, self.reach)
        self.episode, self.run, self.reach, self.score = None, 0, None, 0.0

    def lasted(self, now: Moment, records: int, seconds: float) -> bool:
        return self.episode is not None and now.outlasts(self.episode, records, seconds)

    def age(self, now: Moment) -> float:
        """In seconds; 0 where events have no times."""
        return now.seconds_since(self.born) or 0.0

    def _learn(self, figures: Array, now: Moment) -> None:
        tick = self.age(now) < FIRST_WEEK and (now.seconds_since(self.ticked) or 0) >= TICK
        if self.learns and (tick or self.looks <= YOUNG_LOOKS):
            self.ticked, self.unlearned = now, [*self.unlearned, figures]
            if self.looks <= FIRST_LOOKS or len(self.unlearned) > LAG:
                self.bounds = _widened(self.bounds, self.unlearned.pop(0))


def _widened(bounds: Array | None, figures: Array) -> Array:
    rows = np.vstack([figures] if bounds is None else [bounds, figures])
    return np.stack([rows.min(0), rows.max(0)])
