"""A file, a folder of parts or a pipe as a source of events."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from streamcot.errors import UserError
from streamcot.events.batch import PLACE, Array, Batch, Records, concatenate
from streamcot.events.decoder import batch_size
from streamcot.runtime.connector import Mark, Source, Start
from streamcot.settings.fields import Fields
from streamcot_connectors.files.formats import Format, Input
from streamcot_connectors.files.parts import Part

BATCH_RECORDS = 4096
REREAD_RECORDS = 64  # Even the largest messages then fit in memory.
OPEN_FILES = 8  # that were read earlier, for late labels
_NOTE = "file"  # A mark's note is this word, the next line's number, the fingerprint, and a part's depth in its folder.


class FileSource(Source):
    """Each file that a state has been through is a lane. A file is known again by its content, not by its name."""

    def __init__(self, path: str, fields: Fields, batch_records: int | None = None, may_be_empty: bool = False) -> None:
        self.path = path
        self._fields, self._may_be_empty = fields, may_be_empty
        self._count = batch_records or batch_size(fields, BATCH_RECORDS)
        self._inputs = {Path(path).absolute(): (own := Input(path, fields))}
        self._input, self._unread = own, deque(own.parts)
        self._file = own.open(self._unread.popleft())
        self._marks: list[Mark] = []
        self._unclaimed: dict[int, Mark] = {}  # by lane: those of earlier runs that no part has turned out to be
        self._lane, self._first_offset = 0, self._file.offset
        self._earlier: dict[int, Format | None] = {}
        self._resumed, self._events, self._rejects, self._misfits = False, 0, 0, 0

    def start(self, marks: Sequence[Mark]) -> Start:
        self._marks = list(marks)
        self._unclaimed = {lane: mark for lane, mark in enumerate(marks) if mark.note.startswith(_NOTE)}
        names = {mark.name for mark in self._unclaimed.values()}
        likely = (part for n, part in enumerate(self._unread) if n < OPEN_FILES or _name(part) in names)
        self._resumed = self._enter() or bool(names and any(map(self._is_known, likely)))
        return Start(resumed=self._resumed)

    def poll(self, timeout: float, labels_wanted: bool = True) -> Batch | None:
        while (batch := self._file.read(self._lane, self._count, timeout)) is None:
            if not self._unread:
                self._check_fit()
                return None
            following = self._input.open(self._unread.popleft())
            self._marks[self._lane : self._lane + 1] = [self._mark()]
            self._keep_open(self._lane, self._file)
            self._file = following
            self._enter()
        self._events += len(batch.ids) + len(batch.labels) + len(batch.ranges)
        self._rejects += len(batch.rejects)
        self._misfits += sum(reject.kind in ("fields", "id") for reject in batch.rejects)
        return batch

    def marks(self) -> list[Mark]:
        return [*self._marks[: self._lane], self._mark(), *self._marks[self._lane + 1 :]]

    def reread(self, places: Array) -> Batch:
        parts = [Batch([], np.empty(0, PLACE), Records())]
        for lane in sorted(set(places["lane"].tolist())):
            if file := self._file if lane == self._lane else self._earlier_file(lane):
                offsets = places["offset"][places["lane"] == lane].tolist()
                for first in range(0, len(offsets), REREAD_RECORDS):
                    parts.append(file.reread(lane, offsets[first : first + REREAD_RECORDS]))
        return Batch(
            [id_ for part in parts for id_ in part.ids],
            np.concatenate([part.places for part in parts]),
            concatenate([part.records for part in parts]),
        )

    def describe(self, place: tuple[int, int]) -> str:
        return self._file.describe(place[1])

    def lag(self) -> dict[str, int]:
        return {}

    def close(self) -> None:
        for file in (self._file, *self._earlier.values()):
            if file:
                file.content.close()

    def _mark(self) -> Mark:
        file = self._file
        depth = f" {len(file.part.within)}" if file.part.within else ""
        offset = file.offset if file.offset > self._first_offset else 0  # A header alone tells no file from another.
        return Mark(_name(file.part), offset, f"{_NOTE} {file.line} {file.fingerprint(offset)}{depth}")

    def _enter(self) -> bool:
        """Give the open file its lane. True if it had one, and goes on from its mark."""
        lane = self._lane_of(self._file)
        self._lane, self._first_offset = len(self._marks) if lane is None else lane, self._file.offset
        if lane is None or not (mark := self._unclaimed.pop(lane)).offset:
            return False
        self._file.offset, self._file.line = mark.offset, int(mark.note.split()[1])
        return True

    def _lane_of(self, file: Format) -> int | None:
        """The latest first, and before all one of the same name, since parts may be alike."""
        name = _name(file.part)
        lanes = sorted(self._unclaimed, key=lambda lane: (self._unclaimed[lane].name == name, lane), reverse=True)
        return next((lane for lane in lanes if _is_marked(file, self._unclaimed[lane])), None)

    def _is_known(self, part: Part) -> bool:
        file = self._input.open(part)
        try:
            return (lane := self._lane_of(file)) is not None and self._unclaimed[lane].offset > 0
        finally:
            file.content.close()

    def _check_fit(self) -> None:
        """These are errors, so that no state counts the input as read."""
        name = "stdin" if self.path == "-" else self.path
        if self._resumed or self._events:
            return
        if self._misfits:
            raise UserError(f"no line of {name} fits the field mapping; give --config a file that names its fields")
        if not self._rejects and not self._may_be_empty:
            raise UserError(f"{name} holds no records or labels")

    def _earlier_file(self, lane: int) -> Format | None:
        if lane not in self._earlier:
            self._keep_open(lane, None)
            mark = self._marks[lane]
            if mark.note.startswith(_NOTE) and Path(mark.name).is_file():
                with suppress(UserError):
                    if _is_marked(file := self._open_again(mark), mark):
                        self._earlier[lane] = file
                    else:
                        file.content.close()
        return self._earlier[lane]

    def _open_again(self, mark: Mark) -> Format:
        path, depth = Path(mark.name), int([*mark.note.split(), "0"][3])
        root = path.parents[depth - 1] if depth else path
        if root not in self._inputs:
            self._inputs[root] = Input(str(root), self._fields)
        return self._inputs[root].open(Part(mark.name, path.relative_to(root).parts))

    def _keep_open(self, lane: int, file: Format | None) -> None:
        closing = [self._earlier.pop(lane, None)]
        if len(self._earlier) >= OPEN_FILES:
            closing.append(self._earlier.pop(next(iter(self._earlier))))
        self._earlier[lane] = file
        for earlier in filter(None, closing):
            earlier.content.close()


def _name(part: Part) -> str:
    return part.path if part.path == "-" else str(Path(part.path).absolute())


def _is_marked(file: Format, mark: Mark) -> bool:
    """An empty part has the same content as any other, so it goes by its name."""
    if not mark.offset:
        return bool(file.part.within) and mark.name == _name(file.part)
    return mark.note.split()[2] == file.fingerprint(mark.offset)
