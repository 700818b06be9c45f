"""Which entities have moved away from their own usual inputs, while most others have not."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array
from streamcot.monitoring.alarms import Moment
from streamcot.monitoring.baseline import CALM, LASTING
from streamcot.monitoring.groups import KNOWN, MEMORY, GroupMeans, by_group, grown

RECENT = 16  # records of an entity, in its moving mean
DEVIATIONS = 6.0  # of the distance between that and its usual mean, over all entities
FLOOR = 0.5  # the least that matters


class Moved(Struct, frozen=True):
    name: str
    since: Moment


class EntityDetector(Struct):
    usual: GroupMeans = field(default_factory=GroupMeans)
    recent: Array = field(default_factory=lambda: np.empty((0, 0), np.float32))  # (entities, figures)
    variance: Array = field(default_factory=lambda: np.zeros(1))  # (figures,) of recent less usual
    samples: int = 0  # that it was measured on
    moved: dict[int, Moved] = {}  # by the entity's hash

    def see(self, entities: Array, figures: Array, now: Moment, names: Mapping[int, str], harmful: bool) -> None:
        """`figures` is (n, figures)."""
        usual, places = self.usual, self.usual.admit(entities, figures.shape[1])
        self._release(now, harmful)
        if not (tracked := places >= 0).any():
            return
        groups, counts, means = by_group(places[tracked], figures[tracked])
        self.recent = grown(self.recent.reshape(-1, figures.shape[1]), len(usual.keys) - len(self.recent))
        rates = np.maximum(1 - (1 - 1 / RECENT) ** counts, counts / (counts + usual.counts[groups]))
        self.recent[groups] += rates[:, None] * (means - self.recent[groups])
        groups = groups[usual.counts[groups] >= KNOWN]
        if len(groups):
            scores = self._scores(self.recent[groups] - usual.means[groups])
            for key, score in zip(usual.keys[groups].tolist(), scores.tolist(), strict=True):
                if score >= 1 and key not in self.moved:
                    self.moved[key] = Moved(names.get(key, f"#{key:x}"), now)
                elif score < CALM:
                    self.moved.pop(key, None)
            places = np.where(np.isin(places, groups[scores >= (1 + CALM) / 2]), -1, places)
        usual.learn(places, figures)

    def change(self, key: int) -> tuple[Array, Array, Array]:
        """An entity's shift over the least that matters, its usual figures, and its recent ones."""
        place = self.usual.places(np.array([key], np.uint64))[0]
        before, after = self.usual.means[place], self.recent[place]
        return np.abs(after - before) / self._threshold(), before, after

    def _scores(self, shifts: Array) -> Array:
        """(entities,) where 1 is a move. What most entities share is the view's change, and not theirs."""
        shifts = np.abs(shifts - np.sort(shifts, axis=0)[len(shifts) // 2] * (len(shifts) > 2))
        armed, threshold = self.samples >= 4 * KNOWN and len(self.usual.keys) > 1, self._threshold()
        self.samples += len(shifts)
        squares = np.mean((np.minimum(shifts, threshold) if armed else shifts) ** 2, 0)
        self.variance = self.variance + (squares - self.variance) * min(len(shifts) / min(self.samples, MEMORY), 1)
        return (shifts / threshold).max(1) * armed

    def _threshold(self) -> Array:
        return np.maximum(DEVIATIONS * np.sqrt(self.variance), FLOOR)

    def _release(self, now: Moment, harmful: bool) -> None:
        """An entity that has stayed where it moved to is learned anew, and one that has left is forgotten."""
        if self.moved:
            places = self.usual.places(np.array(list(self.moved), np.uint64))
            lasted = np.array([now.outlasts(moved.since, *LASTING) for moved in self.moved.values()])
            ended = (places < 0) | (lasted & ((not harmful) | (self.usual.traffic[places] < 1)))
            self.usual.counts = np.where(np.isin(np.arange(len(self.usual.keys)), places[ended]), 0, self.usual.counts)
            self.moved = {key: moved for (key, moved), over in zip(self.moved.items(), ended, strict=True) if not over}
