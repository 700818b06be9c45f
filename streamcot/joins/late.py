"""Late labels, while their records are read again. A burst can bring a million, so they wait in arrays."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from streamcot.events.batch import Array, Label
from streamcot.events.identity import canonical
from streamcot.state.index import ENTRY

QUEUE_BYTES = 64 << 20
"""At half of this a labels topic is paused. Labels among the records cannot be, so past it the oldest go."""
SORTED = 200_000
"""So many labels at a time are put in their records' order, in which the source is read fastest."""

QUEUED = np.dtype([("key", "u8"), ("entry", ENTRY), ("label", "u4"), ("audit", "?"), ("corrects", "?")])


class Entry(Struct, array_like=True):
    """One row of the index; see ENTRY."""

    position: int
    place: tuple[int, int]
    served: tuple[int, int, float]
    stripped: int
    label: int

    def row(self) -> tuple:
        return self.position, self.place, self.served, self.stripped, self.label


class Late(Struct, frozen=True):
    """A label whose record has to be read again."""

    key: int
    entry: Entry
    label: Label
    audit: bool
    corrects: bool


class Chunk(Struct, frozen=True):
    rows: Array  # (n,) QUEUED, with numbers into `labels`
    labels: list[Label]

    @property
    def nbytes(self) -> int:
        """With Python's overhead."""
        return self.rows.nbytes + sum(64 + len(str(label)) for label in self.labels) + 300

    def take(self, rows: slice) -> "Chunk":
        kept = self.rows[rows].copy()
        used, kept["label"] = np.unique(kept["label"], return_inverse=True)
        return Chunk(kept, [self.labels[number] for number in used.tolist()])


class LateQueue:
    """Labels stay in `chunks`, and so in any snapshot, until they have been joined."""

    def __init__(self, chunks: list[Chunk]) -> None:
        self.chunks = chunks
        self._count, self._bytes = sum(len(chunk.rows) for chunk in chunks), sum(chunk.nbytes for chunk in chunks)

    def __len__(self) -> int:
        return self._count

    @property
    def crowded(self) -> bool:
        return self._bytes > QUEUE_BYTES // 2

    def add(self, labels: Sequence[Late]) -> int:
        """Returns how many older labels were dropped to make room."""
        spellings = {canonical(late.label): late.label for late in labels}
        numbers = {spelling: number for number, spelling in enumerate(spellings)}
        rows = [
            (late.key, late.entry.row(), numbers[canonical(late.label)], late.audit, late.corrects) for late in labels
        ]
        self._put(slice(len(self.chunks), None), [Chunk(np.array(rows, QUEUED), list(spellings.values()))])
        before = self._count
        while self._bytes > QUEUE_BYTES and len(self.chunks) > 1:  # The first is being read.
            self._put(slice(1, 2), [])
        return before - self._count

    def front(self, count: int) -> list[Late]:
        """The next labels, up to `count`. They stay until `pop`."""
        if len(self.chunks[0].rows) != count:
            self._cut(count)
        rows, labels = self.chunks[0].rows.tolist(), self.chunks[0].labels
        return [Late(key, Entry(*entry), labels[label], audit, corrects) for key, entry, label, audit, corrects in rows]

    def pop(self) -> None:
        self._put(slice(1), [])

    def _cut(self, count: int) -> None:
        """Sort the first chunks, and cut them into chunks of `count`. A record's labels keep their order."""
        sizes = np.cumsum([len(chunk.rows) for chunk in self.chunks])
        first = slice(int(np.searchsorted(sizes, min(SORTED, 400 * count))) + 1)
        rows, labels = [], list[Label]()
        for chunk in self.chunks[first]:
            rows.append(chunk.rows.copy())
            rows[-1]["label"] += len(labels)
            labels += chunk.labels
        merged = np.concatenate(rows)
        whole = Chunk(merged[np.argsort(merged["entry"]["position"], kind="stable")], labels)
        self._put(first, [whole.take(slice(start, start + count)) for start in range(0, len(merged), count)])

    def _put(self, where: slice, chunks: list[Chunk]) -> None:
        for sign, changed in ((-1, self.chunks[where]), (1, chunks)):
            self._count += sign * sum(len(chunk.rows) for chunk in changed)
            self._bytes += sign * sum(chunk.nbytes for chunk in changed)
        self.chunks[where] = chunks
