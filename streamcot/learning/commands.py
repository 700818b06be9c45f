"""All that can be asked of the learner from outside. Each is a plain value, for `Learner.apply`."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct, structs

from streamcot.events.batch import Array, Records, only
from streamcot.learning.column_map import ColumnMap
from streamcot.learning.windows import Window
from streamcot.scoring.typicality import Gate

EARLIEST = -(2**62)  # A history has negative positions.

Positions = range | list[int]
"""Of records in the stream."""


class ExcludeViews(Struct, frozen=True):
    """Bench exactly these views. They keep a label of their own, and their peers teach them.

    A view with a gate is excluded only from the records on which it is atypical.
    """

    views: list[str]
    gates: dict[str, Gate] = {}


class DropRows(Struct, frozen=True):
    """Take a view out of some records of the windows."""

    view: str
    positions: Positions
    urgent: bool = True  # if not, the change waits for the next refit that is due anyway

    def __call__(self, records: Records, positions: Array) -> Records:
        if (rows := records.views.get(self.view)) is None:
            return records
        kept = rows.present & ~among(positions, self.positions)
        views = {**records.views, self.view: only(rows, kept)}
        return structs.replace(records, views={key: rows for key, rows in views.items() if rows.present.any()})


class RemapRows(Struct, frozen=True):
    """Rewrite a view of some records of the windows in the form that it has now."""

    view: str
    positions: Positions
    column_map: ColumnMap

    def __call__(self, records: Records, positions: Array) -> Records:
        if self.view not in records.views:
            return records
        rows = self.column_map(records.views[self.view], among(positions, self.positions))
        return structs.replace(records, views={**records.views, self.view: rows})


class ForgetLabels(Struct, frozen=True):
    """Drop the labels of the records before a position: of these classes, or of all."""

    before: int
    classes: list[int] | None = None


class RestoreLabels(Struct, frozen=True):
    """Put labels that were forgotten back into the window."""

    labels: Window


class Refit(Struct, frozen=True):
    """Refit now, though nothing in the windows has changed."""


Command = ExcludeViews | DropRows | RemapRows | ForgetLabels | RestoreLabels | Refit


def screened(window: Window, gates: Mapping[str, Gate]) -> Window:
    """Without each gated view in the records where it has little weight."""
    for view, gate in gates.items():
        if view in window.records.views:
            suspects = window.notes["position"][gate.weight(window.records.views[view]) < 0.5]
            window = window.edited(DropRows(view, suspects.tolist()))
    return window


def among(positions: Array, chosen: Positions) -> Array:
    if isinstance(chosen, list):
        return np.isin(positions, chosen)
    return (positions >= chosen.start) & (positions < chosen.stop) & ((positions - chosen.start) % chosen.step == 0)
