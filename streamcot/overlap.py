"""The messages between a lane's two marks, which are to be learned from or answered, but not both."""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from streamcot.events.batch import Array, Batch
from streamcot.pipeline import Result
from streamcot.scoring.answers import Answers

Offsets = Mapping[int, int]  # by lane


def split(batch: Batch, learned: Offsets) -> tuple[Batch, Batch]:
    """The messages that have been learned from, less their labels, and the rest."""
    new = _from(batch.places, learned)
    before = np.concatenate([[0], np.cumsum(new)])
    labels = [
        replace(label, after=int(before[label.after])) for label in batch.labels if _is_from(label.place, learned)
    ]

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


def unanswered(result: Result, answered: Offsets) -> Result:
    """Alarms are kept: partitions may be read in another order this time, and a lost alarm is worse than two."""
    rows = np.flatnonzero(_from(result.places, answered))
    rejects = [reject for reject in result.rejects if _is_from(reject.place, answered)]
    return Result(
        [result.ids[r] for r in rows], result.places[rows], _take(result.answers, rows), result.alarms, rejects
    )


def _is_from(place: tuple[int, int], offsets: Offsets) -> bool:
    return place[1] >= offsets.get(place[0], 0)


def _from(places: Array, offsets: Offsets) -> Array:
    return np.array([_is_from(place, offsets) for place in places.tolist()], bool)


def _take(answers: Answers, rows: Array) -> Answers:
    fields = {name: getattr(answers, name) for name in answers.__struct_fields__}
    taken = {name: value[rows] for name, value in fields.items() if isinstance(value, np.ndarray)}
    views = answers.view_labels and {name: labels[rows] for name, labels in answers.view_labels.items()}
    return replace(answers, **taken, view_labels=views)
