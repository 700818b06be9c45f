"""A small sample of a stream's records with their labels, which costs next to nothing to keep."""

import numpy as np

from streamcot.events.batch import Array, Batch, Label, Records, concatenate

ROWS = 2048
BYTES = 2**22
LABELLED_ROWS = 200
LOWEST_RATE = 1 / 256  # From there on the oldest rows go, so the sample follows the last half million records or so.
_GOLDEN = (5**0.5 - 1) / 2  # Its multiples spread evenly, and keep step with no cycle in the stream.


class Sample:
    """Records drawn evenly, and beside them some that came with a label, since a draw may hold too few of those."""

    def __init__(self) -> None:
        self.seen = 0
        self._rate, self._new, self._old = 1.0, 0, 0
        self._drawn: list[tuple[Records, Array]] = []  # with each row's draw
        self._labelled: list[Records] = []
        self._labelled_share = 0.0  # of the room for them
        self._labels: dict[int, Label | None] = {}  # by key, for both

    @property
    def is_half_new(self) -> bool:
        return self._new > self._old

    def add(self, records: Records) -> None:
        draws = np.arange(self.seen, self.seen + len(records)) * _GOLDEN % 1
        self.seen += len(records)
        if len(rows := np.flatnonzero(draws < self._rate)):
            self._drawn.append((records.take(rows), draws[rows]))
            self._labels.update(dict.fromkeys(records.keys[rows].tolist()))
            # Large records count as many, so that the bytes are bounded too.
            self._new += max(len(rows), self._drawn[-1][0].nbytes * ROWS // BYTES)

    def add_labels(self, batch: Batch) -> None:
        labels, keys = self._labels, batch.records.keys
        if self._labelled_share < 1:
            events = [event for event in batch.labels[:LABELLED_ROWS] if event.key not in labels]
            own = [event.after - 1 for event in events if event.after and keys[event.after - 1] == event.key]
            parts = [event.record for event in events if event.record is not None]
            for part in [batch.records.take(np.array(own)), *parts] if own else parts:
                self._labelled.append(part)
                self._labelled_share += max(len(part) / LABELLED_ROWS, part.nbytes / BYTES)
                labels.update(dict.fromkeys(part.keys.tolist()))
        labels.update((event.key, event.label) for event in batch.labels if event.key in labels)

    def take(self) -> tuple[Records, int, list[Label | None]]:
        """The records, how many of the first were drawn evenly, and each one's label. It then makes room for more."""
        drawn = concatenate([records for records, _ in self._drawn])
        draws = np.concatenate([np.empty(0), *(draws for _, draws in self._drawn)])
        room = max(1, min(ROWS, len(drawn) * BYTES // (drawn.nbytes + 1)))
        if len(drawn) > room:
            self._rate = max(self._rate * room / len(drawn), LOWEST_RATE)
            rows = np.flatnonzero(draws < self._rate)[-room:]
            drawn, draws = drawn.take(rows), draws[rows]
        self._drawn, self._new = [(drawn, draws)], 0
        self._old = max(len(drawn), drawn.nbytes * ROWS // BYTES)
        records = concatenate([drawn, *self._labelled])
        labels = list(map(self._labels.get, records.keys.tolist()))
        if self._labelled_share >= 1:
            self._labelled, self._labelled_share = [], 0
        kept = records.keys if self._labelled else drawn.keys
        self._labels = dict(zip(kept.tolist(), labels, strict=False))
        return records, len(drawn), labels
