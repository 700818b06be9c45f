"""Labels that came before their records, and wait for them."""

from collections import OrderedDict, deque

from msgspec import Struct

from streamcot.events.batch import Label

WAITING_BYTES = 48 << 20
"""Past this the oldest goes. At three quarters of it a labels topic is paused while records are behind."""
OVERHEAD = 250
"""Python's bytes for each label that waits."""
UNCLAIMED = 1000
"""If this many records in a row take no waiting label, the labels are not just ahead, and a pause would not help."""
LATEST, FEWEST = 200, 20
"""The share of labels that find no record is taken over so many, once there are enough."""


class Early(Struct, frozen=True, array_like=True, gc=False):
    label: Label
    audit: bool
    since: int  # the position at which it came


class Waiting:
    def __init__(self, labels: dict[int, Early], position: int) -> None:
        self.labels = OrderedDict(labels)  # by key. A plain dict takes ever longer to find its oldest.
        self._bytes = sum(map(_size, labels.values()))
        self._claimed_at = position
        self._missed: deque[bool] = deque(maxlen=LATEST)

    @property
    def unmatched(self) -> float | None:
        """The share of the latest attempts to join that failed. An early label fails once and succeeds once."""
        return sum(self._missed) / len(self._missed) if len(self._missed) >= FEWEST else None

    def crowded(self, position: int) -> bool:
        """Whether more labels would push out some whose records are on their way."""
        return self._bytes > 0.75 * WAITING_BYTES and position - self._claimed_at < UNCLAIMED

    def matched(self) -> None:
        """Count a label that had no need to wait."""
        self._missed.append(False)

    def add(self, key: int, label: Early) -> tuple[int, int]:
        """Returns how many earlier labels it replaced, and how many it pushed out."""
        replaced, dropped = self._remove(key) is not None, 0
        self.labels[key] = label
        self._bytes += _size(label)
        self._missed.append(True)
        while self._bytes > WAITING_BYTES:
            self._remove(next(iter(self.labels)))
            dropped += 1
        return replaced, dropped

    def claim(self, key: int, position: int) -> Early | None:
        if label := self._remove(key):
            self._claimed_at = position
            self.matched()
        return label

    def expire(self, before: int) -> int:
        """Drop those that came before this position, and count them."""
        count = len(self.labels)
        while self.labels and next(iter(self.labels.values())).since < before:
            self._remove(next(iter(self.labels)))
        return count - len(self.labels)

    def _remove(self, key: int) -> Early | None:
        if label := self.labels.pop(key, None):
            self._bytes -= _size(label)
        return label


def _size(early: Early) -> int:
    return OVERHEAD + (len(early.label) if isinstance(early.label, str) else 0)
