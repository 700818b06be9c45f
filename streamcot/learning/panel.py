"""The panel: every learner's heads, and how a weighted sum of them folds into one model."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array
from streamcot.features.maps import FeatureMap, Features
from streamcot.features.spaces import Space, having
from streamcot.learning.kernel import Kernel
from streamcot.scoring.model import Block, Head

LABELS_ONLY = ("logistic", "bayes", "joint", "linear", "kernel")  # the twin's learners


class Member(Struct, frozen=True):
    """One learner's head for one view, or for several together."""

    learner: str
    view: str | None
    head: Head

    @property
    def name(self) -> str:
        return self.learner if self.view is None else f"{self.learner}/{self.view}"


class Seat(Struct, frozen=True):
    """The members that read one space, and so fold into one block."""

    space: Space
    members: list[Member]

    @property
    def view(self) -> str | None:
        return self.members[0].view


class Panel(Struct, frozen=True):
    maps: dict[str, FeatureMap] = {}
    seats: list[Seat] = []
    core: list[str] = []
    gone: list[str] = []  # the views that recent records lack
    kernel: Kernel | None = None
    priors: Array = field(default_factory=lambda: np.empty(0, np.float32))  # (classes,)
    offsets: Array = field(default_factory=lambda: np.empty(0, np.float32))  # (classes,) see `class_weights`
    pseudo_labels: dict[str, int] = {}  # by view
    failed: list[str] = []  # the learners that sit this round out


def opinions(seats: Sequence[Seat], features: Mapping[str, Features], classes: int) -> dict[str, Array]:
    """Each member's (n, classes) logits; NaN for records without its views."""
    logits = {}
    for seat in seats:
        if all(view in features for view in seat.space.views):
            space, present = seat.space(features), having(features, seat.space.views)[:, None]
            for member in seat.members:
                logits[member.name] = np.where(present, pad_classes(member.head(space, features), classes), np.nan)
    return logits


def fold(seat: Seat, weightings: Sequence[Mapping[str, float]], classes: int) -> Block:
    """A block whose outputs are, for each weighting in turn, the weighted sum of the members' logits."""
    weights = np.array([[weighting.get(m.name, 0) for m in seat.members] for weighting in weightings], np.float32)

    def mixed(parts: list[Array], which: list[bool] | slice = slice(None)) -> Array:
        mixtures = pad_classes(np.tensordot(weights[:, which], np.stack(parts), 1), classes)
        return np.concatenate(list(mixtures), axis=-1)

    heads = [member.head for member in seat.members]
    terms = {
        view: mixed([head.terms[view] for head in heads if view in head.terms], [view in head.terms for head in heads])
        for view in sorted({view for head in heads for view in head.terms})
    }
    head = Head(
        mixed([h.linear for h in heads]), mixed([h.local for h in heads]), mixed([h.bias for h in heads]), terms
    )
    return Block(seat.space, head, seat.view is not None)


def pad_classes(values: Array, classes: int) -> Array:
    """With zeros for classes that came later. Logits are centred, so a zero is a class with nothing for it."""
    if values.shape[-1] == classes:
        return values
    wide = np.zeros((*values.shape[:-1], classes), values.dtype)
    wide[..., : values.shape[-1]] = values
    return wide
