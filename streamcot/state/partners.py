"""Where a record's views on another topic are, so that a late label finds them again.

Each file is an array with a slot for every offset in a range of the records' partition. A restart writes the same
slots again, and a second read checks the id, so no snapshot needs to name the files.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from streamcot.events.batch import Array

SLOTS = 1 << 18
NONE = -1


class Partners:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def write(self, offsets: Array, partners: Array) -> None:
        """`offsets` are sorted, and follow those written before. If the disk is full, this can be called again."""
        self._directory.mkdir(parents=True, exist_ok=True)
        for path, rows, slots in self._files(offsets):
            run = np.zeros(slots[-1] - slots[0] + 1, np.int64)
            run[slots - slots[0]] = partners[rows] - NONE  # A slot that was never written reads as 0.
            with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+b") as file:
                file.seek(slots[0] * run.itemsize)
                file.write(run.data)

    def read(self, offsets: Array) -> Array:
        partners = np.full(len(offsets), NONE)
        for path, rows, slots in self._files(offsets):
            run = np.zeros(slots[-1] - slots[0] + 1, np.int64)
            with suppress(FileNotFoundError), path.open("rb") as file:
                file.seek(slots[0] * run.itemsize)
                file.readinto(run.data)
            partners[rows] += run[slots - slots[0]]
        return partners

    def forget(self, below: int) -> None:
        for path in self._directory.glob("*.offsets"):
            if path.stem.isdigit() and (int(path.stem) + 1) * SLOTS <= below:
                path.unlink()

    def _files(self, offsets: Array) -> Iterator[tuple[Path, Array, Array]]:
        numbers, slots = np.divmod(offsets, SLOTS)
        for number in np.unique(numbers).tolist():
            rows = np.flatnonzero(numbers == number)
            yield self._directory / f"{number:06}.offsets", rows, slots[rows]
