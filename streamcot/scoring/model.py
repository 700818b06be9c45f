"""The immutable model that scorers serve."""

from msgspec import Struct

from streamcot.events.batch import Array, Label
from streamcot.features.maps import FeatureMap


class Block(Struct, frozen=True):
    features: FeatureMap
    weights: Array
    bias: Array


class Model(Struct, frozen=True):
    version: int = 0
    classes: list[Label] = []
    blocks: dict[str, Block] = {}  # by view key
    benched: list[str] = []
