"""The usual range of some figures, and the episodes in which they leave it.

The range is learned while the stream is young and then held, so that a slow drift leaves it in the end. After that only
what recurs is usual: what was reached in three of the last 28 periods, or at this hour a day or a week ago.
"""

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array
from streamcot.monitoring.alarms import Moment

HOUR, DAY = 3600.0, 86_400.0
PERIOD = 1000, DAY  # records and seconds; it lasts until both have passed
RECURS, HORIZON = 3, 28  # periods
LASTING = RECURS * PERIOD[0], RECURS * PERIOD[1]  # so a change that stays this long is usual too
FOR_GOOD = 100_000, 7 * DAY  # or this long, if it does harm
FIRST_CHECKS = 6  # these are learned whatever they show
YOUNG_CHECKS = 48  # and these unless they are out of range
FIRST_WEEK, TICK = 8 * DAY, 300.0  # and then one a tick, to take in the daily and the weekly cycle
LAG = 3  # checks for which a window may hold the start of a change without showing it
QUIET = 4  # checks in a row that end an episode
CALM = 0.5  # the score below which figures are in range again
SLACK = 0.6  # of the width of a range, to be crossed as well: figures that wander will wander further


class Period(Struct):
    start: Moment
    reach: Array  # (2, figures) the lowest and the highest
    episode: tuple[Moment, Moment] | None = None  # its first and its last check in an episode


class Baseline(Struct):
    patience: int = 2  # checks in a row that start an episode
    learned: Array | None = None  # (2, figures) low and high
    learns: bool = True
    recurring: Array | None = None  # the same; None until it is needed
    periods: list[Period] = []
    unlearned: list[Array] = []
    checks: int = 0
    tick: int = 0  # the last that was learned from
    born: Moment = field(default_factory=Moment)  # the first of them
    score: float = 0.0  # how far out the figures are, where 1 starts an episode
    calm_at: int = 0  # the last check at which they were in range
    run: int = 0  # checks in a row that speak for starting an episode, or for ending the present one
    episode: Moment | None = None  # when it began

    @property
    def armed(self) -> bool:
        return self.checks >= FIRST_CHECKS

    def age(self, now: Moment) -> float:
        """In seconds; 0 where events have no times."""
        return now.seconds_since(self.born) or 0.0

    def lasted(self, now: Moment, records: int, seconds: float) -> bool:
        return self.episode is not None and now.outlasts(self.episode, records, seconds)

    def excess(self, figures: Array, floor: Array | float, now: Moment, also: Array | None = None) -> Array:
        """Each figure's step out of its range, over the step that matters. The figures `also` count as in range."""
        if self.learned is None or not self.armed:
            return np.zeros(len(figures))
        outside = beyond(figures, self.learned)
        if not outside.any():
            return outside
        seen_cycles = self.age(now) >= FIRST_WEEK
        unit = (floor + slack(self.learned, floor) / (4 if seen_cycles else 1)) * (1 + FIRST_CHECKS / self.checks)
        if (excess := outside / unit).max() < CALM and also is None:  # In range, whatever else is usual.
            return excess
        return beyond(figures, span(self.learned, self._recurring(), also, *self._cycles(now))) / unit

    def see(self, figures: Array, excess: Array, now: Moment, harmful: bool = False) -> None:
        """Nothing is learned from a `harmful` episode, however long it lasts."""
        self.born = self.born if self.checks else now
        self.checks, self.score = self.checks + 1, float(excess.max())
        if self.score < CALM:
            self.calm_at = now.at
        self.run = self.run + 1 if (self.score < CALM if self.episode else self.score >= 1) else 0
        if self.run >= (QUIET if self.episode else self.patience):
            self.episode, self.run = None if self.episode else now, 0
        calm = self.score < 1 and not self.episode
        tick = int(min(self.age(now), FIRST_WEEK) // TICK)
        if not calm:
            self.unlearned = []
        elif self.learns and (self.checks <= YOUNG_CHECKS or tick > self.tick or self._cycles(now)):
            self.unlearned, self.tick = [*self.unlearned, figures], tick
        if len(self.unlearned) > (LAG if self.checks > FIRST_CHECKS else 0):
            self.learned = span(self.unlearned.pop(0), self.learned)
        if harmful and self.episode:
            self.recurring = self._recurring()  # before it loses the periods that it comes from
            self.periods = [period for period in self.periods if period.start.at + PERIOD[0] < self.calm_at]
        else:
            self._remember(figures, now)

    def _recurring(self) -> Array | None:
        """The range that was reached in at least RECURS of the finished periods."""
        if self.recurring is None and len(self.periods) > RECURS:
            ordered = np.sort([period.reach for period in self.periods[:-1]], axis=0)
            self.recurring = np.stack([ordered[RECURS - 1, 0], ordered[-RECURS, 1]])
        return self.recurring

    def _cycles(self, now: Moment) -> list[Array]:
        """The reach of the episodes that stood at this hour a day or a week ago, and have ended since."""
        reaches = []
        for period in self.periods if now.time is not None else ():
            if period.episode and period.episode[1].at < (self.episode or now).at:
                first, last = (now.seconds_since(moment) or 0 for moment in period.episode)
                if any(last - HOUR <= ago <= first + HOUR for ago in (DAY, 7 * DAY)):
                    reaches.append(period.reach)
        return reaches

    def _remember(self, figures: Array, now: Moment) -> None:
        if not self.periods or now.outlasts(self.periods[-1].start, *PERIOD):
            self.periods = [*self.periods[-HORIZON:], Period(now, np.array([figures, figures]))]
            self.recurring = None if len(self.periods) > RECURS else self.recurring
        period = self.periods[-1]
        period.reach = np.array([np.minimum(period.reach[0], figures), np.maximum(period.reach[1], figures)])
        if self.episode:
            period.episode = (period.episode or (now,))[0], now


def fixed(patience: int, figures: int = 1) -> Baseline:
    """For figures that are zero, unless they recur."""
    return Baseline(patience, np.zeros((2, figures)), learns=False, checks=YOUNG_CHECKS * FIRST_CHECKS)


def span(*figures: Array | None) -> Array:
    """(2, figures) the lowest and the highest of some rows of figures."""
    rows = np.concatenate([each if each.ndim > 1 else each[None] for each in figures if each is not None])
    return np.array([rows.min(0), rows.max(0)])


def beyond(figures: Array, bounds: Array) -> Array:
    return np.maximum(np.maximum(figures - bounds[1], bounds[0] - figures), 0)


def slack(bounds: Array, floor: Array | float) -> Array:
    return SLACK * np.maximum(bounds[1] - bounds[0] - floor / 2, 0)  # Sampling alone gives a range some width.
