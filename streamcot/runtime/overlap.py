"""The messages between a lane's two marks, which are to be learned from or answered, but not both."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import asdict, replace

from streamcot.events.batch import Array, Batch
from streamcot.joins.reread import NOTHING
from streamcot.runtime.connector import Mark, Start
from streamcot.runtime.pipeline import Result
from streamcot.scoring.predictions import Predictions

Offsets = Mapping[int, int]  # by lane


class Overlap:
    def __init__(self, start: Start) -> None:
        self._answered = start.answered
        self._learned = {lane: mark for lane, mark in start.learned.items() if start.answered.get(lane, -1) < mark}

    def advance(self, marks: Sequence[Mark]) -> None:
        """Forget the lanes that are through it. A mark is never below the snapshot's, so only one beyond is proof."""
        self._answered = {lane: offset for lane, offset in self._answered.items() if marks[lane].offset < offset}
        self._learned = {lane: offset for lane, offset in self._learned.items() if marks[lane].offset <= offset}

    def split(self, batch: Batch) -> tuple[Batch, Batch]:
        """The messages that have been learned from, less their labels, and the rest."""
        if not (learned := self._learned):
            return NOTHING, batch
        new = _are_from(batch.places, learned)
        before = [0, *np.cumsum(new).tolist()]
        labels = [replace(label, after=before[label.after]) for label in batch.labels if _is_from(label.place, learned)]

        def part(is_new: bool) -> Batch:
            rows = np.flatnonzero(new == is_new)
            return replace(
                batch,
                ids=[batch.ids[row] for row in rows],
                places=batch.places[rows],
                records=batch.records.take(rows),
                labels=labels if is_new else [],
                rejects=[reject for reject in batch.rejects if _is_from(reject.place, learned) == is_new],
            )

        return part(False), part(True)

    def unanswered(self, result: Result) -> Result:
        """Alarms and queries are kept: lanes may come in another order this time, and a lost one is worse than two."""
        if not self._answered:
            return result
        rows = np.flatnonzero(_are_from(result.places, self._answered))
        rejects = [reject for reject in result.rejects if _is_from(reject.place, self._answered)]
        ids = [result.ids[row] for row in rows]
        return replace(
            result, ids=ids, places=result.places[rows], answers=_take(result.answers, rows), rejects=rejects
        )


def _is_from(place: tuple[int, int], offsets: Offsets) -> bool:
    return place[1] >= offsets.get(place[0], 0)


def _are_from(places: Array, offsets: Offsets) -> Array:
    return np.array([_is_from(place, offsets) for place in places.tolist()], bool)


def _take(answers: Predictions, rows: Array) -> Predictions:
    arrays = {name: value[rows] for name, value in asdict(answers).items() if isinstance(value, np.ndarray)}
    views = answers.view_labels and {name: labels[rows] for name, labels in answers.view_labels.items()}
    return replace(answers, **arrays, view_labels=views)
