"""The latest records, kept so that a prompt label needs no second read."""

from bisect import bisect_right

import numpy as np

from streamcot.events.batch import Dense, Records

BUDGET = 48 << 20
"""Bytes. A record that has left is read again from its source, so this decides only the cost of a label."""


class Recent:
    def __init__(self) -> None:
        self._firsts: list[int] = []  # the position of each batch's first record
        self._batches: list[Records] = []
        self._bytes = 0

    def add(self, first: int, records: Records) -> None:
        self._firsts.append(first)
        self._batches.append(records)
        self._bytes += _size(records)
        while self._bytes > BUDGET:
            del self._firsts[0]
            self._bytes -= _size(self._batches.pop(0))

    def get(self, position: int) -> tuple[Records, int] | None:
        """The batch that holds a record, and its row."""
        batch = bisect_right(self._firsts, position) - 1
        if batch < 0 or (row := position - self._firsts[batch]) >= len(self._batches[batch]):
            return None
        return self._batches[batch], row


def largest(records: Records) -> int:
    """At least the bytes of the largest of them."""
    return 64 + sum(
        view.values[:1].nbytes if isinstance(view, Dense) else 12 * int(np.diff(view.starts).max(initial=0))
        for view in records.views.values()
    )


def _size(records: Records) -> int:
    """With keys, times, row starts and the objects themselves, which are most of a slow stream's tiny batches."""
    return records.nbytes + (1 + len(records.views)) * (16 * len(records) + 512)
