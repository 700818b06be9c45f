"""Whether a view's figures have just jumped away from their own recent values.

That tells a further change from the one that an alarm already stands for, and a fault from a slow wander.
"""

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array
from streamcot.monitoring.alarms import Moment
from streamcot.monitoring.baseline import CALM, LAG, Baseline, beyond, fixed, slack, span
from streamcot.monitoring.detectors.figures import FLOOR, LEVEL, SIZE, by_aspect

RECENT = 11  # checks
TREND = 4.0  # times the slack of their range, so that a steady trend or a wander is no jump
JUMP = 0.6  # log(1 + the step over its noise)


class JumpDetector(Struct):
    baseline: Baseline = field(default_factory=Baseline)  # of the steps, so that those which recur are usual
    recent: list[Array] = []  # the last checks' mean figures, since the last change
    noise: Array = field(default_factory=lambda: np.zeros(1))  # (figures,) their mean spread within a window
    score: float = 0.0  # of the largest step that also leaves the usual range, where 1 is a jump

    @property
    def earlier(self) -> list[Array]:
        """The recent means whose windows cannot hold the start of a change that shows now."""
        return self.recent[: 1 - LAG]

    def see(self, means: Array, spreads: Array, floor: Array, excess: Array, now: Moment, harmful: bool) -> Array:
        """(figures,) each one's score: the lesser of its step and its `excess` over the usual range."""
        self.baseline = self.baseline if self.baseline.armed else fixed(1, len(means))
        self.noise = self.noise + (spreads - self.noise) / min(len(self.recent) + 1, RECENT)
        steps = self._steps(means, floor) if len(self.earlier) >= LAG else np.zeros_like(means)
        scores = excess if excess.max() < CALM else np.minimum(excess, self.baseline.excess(steps, JUMP, now))
        self.baseline.see(steps, scores, now, harmful)
        self.recent, self.score = [*self.recent[1 - RECENT :], means], self.baseline.score
        return scores

    def restart(self) -> None:
        """After a change, only the values since then count."""
        self.recent = self.recent[-1:]

    def _steps(self, means: Array, floor: Array) -> Array:
        """How far each figure is from its earlier values. A level is held against its noise, not its usual range."""
        earlier, unit = self.earlier, floor.copy()
        level = by_aspect(unit)[LEVEL]
        np.minimum(np.maximum(by_aspect(self.noise)[LEVEL], FLOOR / 100), level, out=level)
        bounds = span(np.array(earlier))
        wander = slack(bounds, unit)
        by_aspect(wander)[SIZE] += by_aspect(wander)[LEVEL]  # A level that drifts takes the size along.
        caution = (RECENT + 1 - LAG) / len(earlier)  # Few values understate their range.
        return np.log1p(beyond(means, bounds) / (caution * (unit + TREND * wander)))
