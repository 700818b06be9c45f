"""How often each pair of views gives the same label, against how often it usually does."""

from collections.abc import Collection, Mapping
from itertools import combinations

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array

WINDOW = 128  # records that have both views
FIRST_LOOKS = 12
LEAST_FALL, LEAST_SHARE = 0.1, 0.25  # a fall that matters: outright, and of the usual lead over chance
DEVIATIONS = 4.5
HARM = 0.6  # a view whose inputs moved is harmed once its agreement has made this much of such a fall


class Pair(Struct):
    views: tuple[str, str]  # names
    labels: Array = field(default_factory=lambda: np.empty((2, 0), np.int16))  # (2, WINDOW) the latest
    seen_at: int = 0
    level: float = 0.0  # the share of the window on which they agree
    looks: int = 0
    usual: float = 0.0
    chance: float = 0.0  # what unrelated views would reach
    variance: float = 0.0  # of the level, from its falls alone: a model that is learning only rises
    fall: float = 0.0  # where 1 raises the alarm

    def see(self, labels: Array, at: int, learn: bool) -> None:
        self.labels, self.seen_at = np.hstack([self.labels, labels])[:, -WINDOW:].astype(np.int16), at
        if self.labels.shape[1] < WINDOW:
            return
        self.level = np.count_nonzero(self.labels[0] == self.labels[1]) / WINDOW
        if self.looks >= FIRST_LOOKS:
            noise = max(self.variance, self.usual * (1 - self.usual) / WINDOW) ** 0.5
            matters = max(LEAST_FALL, LEAST_SHARE * (self.usual - self.chance), DEVIATIONS * noise)
            self.fall = (self.usual - self.level) / matters
        if learn and self.fall < 1:
            self.looks += 1
            rate = 3 / (self.looks + 2)  # weighs the later looks more, however many there are
            apart = np.count_nonzero(self.labels[0] == self.labels[1, ::-1]) / WINDOW
            self.variance += max(rate / 2, 0) * (2 * max(self.usual - self.level, 0) ** 2 - self.variance)
            self.usual += rate * (self.level - self.usual)
            self.chance += rate * (apart - self.chance)

    @property
    def recovery(self) -> float:
        """0 at chance and 1 at the usual level."""
        return (self.level - self.chance) / max(self.usual - self.chance, 0.05)


class Agreement(Struct):
    pairs: list[Pair] = []

    def see(self, view_labels: Mapping[str, Array], at: int, troubled: Collection[str]) -> None:
        """`view_labels` is by name. The usual level of a pair with a `troubled` view is held as it is."""
        known = {pair.views: pair for pair in self.pairs}
        for views in combinations(sorted(view_labels), 2):
            first, second = view_labels[views[0]], view_labels[views[1]]
            both = np.flatnonzero((first >= 0) & (second >= 0))[-WINDOW:]
            if len(both):
                pair = known.setdefault(views, Pair(views))
                pair.see(np.array([first[both], second[both]]), at, not any(view in troubled for view in views))
        self.pairs = list(known.values())

    def among(self, views: Collection[str]) -> list[Pair]:
        return [pair for pair in self.pairs if pair.looks and all(view in views for view in pair.views)]

    def of(self, view: str, peers: Collection[str]) -> list[Pair]:
        return [pair for pair in self.among({view, *peers}) if view in pair.views]

    def fall(self, view: str, peers: Collection[str]) -> float:
        return _mean([pair.fall for pair in self.of(view, peers)]) or 0.0

    def disagreement(self, view: str, peers: Collection[str]) -> float | None:
        return _mean([1 - pair.level for pair in self.of(view, peers)])

    def recovery(self, view: str, peers: Collection[str]) -> float | None:
        return _mean([pair.recovery for pair in self.of(view, peers)])

    def odd_one(self, views: Collection[str]) -> str | None:
        """The view that fell out with the others, if they still agree among themselves."""
        view = max(views, key=lambda view: self.fall(view, views))
        rest = self.among([other for other in views if other != view])
        return view if rest and max(pair.fall for pair in rest) < self.fall(view, views) / 2 else None

    def forget(self, views: Collection[str]) -> None:
        """Learn anew what is usual for these views."""
        self.pairs = [pair for pair in self.pairs if not any(view in views for view in pair.views)]


def _mean(values: list[float]) -> float | None:
    return sum(values) / len(values) if values else None
