"""The referee's three rulings: for the served model, for the labels-only twin, and for each view on its own."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array
from streamcot.learning.evidence import Evidence
from streamcot.learning.panel import LABELS_ONLY, Member, Seat, fold, widened
from streamcot.learning.referee import Ruling, weigh
from streamcot.scoring.model import Block


class Rulings(Struct):
    served: Ruling = field(default_factory=Ruling)
    twin: Ruling = field(default_factory=Ruling)
    own: dict[str, Ruling] = {}  # for each view on its own

    def weigh_views(self, seats: Sequence[Seat], evidence: Evidence) -> None:
        self.own = {
            seat.view: weigh(seat.members, evidence, self.own.get(seat.view, Ruling()), steps=2)
            for seat in seats
            if seat.view is not None
        }

    def weigh_panel(self, members: Sequence[Member], evidence: Evidence, steps: int) -> None:
        self.served = weigh(members, evidence, self.served, steps, tilting=True)
        self.twin = weigh([member for member in members if member.learner in LABELS_ONLY], evidence, self.twin, steps)

    def blocks(self, seats: Sequence[Seat], classes: int) -> list[Block]:
        own = {name: weight for ruling in self.own.values() for name, weight in ruling.weights.items()}
        weightings = [self.served.weights, self.twin.weights, own]
        return [fold(seat, weightings[: 2 if seat.view is None else 3], classes) for seat in seats]

    def biases(self, classes: int) -> Array:
        return np.stack([widened(ruling.bias, classes) for ruling in (self.served, self.twin)])

    def shares(self) -> dict[str, float]:
        """Each learner's share of the served weight."""
        shares: dict[str, float] = {}
        for name, weight in self.served.weights.items():
            learner = name.partition("/")[0]
            shares[learner] = shares.get(learner, 0) + weight / sum(self.served.weights.values())
        return shares
