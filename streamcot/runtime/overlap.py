"""The messages between a lane's two marks, which are to be learned from or answered, but not both."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from streamcot.events.batch import Array, Batch, LabelEvent
from streamcot.joins.labels import NOWHERE, LabelJoin
from streamcot.joins.late import Entry
from streamcot.joins.reread import NOTHING
from streamcot.runtime.connector import Mark, Start
from streamcot.runtime.parts import subset, taken, together
from streamcot.runtime.pipeline import Result

Offsets = Mapping[int, int]  # by lane
Place = tuple[int, int]


class Overlap:
    """Below the snapshot's marks, the index tells what was learned: a wrong mapping may have left messages out."""

    def __init__(self, start: Start, join: LabelJoin) -> None:
        self.answered = start.answered
        self.learned = {lane: mark for lane, mark in start.learned.items() if start.answered.get(lane, -1) < mark}
        self._join, self._began = join, join.state.position

    def advance(self, marks: Sequence[Mark]) -> None:
        """Forget the lanes that are through it. A mark is never below the snapshot's, so only one beyond is proof."""
        self.answered = {lane: offset for lane, offset in self.answered.items() if marks[lane].offset < offset}
        self.learned = {lane: offset for lane, offset in self.learned.items() if marks[lane].offset <= offset}

    def split(self, batch: Batch) -> tuple[Batch, Batch]:
        """The records that have been learned from, and all the rest that has not."""
        if not self.learned:
            return NOTHING, batch
        places, keys = batch.places.tolist(), batch.records.keys.tolist()
        events = [*zip(places, keys, strict=True), *((label.place, label.key) for label in batch.labels)]
        if not (below := {key for place, key in events if not is_from(place, self.learned)}):
            return NOTHING, batch
        entries = {key: Entry(*entry) for key, entry in self._join.index.find(below).items()}
        new = np.array([self._is_new(place, entries.get(key)) for place, key in zip(places, keys, strict=True)], bool)
        rows = np.flatnonzero(new)
        renewed = {key for key, entry in entries.items() if entry.position >= self._began}
        renewed.update(batch.records.keys[rows].tolist())
        labels = self._unlearned(batch.labels, renewed, entries)
        return subset(batch, np.flatnonzero(~new)), subset(batch, rows, labels, batch.ranges, batch.rejects)

    def unanswered(self, result: Result) -> Result:
        """Alarms and queries are kept: lanes may come in another order this time, and a lost one is worse than two."""
        if not self.answered:
            return result
        rows = np.flatnonzero([is_from(place, self.answered) for place in result.places.tolist()])
        rejects = [reject for reject in result.rejects if is_from(reject.place, self.answered)]
        return replace(_take(result, rows), rejects=rejects)

    def _is_new(self, place: Place, entry: Entry | None) -> bool:
        """Whether a record is yet to be indexed, given the newest entry of its id."""
        if is_from(place, self.learned):
            return True
        if entry is None or entry.place == NOWHERE:
            return self._within_horizon(place)
        return entry.place[0] == place[0] and entry.place[1] < place[1]

    def _unlearned(self, labels: list[LabelEvent], renewed: set[int], entries: dict[int, Entry]) -> list[LabelEvent]:
        """Those whose records are only now indexed, or whose ids have never had one."""
        had_one = self._join.index.labelled(label.key for label in labels if not is_from(label.place, self.learned))
        return [
            label
            for label in labels
            if is_from(label.place, self.learned)
            or label.key in renewed
            or (
                label.key not in had_one
                and label.key not in self._join.early.labels
                and (label.key in entries or self._within_horizon(label.place))
            )
        ]

    def _within_horizon(self, place: Place) -> bool:
        """Whether the index would surely still have a record there."""
        horizon = self._join.settings.horizon
        return self._began <= horizon or self.learned[place[0]] - place[1] <= horizon / len(self.learned)


def is_from(place: Place, offsets: Offsets) -> bool:
    return place[1] >= offsets.get(place[0], 0)


def in_order(batch: Batch, old: Result, new: Result) -> Result:
    """One result for both sides of a split."""
    places = np.concatenate([old.places, new.places])
    predictions = together([old.predictions, new.predictions] if new.ids else [old.predictions])
    rows = {place: row for row, place in enumerate(places.tolist())}
    order = np.array([rows[place] for place in batch.places.tolist()])
    return _take(replace(new, ids=old.ids + new.ids, places=places, predictions=predictions), order)


def _take(result: Result, rows: Array) -> Result:
    ids = [result.ids[row] for row in rows.tolist()]
    return replace(result, ids=ids, places=result.places[rows], predictions=taken(result.predictions, rows))
