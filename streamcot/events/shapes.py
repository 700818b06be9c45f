"""Keeps each view to its usual shape, so that no odd record sets a wrong one, and follows a lasting change."""

from itertools import islice

import numpy as np
from msgspec import Struct, structs

from streamcot.events.batch import Batch, Records, Reject, Rows, view_name
from streamcot.events.values import shown
from streamcot.settings.fields import MAX_VIEWS

LONGEST_LEAD = 50  # A new shape takes over once it has come this many times more than the usual one.
UNUSED_AFTER = 10_000  # A name that was not in this many records gives up its place when a new one needs it.
MAX_NAMES = 50_000


class Usual(Struct):
    key: str  # a `view_key`
    lead: int = 0  # a running majority: its records less those of other shapes
    last: int = 0  # the number of the last record that had this name


class Shapes(Struct):
    usual: dict[str, Usual] = {}  # by the view's name
    records: int = 0
    names: dict[int, str] = {}  # the terms and keys behind hashed columns, for alarms

    def admit(self, batch: Batch) -> Batch:
        """Strip and report the views that have an odd shape. Their records go on with the other views."""
        self._remember(getattr(batch, "names", {}))
        views, first = batch.records.views, self.records
        self.records += len(batch.records)
        if all(view_name(key) in self.usual and self.usual[view_name(key)].key == key for key in views):
            for key, view in views.items():
                rows, usual = view.present.nonzero()[0], self.usual[view_name(key)]
                usual.lead, usual.last = min(usual.lead + len(rows), LONGEST_LEAD), first + int(rows[-1])
            return batch
        kept = {key: view.present.copy() for key, view in views.items()}
        rejects = []
        for row, key in sorted((row, key) for key, present in kept.items() for row in present.nonzero()[0].tolist()):
            if reason := self._vote(key, first + row):
                kept[key][row] = False
                rejects.append(Reject(batch.places[row].item(), "shape", reason))
        if not rejects:
            return batch
        stripped = {key: _only(views[key], present) for key, present in kept.items() if present.any()}
        records = Records(batch.records.keys, batch.records.times, stripped)
        return structs.replace(batch, records=records, rejects=sorted(batch.rejects + rejects, key=lambda r: r.place))

    def _remember(self, names: dict[int, str]) -> None:
        """Common names came early or soon come again, so the newer half is the one to forget."""
        if len(self.names) + len(names) > MAX_NAMES:
            self.names = dict(islice(self.names.items(), MAX_NAMES // 2))
        self.names.update(islice(names.items(), MAX_NAMES // 2))

    def _vote(self, key: str, position: int) -> str | None:
        """Count one record's view, and say why it is left out if it is."""
        name = view_name(key)
        if name not in self.usual and len(self.usual) >= MAX_VIEWS:
            idlest = min(self.usual, key=lambda other: self.usual[other].last)
            if position - self.usual[idlest].last < UNUSED_AFTER:
                return f"view {shown(name)} is one more than the limit of {MAX_VIEWS} views"
            del self.usual[idlest]
        usual = self.usual.setdefault(name, Usual(key))
        usual.last = position
        if key != usual.key and usual.lead > 1:
            usual.lead -= 1
            return f"view {shown(name)} has {_described(key)}; earlier records had {_described(usual.key)}"
        usual.key, usual.lead = key, min(usual.lead + 1, LONGEST_LEAD) if key == usual.key else 1
        return None


def _only(view: Rows, present: np.ndarray) -> Rows:
    return structs.replace(view.take(present.nonzero()[0]), present=present)


def _described(key: str) -> str:
    shape = key.partition(":")[0]
    return {"text": "text", "object": "an object", "1": "one number"}.get(shape, f"{shape} numbers")
