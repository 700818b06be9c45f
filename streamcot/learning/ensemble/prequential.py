"""Prequential (test, then train) predictions: the latest labels, and what was predicted before each was learned."""

import numpy as np
from msgspec import Struct, field, structs

from streamcot.events.batch import Array
from streamcot.learning.windows import NOTE
from streamcot.scoring.model import pad_classes

LABELS = 384  # labels
COMPANIONS = 8  # unlabelled records kept for each label


def _nothing() -> Array:
    return np.empty((0, 0), np.float32)


class PrequentialWindow(Struct, frozen=True):
    notes: Array = field(default_factory=lambda: np.empty(0, NOTE))  # (n,) NOTE
    logits: dict[str, Array] = {}  # (n, classes) by member; NaN where the record lacked its views
    shifts: Array = field(
        default_factory=_nothing
    )  # (n, classes) the prior shifts as they stood when the records were served
    labelled: Array = field(default_factory=_nothing)  # (n, classes) the served model's probabilities
    unlabelled: Array = field(default_factory=_nothing)  # (m, classes) the same, for other records of those moments

    def extended(self, new: "PrequentialWindow", classes: int, room: int = LABELS) -> "PrequentialWindow":
        def of(part: PrequentialWindow, name: str) -> Array:
            return part.logits[name] if name in part.logits else np.full((len(part.notes), classes), np.nan, "f4")

        def latest(old: Array, new: Array, count: int = room) -> Array:
            return np.concatenate([pad_classes(old, classes), pad_classes(new, classes)])[-count:]

        old, new = self._corrected(new)
        logits = {name: latest(of(self, name), of(new, name)) for name in sorted({*self.logits, *new.logits})}
        return PrequentialWindow(
            np.concatenate([old, new.notes])[-room:],
            {name: own for name, own in logits.items() if name in new.logits or not np.isnan(own[:, 0]).all()},
            latest(self.shifts, new.shifts),
            latest(self.labelled, new.labelled),
            latest(self.unlabelled, new.unlabelled, LABELS * min(COMPANIONS, 1 + 400 // classes)),
        )

    def _corrected(self, new: "PrequentialWindow") -> tuple[Array, "PrequentialWindow"]:
        """The notes with corrected labels in place, and `new` without those: its logits have seen the wrong label."""
        notes, kept = self.notes.copy(), np.ones(len(new.notes), bool)
        for row in np.flatnonzero(new.notes["corrects"]):
            # In a fleet's sample, records share positions; what was served tells them apart.
            same = [notes[name] == new.notes[name][row] for name in ("position", "served", "confidence")]
            earlier = np.flatnonzero(np.all(same, 0))[-1:]
            notes[earlier], kept[row] = new.notes[row], not len(earlier)
        return notes, new if kept.all() else new.take(kept)

    def take(self, rows: Array | slice) -> "PrequentialWindow":
        """What is not kept for each label stays as it is."""
        shifts, labelled = (own[rows] if len(own) == len(self.notes) else own for own in (self.shifts, self.labelled))
        logits = {name: own[rows] for name, own in self.logits.items() if len(self.notes[rows])}
        return PrequentialWindow(self.notes[rows], logits, shifts, labelled, self.unlabelled)

    def latest(self) -> "PrequentialWindow":
        """The last LABELS, which are of the same period as `unlabelled`."""
        return self if len(self.notes) <= LABELS else self.take(slice(-LABELS, None))

    def audited(self) -> "PrequentialWindow":
        """The part that has audit labels."""
        return self.take(self.notes["audit"])

    def narrowed(self, views: list[str]) -> "PrequentialWindow":
        """For heads over all views that now have only these: their logits are replaced by these views' vote."""
        votes = [logits for view, logits in self.by_view("logistic").items() if view in views]
        if not votes:
            return self
        vote = np.sum(votes, 0) / np.float32(len(votes) ** 0.5)
        return structs.replace(self, logits={name: own if "/" in name else vote for name, own in self.logits.items()})

    def by_view(self, method: str) -> dict[str, Array]:
        prefix = f"{method}/"
        return {name.removeprefix(prefix): own for name, own in self.logits.items() if name.startswith(prefix)}
