"""How often each pair of views gives the same label, against how often it usually does."""

from collections.abc import Collection, Mapping
from itertools import combinations
from statistics import fmean

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array
from streamcot.monitoring.alarms import Finding, listed

WINDOW = 128  # records that have both views
FIRST_LOOKS = 6
LEAST_FALL, LEAST_SHARE = 0.1, 0.25  # a fall that matters: outright, and of the usual lead over chance
DEVIATIONS = 3.75
LEAST_LEAD = 0.05  # over chance, that a window can show


class Pair(Struct):
    views: tuple[str, str]  # names
    labels: Array = field(default_factory=lambda: np.empty((2, 0), np.int16))  # (2, WINDOW) the latest
    level: float = 0.0  # the share of the window on which they agree
    looks: int = 0
    usual: float = 0.0
    chance: float = 0.0  # what unrelated views would usually reach
    variance: float = 0.0  # of the level, from its falls alone: a model that is learning only rises
    fall: float = 0.0  # where 1 raises the alarm

    def see(self, labels: Array, learn: bool) -> None:
        self.labels = labels if labels.shape[1] == WINDOW else np.hstack([self.labels, labels])[:, -WINDOW:]
        if self.labels.shape[1] < WINDOW:
            return
        self.level = int(np.count_nonzero(self.labels[0] == self.labels[1])) / WINDOW
        if self.looks >= FIRST_LOOKS:
            noise = max(self.variance, self.usual * (1 - self.usual) / WINDOW) ** 0.5
            matters = max(LEAST_FALL, LEAST_SHARE * (self.usual - self.chance), DEVIATIONS * noise)
            self.fall = (self.usual - self.level) / matters
        if learn and self.fall < 1:
            self.looks += 1
            rate = 3 / (self.looks + 2)  # weighs the later looks more, however many there are
            self.variance += rate / 2 * (2 * max(self.usual - self.level, 0) ** 2 - self.variance)
            self.usual += rate * (self.level - self.usual)
            self.chance += rate * (self._chance() - self.chance)

    @property
    def recovery(self) -> float:
        """1 at the usual level, and 0 once the usual lead over chance is lost."""
        return 1 - (self.usual - self.level) / max(self.usual - self.chance, LEAST_FALL)

    @property
    def related(self) -> bool:
        return self.usual - self.chance >= LEAST_LEAD

    @property
    def parted(self) -> bool:
        """Whether they now agree only by chance, as they still mostly do where one class is nearly everything."""
        return self.related and self.level - self._chance() < (self.usual - self.chance) / 4

    def _chance(self) -> float:
        classes = int(self.labels.max(initial=0)) + 1
        first, second = (np.bincount(labels, minlength=classes) for labels in self.labels)
        return int(first @ second) / WINDOW**2


class Agreement(Struct):
    pairs: list[Pair] = []

    def see(self, view_labels: Mapping[str, Array], troubled: Collection[str]) -> None:
        """`view_labels` is by name. The usual level of a pair with a `troubled` view is held as it is."""
        known = {pair.views: pair for pair in self.pairs}
        for views in combinations(sorted(view_labels), 2):
            first, second = view_labels[views[0]], view_labels[views[1]]
            both = (np.minimum(first, second) >= 0).nonzero()[0][-WINDOW:]
            if len(both):
                pair = known.get(views) or known.setdefault(views, Pair(views))
                pair.see(np.array([first[both], second[both]], np.int16), not any(view in troubled for view in views))
        self.pairs = list(known.values())

    def among(self, views: Collection[str]) -> list[Pair]:
        return [pair for pair in self.pairs if pair.looks and pair.views[0] in views and pair.views[1] in views]

    def of(self, view: str, peers: Collection[str]) -> list[Pair]:
        return [pair for pair in self.among({view, *peers}) if view in pair.views]

    def fall(self, view: str, peers: Collection[str]) -> float:
        return fmean([pair.fall for pair in self.of(view, peers)] or [0.0])

    def odd_one(self, views: Collection[str]) -> str | None:
        """The view that fell out with the others, if they still agree among themselves."""
        view = max(views, key=lambda view: self.fall(view, views))
        rest = [pair.fall for pair in self.among([other for other in views if other != view]) if pair.related]
        if rest and fmean(rest) < self.fall(view, views) / 3:
            return view if fmean(pair.recovery for pair in self.of(view, views)) < 0.5 else None
        return None

    def finding(self, views: Collection[str], blamed: str | None) -> Finding:
        """Its effect is the fall in the share of records on which the views agree."""
        pair = max((blamed and self.of(blamed, views)) or self.among(views), key=lambda pair: pair.fall)
        both = listed([f'"{name}"' for name in pair.views])
        message = f"Views {both} agree on {pair.level:.0%} of the latest records; they usually do on {pair.usual:.0%}."
        return Finding(pair.usual - pair.level, message, list(pair.views))

    def forget(self, views: Collection[str]) -> None:
        """Learn anew what is usual for these views."""
        self.pairs = [pair for pair in self.pairs if not any(view in views for view in pair.views)]
