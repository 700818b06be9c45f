"""The referee's three rulings: for the served model, for the labels-only twin, and for each view on its own."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array
from streamcot.learning.evidence import Evidence
from streamcot.learning.panel import LABELS_ONLY, Member, Seat, fold, pad_classes
from streamcot.learning.referee import Ruling, weigh
from streamcot.scoring.model import Block, softmax

OVERLAPS = np.linspace(0, 1, 11)
OVERLAP_VARIANCE = 0.04  # of its prior, about a half


class Rulings(Struct):
    served: Ruling = field(default_factory=Ruling)
    twin: Ruling = field(default_factory=Ruling)
    own: dict[str, Ruling] = {}  # for each view on its own
    overlap: float = 0.5  # as in the model

    def weigh_views(self, seats: Sequence[Seat], evidence: Evidence) -> None:
        self.own = {
            seat.view: weigh(seat.members, evidence, self.own.get(seat.view, Ruling()), steps=2)
            for seat in seats
            if seat.view is not None
        }
        self.overlap = self._likeliest_overlap(evidence)

    def weigh_panel(self, members: Sequence[Member], evidence: Evidence, steps: int) -> None:
        self.served = weigh(members, evidence, self.served, steps, tilting=True)
        self.twin = weigh([member for member in members if member.learner in LABELS_ONLY], evidence, self.twin, steps)

    def blocks(self, seats: Sequence[Seat], classes: int) -> list[Block]:
        own = {name: weight for ruling in self.own.values() for name, weight in ruling.weights.items()}
        weightings = [self.served.weights, self.twin.weights, own]
        blocks = [fold(seat, weightings[: 2 if seat.view is None else 3], classes) for seat in seats]
        for seat, block in zip(seats, blocks, strict=True):
            if seat.view in self.own:
                block.head.bias[2 * classes :] += pad_classes(self.own[seat.view].bias, classes)
        return blocks

    def biases(self, classes: int) -> Array:
        return np.stack([pad_classes(ruling.bias, classes) for ruling in (self.served, self.twin)])

    def shares(self) -> dict[str, float]:
        """Each learner's share of the served weight."""
        shares: dict[str, float] = {}
        for name, weight in self.served.weights.items():
            learner = name.partition("/")[0]
            shares[learner] = shares.get(learner, 0) + weight / sum(self.served.weights.values())
        return shares

    def _likeliest_overlap(self, evidence: Evidence) -> float:
        said = [
            sum(weight * evidence.logits[name] for name, weight in ruling.weights.items())
            for ruling in self.own.values()
            if ruling.weights.keys() <= evidence.logits.keys()
        ]
        if len(said) < 2:
            return 0.5
        votes, voters = np.nansum(said, 0), (~np.isnan(said)[:, :, :1]).sum(0).clip(1)
        right = np.arange(len(votes)), evidence.notes["label"]
        losses = [-np.log(softmax(votes / voters**overlap)[right] + 0.01).sum() for overlap in OVERLAPS]
        return float(OVERLAPS[np.argmin(losses + (OVERLAPS - 0.5) ** 2 / (2 * OVERLAP_VARIANCE))])
