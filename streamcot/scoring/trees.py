"""Decision trees as plain arrays, so that storing and serving them takes neither pickle nor scikit-learn.

Each cell of the raw table becomes a uint32 `code`, and one test serves every kind of split: a record goes right where
`code & mask > threshold`.

| cell | code | mask | threshold |
| --- | --- | --- | --- |
| a number | 31 bits that sort as numbers do | those bits | the code of the split's number |
| a missing number | the top bit | has that bit too, if missing ones go right | |
| a category | one bit | the categories that go right | 0 |
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from msgspec import Struct

from streamcot.events.batch import Array, Records
from streamcot.features.raw import RawView, raw_table

MISSING = np.uint32(1 << 31)
PATHS = 1 << 14  # records times trees, walked at a time: few enough to stay in the processor's cache
LEVELS = 4  # walked before the paths that have reached a leaf are set aside
SMOOTHING = 0.04  # a forest's votes are mixed with this much of an even mix, since none for a class proves little


class Trees(Struct, frozen=True, dict=True):
    """The nodes of all trees, leaves first. A leaf adds its value to one class, and is its own child."""

    views: dict[str, RawView]
    roots: Array  # (trees,) int32
    columns: Array  # (nodes,) int16: the categorical ones come first
    masks: Array  # (nodes,) uint32
    thresholds: Array  # (nodes,) uint32
    children: Array  # (nodes, 2) int32
    classes: Array  # (leaves,) int16
    values: Array  # (leaves,) float32
    bias: Array  # (classes,) float32
    votes: bool  # the leaves add up to shares of a vote, and not to logits

    def __call__(self, records: Records) -> Array:
        """The (n, classes) centred logits. A record's do not depend on which others come with it."""
        numbers, categories = raw_table(self.views, records)
        codes = np.concatenate([np.uint32(1) << categories, number_codes(numbers)], 1)
        k, step = len(self.bias), max(1, PATHS // len(self.roots))
        sums = np.empty((len(codes), k), np.float32)
        for start in range(0, len(codes), step):
            n = len(some := codes[start : start + step])
            leaves = self._leaves(some)
            cells = self.classes.take(leaves) + np.arange(0, n * k, k).repeat(len(self.roots))
            sums[start : start + n] = np.bincount(cells, self.values.take(leaves), n * k).reshape(n, k)
        logits = (np.log(sums + np.float32(SMOOTHING / k)) if self.votes else sums) + self.bias
        return logits - np.add.reduce(logits, 1, keepdims=True) / np.float32(k)

    @cached_property
    def _indices(self) -> tuple[Array, Array]:
        """The columns and the children in the type that `take` is quickest with."""
        return self.columns.astype(np.intp), self.children.ravel().astype(np.intp)

    def _leaves(self, codes: Array) -> Array:
        """For each row of `codes`, the leaf that it reaches in each tree. No index needs checking."""
        (columns, children), trees = self._indices, len(self.roots)
        starts = np.arange(0, codes.size, codes.shape[1]).repeat(trees)
        nodes = self.roots.astype(np.intp)[None].repeat(len(codes), 0).ravel()
        leaves, paths = np.empty_like(nodes), np.arange(len(nodes))
        while len(paths):
            for _ in range(LEVELS):
                cells = codes.take(starts + columns.take(nodes, mode="wrap"), mode="wrap")
                cells &= self.masks.take(nodes, mode="wrap")
                right = cells > self.thresholds.take(nodes, mode="wrap")
                nodes = children.take(nodes + nodes + right, mode="wrap")
            leaves[paths] = nodes
            going = (nodes >= len(self.values)).nonzero()[0]
            paths, starts, nodes = paths.take(going), starts.take(going), nodes.take(going)
        return leaves


class Blend(Struct, frozen=True):
    """The logits are scale · those of the heads + Σ weight · those of the trees."""

    scale: float
    weights: dict[str, float]  # by method

    def __call__(self, heads: Array, trees: Mapping[str, Array]) -> Array:
        logits = np.float32(self.scale) * heads
        for method, weight in self.weights.items():
            logits[:, : trees[method].shape[1]] += np.float32(weight) * trees[method]
        return logits


def number_codes(numbers: Array) -> Array:
    """31 bits that sort as these float32 do, or MISSING."""
    bits = (numbers + np.float32(0)).view(np.uint32)  # Adding 0 turns −0 into 0.
    return np.where(np.isnan(numbers), MISSING, np.where(numbers < 0, ~bits, bits | MISSING) >> 1)
