"""Windows of records, each with a note of its position and label, and how the label window is kept within bounds."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array, Records, concatenate

LABELS = 60_000
LABEL_BYTES = 128 << 20

NOTE = np.dtype(
    [
        ("position", "i8"),
        ("label", "i2"),
        ("weight", "f4"),
        ("corrects", "?"),
        ("audit", "?"),
        ("served", "i2"),  # the class that was served for the record; -1 if none was
        ("confidence", "f4"),  # and how surely; 0 if none was
    ]
)


OUTCOME = np.dtype(
    [
        ("position", "i8"),
        ("label", "i2"),
        ("served", "i2"),
        ("twin", "i2"),
        ("confidence", "f4"),
        ("audit", "?"),
        ("weight", "f4"),
    ]
)
"""A labelled outcome: a label beside what was served for its record."""


class Window(Struct, frozen=True):
    """Records in the order they were added, each with a note."""

    records: Records = field(default_factory=Records)
    notes: Array = field(default_factory=lambda: np.empty(0, NOTE))  # (n,) NOTE

    def __len__(self) -> int:
        return len(self.notes)

    def take(self, rows: Array | slice) -> "Window":
        return Window(self.records.take(rows), self.notes[rows])

    def edited(self, edit: Callable[[Records, Array], Records]) -> "Window":
        return Window(edit(self.records, self.notes["position"]), self.notes)

    def room(self, limit: int, size: int) -> int:
        """How many records like these fit in `size` bytes, up to `limit`."""
        return min(limit, size * len(self) // max(self.records.nbytes, 1))


def joined(windows: Sequence[Window]) -> Window:
    return Window(concatenate([w.records for w in windows]), np.concatenate([w.notes for w in windows]))


def corrected(labelled: Window) -> Window:
    """Without the labels that a later correction replaces."""
    kept, notes = np.ones(len(labelled), bool), labelled.notes.copy()
    if not notes["corrects"].any():
        return labelled
    for row in np.flatnonzero(notes["corrects"]):
        earlier = np.flatnonzero(labelled.records.keys[:row] == labelled.records.keys[row])
        kept[earlier[-1:]] = False
    notes["corrects"] = False
    return Window(labelled.records, notes).take(np.flatnonzero(kept))


def renumbered(labelled: Window, merged: Mapping[int, int]) -> Window:
    notes = labelled.notes.copy()
    for old, new in merged.items():
        for name in ("label", "served"):
            notes[name][notes[name] == old] = new
    return Window(labelled.records, notes)


def class_weights(notes: Array, classes: int) -> tuple[Array, Array]:
    """The labels' weights within their classes, and what to add to logits that were learned with those.

    Where a common class is only sampled, heads learn from the sample as it is, so that the rare class is heard.
    """
    counts = np.bincount(notes["label"], minlength=classes)
    means = np.where(counts, np.bincount(notes["label"], notes["weight"], classes) / np.maximum(counts, 1), 1)
    return (notes["weight"] / means[notes["label"]]).astype(np.float32), np.log(means).astype(np.float32)


def trimmed(labelled: Window, by_class: bool = True) -> Window:
    """Within its bounds. The commonest classes give up their oldest labels, so that a rare class is not forgotten."""
    room = labelled.room(LABELS, LABEL_BYTES)
    if len(labelled) <= room:
        return labelled
    if not by_class:  # Late labels: a period with positives and no default labels would look all positive.
        return labelled.take(np.sort(np.argsort(labelled.notes["position"], kind="stable")[-room:]))
    kept, notes = labelled.take(balanced(labelled.notes["label"], room)), labelled.notes
    # Those that stay stand in for those that go, so the class mix stays that of the latest labels.
    before, after = (np.bincount(n["label"], n["weight"], notes["label"].max() + 1) for n in (notes, kept.notes))
    gains = before / np.maximum(after, 1e-30) * (after.sum() / before.sum())
    kept.notes["weight"] *= gains[kept.notes["label"]]
    return kept


def balanced(labels: Array, count: int) -> Array:
    """The rows, in order, of `count` labels taken in turn from each class, latest first."""
    by_class = np.argsort(labels[::-1], kind="stable")
    ordered = labels[::-1][by_class]
    turns = np.empty(len(labels), int)
    turns[by_class] = np.arange(len(labels)) - np.searchsorted(ordered, ordered)
    return np.sort(len(labels) - 1 - np.argsort(turns, kind="stable")[:count])


def effective_size(weights: Array) -> float:
    """How many labels of equal weight would tell as much as these (Kish)."""
    return float(weights.sum() ** 2 / (weights @ weights))


def thinned_by_age(count: int, limit: int) -> Array:
    """The rows to keep of a series that has outgrown its limit: every other one of the older half."""
    return np.r_[0 : limit // 2 : 2, limit // 2 : count]
