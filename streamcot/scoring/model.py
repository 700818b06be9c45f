"""The immutable model that scorers serve: a few blocks, each a space and its weights."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array, Label, Records
from streamcot.features.maps import FeatureMap, Features
from streamcot.features.ngrams import NgramModel
from streamcot.features.products import Product, matmul
from streamcot.features.spaces import Space
from streamcot.scoring.discriminant import Discriminant
from streamcot.scoring.trees import Blend, Trees
from streamcot.scoring.typicality import Gate


class ScaledNgrams(Struct, frozen=True):
    """An n-gram model's logits for a view, times a factor for each set of outputs. It is too large to be folded."""

    view: str
    model: NgramModel
    factors: list[float]
    pieces: bool = True  # whether character pieces are read

    def add_to(self, outputs: Array, features: Mapping[str, Features]) -> None:
        if words := features[self.view].words:
            logits, classes = self.model(words, self.pieces), outputs.shape[1] // len(self.factors)
            for nth, factor in enumerate(self.factors):
                outputs[:, nth * classes : nth * classes + self.model.classes] += factor * logits


class Head(Struct, frozen=True):
    """A linear function on a space."""

    linear: Array  # (rank, outputs)
    local: Array  # (landmarks, outputs)
    bias: Array  # (outputs,)
    terms: dict[str, Array] = {}  # (terms, outputs) by view
    ngrams: list[ScaledNgrams] = []

    def __call__(
        self, space: tuple[Array, Array], features: Mapping[str, Features], product: Product = matmul
    ) -> Array:
        outputs = product(space[0], self.linear)
        outputs += product(space[1], self.local)
        outputs += self.bias
        for view, weights in self.terms.items():
            outputs += features[view].terms @ weights
        for scaled in self.ngrams:
            scaled.add_to(outputs, features)
        return outputs


class Block(Struct, frozen=True):
    """Its head's outputs are the served logits, the twin's, and on a single view's block that view's own."""

    space: Space
    head: Head
    single: bool

    def __call__(self, features: Mapping[str, Features], product: Product = matmul) -> Array:
        return self.head(self.space(features, product), features, product)


class Model(Struct, frozen=True):
    version: int = 0
    classes: list[Label | None] = []  # None for one that was merged into another
    log_priors: Array = field(default_factory=lambda: np.empty(0, np.float32))  # the logits for a record with no view
    bias: Array = field(
        default_factory=lambda: np.empty((2, 0), np.float32)
    )  # (2, classes) added to the served logits, and to the twin's
    shift: Array = field(default_factory=lambda: np.empty(0, np.float32))  # (classes,) moves within a version
    novelty: float = 0.0  # the chance that a record has a class that no label has had yet
    decision: tuple[int, float] | None = None  # the positive class, and the probability from which it is served
    maps: dict[str, FeatureMap] = {}  # by view key
    blocks: list[Block] = []
    trees: dict[str, Trees] = {}  # by method: those that have a weight
    blends: list[Blend] = []  # of the blocks with the trees, if there are any: the served one and the twin's
    core: list[str] = []  # the views that a record needs for the whole ensemble; without one, its views vote
    overlap: float = 0.5  # Views share some of what they know, so m votes count for m ** (1 − overlap).
    benched: list[str] = []  # views that get a label of their own, but no say
    gates: dict[str, Gate] = {}  # views that have less say in the records on which they are atypical
    discriminant: Discriminant | None = None  # of incremental co-training, while it has a share

    @property
    def live_classes(self) -> int:
        """Those that were not merged into another."""
        return len(self.classes) - self.classes.count(None)

    @property
    def trusted(self) -> list[str]:
        """The core views that have their whole say."""
        return [view for view in self.core if view not in self.benched and view not in self.gates]


def featurise(maps: Mapping[str, FeatureMap], records: Records, product: Product = matmul) -> dict[str, Features]:
    return {view: maps[view](rows, product) for view, rows in records.views.items() if view in maps}


def softmax(logits: Array) -> Array:
    odds = np.array(logits, order="F")  # numpy reduces over a few long columns far quicker than over many short rows
    odds -= np.maximum.reduce(odds, 1, keepdims=True)
    np.exp(odds.clip(-30, 0, out=odds), out=odds)
    # It would sum a lone row in pairs, which rounds differently.
    odds /= odds.cumsum(1)[:, -1:] if len(odds) == 1 else np.add.reduce(odds, 1, keepdims=True)
    return odds


def pad_classes(values: Array, classes: int) -> Array:
    """With zeros for classes that came later. Logits are centred, so a zero is a class with nothing for it."""
    if values.shape[-1] == classes:
        return values
    wide = np.zeros((*values.shape[:-1], classes), values.dtype)
    wide[..., : values.shape[-1]] = values
    return wide


def one_hot(labels: Array, classes: int) -> Array:
    targets = np.zeros((len(labels), classes), np.float32)
    targets[np.arange(len(labels)), labels] = 1
    return targets
