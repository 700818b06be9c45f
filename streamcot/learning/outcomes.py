"""Joined labels as the arrays that the learner and the monitor keep."""

from collections.abc import Sequence

import numpy as np

from streamcot.events.batch import Array, JoinedLabel, records_of
from streamcot.learning.classes import Classes
from streamcot.learning.commands import EARLIEST
from streamcot.learning.windows import NOTE, OUTCOME, Window


def outcomes_of(labels: Sequence[JoinedLabel], classes: Classes) -> Array:
    """(n,) OUTCOME, without the labels whose class there is no room for. An unknown position is EARLIEST."""
    outcomes = []
    for label in labels:
        number, (served, twin, confidence) = classes.number(label.label), label.served or (-1, -1, 0.0)
        position = EARLIEST if label.position is None else label.position
        served, twin = classes.current(served, position), classes.current(twin, position)
        if number is not None:
            outcomes.append((position, number, served, twin, confidence, label.audit, label.weight))
    return np.array(outcomes, OUTCOME)


def window_of(labels: Sequence[JoinedLabel], outcomes: Array) -> Window:
    """Their records, each with a note from its outcome."""
    notes = np.zeros(len(labels), NOTE)
    for name in {*(NOTE.names or ())} - {"corrects"}:
        notes[name] = outcomes[name]
    notes["corrects"] = [label.corrects for label in labels]
    return Window(records_of(labels), notes)
