"""The three sets of stack weights: for the served model, for the labels-only twin, and for each view on its own."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array
from streamcot.learning.ensemble.members import Member, MemberGroup, fold
from streamcot.learning.ensemble.prequential import PrequentialWindow
from streamcot.learning.ensemble.weights import StackWeights, fit_weights
from streamcot.learning.methods import METHODS
from streamcot.scoring.model import Block, pad_classes, softmax

OVERLAPS = np.linspace(0, 1, 11)
OVERLAP_VARIANCE = 0.04  # of its prior, about a half


class Stacker(Struct):
    served: StackWeights = field(default_factory=StackWeights)
    twin: StackWeights = field(default_factory=StackWeights)
    own: dict[str, StackWeights] = {}  # for each view on its own
    overlap: float = 0.5  # as in the model

    def fit_views(self, groups: Sequence[MemberGroup], prequential: PrequentialWindow) -> None:
        self.own = {
            group.view: fit_weights(group.members, prequential, self.own.get(group.view, StackWeights()), steps=2)
            for group in groups
            if group.view is not None
        }
        self.overlap = self._likeliest_overlap(prequential)

    def fit_ensemble(
        self, members: Sequence[Member], prequential: PrequentialWindow, steps: int, memory: float
    ) -> None:
        self.served = fit_weights(members, prequential, self.served, steps, memory, with_shift=True)
        self.twin = fit_weights(
            [member for member in members if not METHODS[member.method].uses_pool],
            prequential,
            self.twin,
            steps,
            memory,
        )

    def blocks(self, groups: Sequence[MemberGroup], classes: int) -> list[Block]:
        own = {name: weight for stack in self.own.values() for name, weight in stack.weights.items()}
        weightings = [self.served.weights, self.twin.weights, own]
        blocks = [fold(group, weightings[: 2 if group.view is None else 3], classes) for group in groups]
        for group, block in zip(groups, blocks, strict=True):
            if group.view in self.own:
                block.head.bias[2 * classes :] += pad_classes(self.own[group.view].bias, classes)
        return blocks

    def biases(self, classes: int) -> Array:
        return np.stack([pad_classes(stack.bias, classes) for stack in (self.served, self.twin)])

    def logits(self, tested: PrequentialWindow) -> list[Array]:
        """The served logits and the twin's, from those of the members."""
        members = {name: np.nan_to_num(own) for name, own in tested.logits.items()}
        return [
            sum(np.float32(weight) * members[name] for name, weight in stack.weights.items() if name in members)
            + np.float32(stack.shift_coefficient) * tested.shifts
            + pad_classes(stack.bias, tested.shifts.shape[1])
            for stack in (self.served, self.twin)
        ]

    def shares(self) -> dict[str, float]:
        """Each method's share of the served weight."""
        shares: dict[str, float] = {}
        for name, weight in self.served.weights.items():
            method = name.partition("/")[0]
            shares[method] = shares.get(method, 0) + weight / sum(self.served.weights.values())
        return shares

    def _likeliest_overlap(self, prequential: PrequentialWindow) -> float:
        logits = [
            sum(weight * prequential.logits[name] for name, weight in stack.weights.items())
            for stack in self.own.values()
            if stack.weights.keys() <= prequential.logits.keys()
        ]
        if len(logits) < 2:
            return 0.5
        votes, voters = np.nansum(logits, 0), (~np.isnan(logits)[:, :, :1]).sum(0).clip(1)
        right = np.arange(len(votes)), prequential.notes["label"]
        losses = [-np.log(softmax(votes / voters**overlap)[right] + 0.01).sum() for overlap in OVERLAPS]
        return float(OVERLAPS[np.argmin(losses + (OVERLAPS - 0.5) ** 2 / (2 * OVERLAP_VARIANCE))])
