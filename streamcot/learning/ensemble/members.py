"""The members of the ensemble, and how a weighted sum of them folds into one model."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct, field, structs

from streamcot.events.batch import Array
from streamcot.features.maps import FeatureMap, Features
from streamcot.features.spaces import Space, having
from streamcot.learning.methods.protocol import MethodState
from streamcot.scoring.model import Block, Head, pad_classes
from streamcot.scoring.trees import Trees


class Member(Struct, frozen=True):
    """One method's head for one view, or for several together."""

    method: str
    view: str | None
    head: Head

    @property
    def name(self) -> str:
        return self.method if self.view is None else f"{self.method}/{self.view}"


class MemberGroup(Struct, frozen=True):
    """The members that read one space, and so fold into one block."""

    space: Space
    members: list[Member]

    @property
    def view(self) -> str | None:
        return self.members[0].view


class TreeMember(Struct, frozen=True):
    """Trees fold into no block, and may outlast a refit."""

    trees: Trees
    received: int  # how many labels the learner had had when they were fitted
    held: int  # and how many of those were in its window


class Ensemble(Struct, frozen=True):
    maps: dict[str, FeatureMap] = {}
    groups: list[MemberGroup] = []
    trees: dict[str, TreeMember] = {}  # by method
    core: list[str] = []  # the views that most recent records have
    gone: list[str] = []  # the views that recent records lack
    states: dict[str, MethodState] = {}  # by method
    priors: Array = field(default_factory=lambda: np.empty(0, np.float32))  # (classes,)
    offsets: Array = field(default_factory=lambda: np.empty(0, np.float32))  # (classes,) see `class_weights`
    pseudo_labels: dict[str, int] = {}  # by view
    failed: list[str] = []  # the methods that gave no head, or not all


def member_logits(groups: Sequence[MemberGroup], features: Mapping[str, Features], classes: int) -> dict[str, Array]:
    """Each member's (n, classes) logits; NaN for records without its views."""
    logits = {}
    for group in groups:
        if all(view in features for view in group.space.views):
            space, present = group.space(features), having(features, group.space.views)[:, None]
            for member in group.members:
                logits[member.name] = np.where(present, pad_classes(member.head(space, features), classes), np.nan)
    return logits


def fold(group: MemberGroup, weightings: Sequence[Mapping[str, float]], classes: int) -> Block:
    """A block whose outputs are, for each weighting in turn, the weighted sum of the members' logits."""
    weights = np.array([[weighting.get(m.name, 0) for m in group.members] for weighting in weightings], np.float32)

    def mixed(parts: list[Array], which: list[bool] | slice = slice(None)) -> Array:
        mixtures = np.dot(weights[:, which], np.array(parts).reshape(len(parts), -1)).reshape(-1, *parts[0].shape)
        return np.concatenate(pad_classes(mixtures, classes), axis=-1)

    heads = [member.head for member in group.members]
    terms = {
        view: mixed([head.terms[view] for head in heads if view in head.terms], [view in head.terms for head in heads])
        for view in sorted({view for head in heads for view in head.terms})
    }
    ngrams = [
        structs.replace(scaled, factors=(factors * scaled.factors).tolist())
        for head, factors in zip(heads, weights.T, strict=True)
        for scaled in head.ngrams
    ]
    head = Head(
        mixed([h.linear for h in heads]), mixed([h.local for h in heads]), mixed([h.bias for h in heads]), terms, ngrams
    )
    return Block(group.space, head, group.view is not None)
