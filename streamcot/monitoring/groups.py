"""Running means of some figures for each class, or each entity, in bounded memory."""

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array

GROUPS, CELLS = 4096, 1 << 19  # at most: groups, and groups times figures
MEMORY = 1024  # records of a group, after which its mean is held
KNOWN = 32  # records from which it counts
HALF_LIFE = 16_384  # records; a group that is seen less often than this gives up its place to a new one


class GroupMeans(Struct):
    keys: Array = field(default_factory=lambda: np.empty(0, np.uint64))  # (groups,)
    traffic: Array = field(default_factory=lambda: np.empty(0))  # (groups,) records, the older the less
    counts: Array = field(default_factory=lambda: np.empty(0))  # (groups,) records in the mean
    means: Array = field(default_factory=lambda: np.empty((0, 0), np.float32))  # (groups, figures)

    def places(self, keys: Array) -> Array:
        """(n,) each key's row; -1 if it has none."""
        if not len(self.keys):
            return np.full(len(keys), -1)
        order = self.keys.argsort()
        places = order.take(self.keys.searchsorted(keys, sorter=order), mode="clip")
        return np.where(self.keys[places] == keys, places, -1)

    def of(self, keys: Array, default: Array) -> Array:
        """(n, figures) the mean of each record's group, where that is known."""
        places = self.places(keys)
        known = (places >= 0) & (np.append(self.counts, 0)[places] >= KNOWN)
        return np.where(known[:, None], self.means[places], default) if known.any() else default[None]

    def full(self, keys: Array) -> bool:
        """Whether the means of all these groups are held, so that there is nothing to learn."""
        return set(keys.tolist()) <= set(self.keys[self.counts >= MEMORY].tolist())

    def admit(self, keys: Array, figures: int) -> Array:
        """Like `places`, after making room for as many new keys as fit."""
        if ((places := self.places(keys)) < 0).any():
            new = np.unique(keys[places < 0])
            more = min(len(new), min(GROUPS, max(CELLS // figures, 8)) - len(self.keys))
            self.keys, self.traffic, self.counts = (
                grown(each, more) for each in (self.keys, self.traffic, self.counts)
            )
            self.means = grown(self.means.reshape(-1, figures), more)
            self.traffic[places[places >= 0]] += 0.5
            free = np.flatnonzero(self.traffic < 0.5)[: len(new)]
            self.keys[free], self.counts[free] = new[: len(free)], 0
            places = self.places(keys)
        self.traffic = (
            self.traffic * 0.5 ** (len(keys) / HALF_LIFE) + np.bincount(places + 1, None, len(self.keys) + 1)[1:]
        )
        return places

    def learn(self, places: Array, figures: Array) -> None:
        """Add records to the means of their groups. `figures` is (n, figures)."""
        if (young := (places >= 0) & (np.append(self.counts, 0)[places] < MEMORY)).any():
            groups, counts, means = by_group(places[young], figures[young])
            self.counts, self.means = self.counts.copy(), self.means.copy()  # A snapshot may still hold the old ones.
            self.counts[groups] += counts
            self.means[groups] += (counts / self.counts[groups])[:, None] * (means - self.means[groups])


def by_group(places: Array, figures: Array) -> tuple[Array, Array, Array]:
    """The groups that occur, and their counts and means."""
    order = places.argsort(kind="stable")
    groups, starts, counts = np.unique(places[order], return_index=True, return_counts=True)
    return groups, counts, np.add.reduceat(figures[order], starts) / counts[:, None].astype(np.float32)


def grown(table: Array, rows: int) -> Array:
    return np.concatenate([table, np.zeros((rows, *table.shape[1:]), table.dtype)])
