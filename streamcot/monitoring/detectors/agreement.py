"""How often each pair of views gives the same label, against how often it usually does.

A fall counts only as far as the lead over chance within the window falls too. So a run of one class, in which views
agree or differ throughout, says nothing against either.
"""

from collections.abc import Collection, Mapping
from itertools import combinations
from statistics import fmean

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array
from streamcot.monitoring.alarms import Finding, Moment
from streamcot.monitoring.baseline import FIRST_CHECKS, Baseline, fixed

WINDOW = 128  # records that have both views
LEAST_FALL, LEAST_SHARE = 0.1, 0.25  # a fall that matters: outright, and of the usual lead over chance
DEVIATIONS = 3.75


class Pair(Struct):
    views: tuple[str, str]  # names
    labels: Array = field(default_factory=lambda: np.empty((2, 0), np.int16))  # (2, WINDOW) the latest
    level: float = 0.0  # the share of the window on which they agree
    checks: int = 0
    usual: float = 0.0
    chance: float = 0.0  # what unrelated views would usually reach
    variance: float = 0.0  # of the level, from its falls alone: a model that is learning only rises
    fall: float = 0.0  # where 1 raises the alarm

    @property
    def related(self) -> bool:
        return self.usual - self.chance >= LEAST_FALL

    @property
    def lead(self) -> float:
        """How much agreement there is to lose."""
        return max(self.usual - self.chance, self.usual / 2, LEAST_FALL)

    def see(self, labels: Array, learn: bool) -> None:
        self.labels = labels if labels.shape[1] == WINDOW else np.hstack([self.labels, labels])[:, -WINDOW:]
        if self.labels.shape[1] < WINDOW:
            return
        self.level = int(np.count_nonzero(self.labels[0] == self.labels[1])) / WINDOW
        first, second = (np.bincount(labels, minlength=int(self.labels.max()) + 1) for labels in self.labels)
        chance = int(first @ second) / WINDOW**2
        if self.checks >= FIRST_CHECKS:
            noise = max(self.variance, self.usual * (1 - self.usual) / WINDOW) ** 0.5
            matters = max(LEAST_FALL, LEAST_SHARE * (self.usual - self.chance), DEVIATIONS * noise)
            self.fall = (self.usual - self.level - max(self.chance - chance, 0)) / matters
        if learn and self.fall < 1:
            self.checks += 1
            rate = 3 / (self.checks + 2)  # weighs the later checks more, however many there are
            self.variance += rate / 2 * (2 * max(self.usual - self.level, 0) ** 2 - self.variance)
            self.usual += rate * (self.level - self.usual)
            self.chance += rate * (chance - self.chance)


class AgreementDetector(Struct):
    pairs: list[Pair] = []
    baseline: Baseline = field(default_factory=lambda: fixed(patience=3))  # of the worst view's fall

    def see(self, view_labels: Mapping[str, Array], suspect: Collection[str]) -> None:
        """`view_labels` is by name. The usual level of a pair with a `suspect` view is held as it is."""
        known = {pair.views: pair for pair in self.pairs}
        for views in combinations(sorted(view_labels), 2):
            first, second = view_labels[views[0]], view_labels[views[1]]
            both = (np.minimum(first, second) >= 0).nonzero()[0][-WINDOW:]
            if len(both):
                pair = known.get(views) or known.setdefault(views, Pair(views))
                pair.see(np.array([first[both], second[both]], np.int16), not any(view in suspect for view in views))
        self.pairs = list(known.values())

    def judge(self, serving: Collection[str], now: Moment) -> None:
        fall = np.array([max([0.0, *(self.fall(name, serving) for name in serving)])])
        self.baseline.see(fall, self.baseline.excess(fall, 1.0, now), now, harmful=self.at_chance(serving))

    def at_chance(self, views: Collection[str]) -> bool:
        """Whether some views have lost most of their agreement. A milder fall may come of a shift to harder classes."""
        return any(pair.fall >= 1 and pair.usual - pair.level > 0.6 * pair.lead for pair in self.among(views))

    def among(self, views: Collection[str]) -> list[Pair]:
        return [pair for pair in self.pairs if pair.checks and pair.views[0] in views and pair.views[1] in views]

    def of(self, view: str, peers: Collection[str]) -> list[Pair]:
        return [pair for pair in self.among({view, *peers}) if view in pair.views]

    def fall(self, view: str, peers: Collection[str]) -> float:
        return fmean([pair.fall for pair in self.of(view, peers)] or [0.0])

    def finding(self, views: Collection[str], blamed: str | None) -> Finding:
        """Its effect is the fall in the share of records on which the views agree."""
        pair = max((blamed and self.of(blamed, views)) or self.among(views), key=lambda pair: pair.fall)
        both = 'Views "{}" and "{}"'.format(*pair.views)
        message = f"{both} agree on {pair.level:.0%} of the latest records; they usually do on {pair.usual:.0%}."
        return Finding(pair.usual - pair.level, message, list(pair.views))

    def forget(self, views: Collection[str]) -> None:
        """Learn anew what is usual for these views."""
        self.pairs = [pair for pair in self.pairs if not any(view in views for view in pair.views)]
        self.baseline.episode, self.baseline.run = None, 0
