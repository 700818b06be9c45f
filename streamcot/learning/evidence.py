"""The latest labels, and what was said of their records before they were learned."""

import numpy as np
from msgspec import Struct, field, structs

from streamcot.events.batch import Array
from streamcot.learning.panel import pad_classes
from streamcot.learning.windows import NOTE

EVIDENCE = 384  # labels
COMPANIONS = 8  # unlabelled records kept for each label


def _nothing() -> Array:
    return np.empty((0, 0), np.float32)


class Evidence(Struct, frozen=True):
    notes: Array = field(default_factory=lambda: np.empty(0, NOTE))  # (n,) NOTE
    logits: dict[str, Array] = {}  # (n, classes) by member; NaN where it had no opinion
    swings: Array = field(default_factory=_nothing)  # (n, classes) as they stood when the records were served
    labelled: Array = field(default_factory=_nothing)  # (n, classes) the served model's probabilities
    unlabelled: Array = field(default_factory=_nothing)  # (m, classes) the same, for other records of those moments

    def extended(self, new: "Evidence", classes: int) -> "Evidence":
        def of(part: Evidence, name: str) -> Array:
            return part.logits[name] if name in part.logits else np.full((len(part.notes), classes), np.nan, "f4")

        def latest(old: Array, new: Array, count: int = EVIDENCE) -> Array:
            return np.concatenate([pad_classes(old, classes), pad_classes(new, classes)])[-count:]

        logits = {name: latest(of(self, name), of(new, name)) for name in sorted({*self.logits, *new.logits})}
        return Evidence(
            np.concatenate([self.notes, new.notes])[-EVIDENCE:],
            {name: said for name, said in logits.items() if name in new.logits or not np.isnan(said[:, 0]).all()},
            latest(self.swings, new.swings),
            latest(self.labelled, new.labelled),
            latest(self.unlabelled, new.unlabelled, EVIDENCE * min(COMPANIONS, 1 + 400 // classes)),
        )

    def audited(self) -> "Evidence":
        """What the audit labels alone say of the members."""
        rows = self.notes["audit"]
        logits = {name: said[rows] for name, said in self.logits.items() if rows.any()}
        return Evidence(self.notes[rows], logits, self.swings[rows])

    def narrowed(self, views: list[str]) -> "Evidence":
        """For heads over all views that now have only these: what they said is replaced by what these views did."""
        said = [logits for view, logits in self.by_view("logistic").items() if view in views]
        if not said:
            return self
        vote = np.sum(said, 0) / np.float32(len(said) ** 0.5)
        return structs.replace(self, logits={name: own if "/" in name else vote for name, own in self.logits.items()})

    def by_view(self, learner: str) -> dict[str, Array]:
        prefix = f"{learner}/"
        return {name.removeprefix(prefix): said for name, said in self.logits.items() if name.startswith(prefix)}
