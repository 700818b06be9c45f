"""A model's blocks side by side. For a single record, numpy's cost for each call outweighs the arithmetic."""

import numpy as np

from streamcot.events.batch import Array, Records
from streamcot.scoring.model import Model, featurise
from streamcot.scoring.scorer import conclude

Scores = tuple[Array, Array]  # (n,) the classes served, and (n, classes) the probabilities


class Stacked:
    """Gives the scorer's answer in three products, for a record that has every view."""

    def __init__(self, model: Model) -> None:
        self.blocks, k = model.blocks, len(model.classes)
        self._views = sorted({view for block in model.blocks for view in block.space.views} | {*model.core})
        ranks = {view: rank for view in self._views if (rank := _rank(model, view))}
        self._usable = k > 1 and bool(model.core) and not model.benched and list(ranks) == self._views
        if not self._usable:
            return
        # The input is every view's vector, then each one's squared length, then 1.
        ends = dict(zip(ranks, np.cumsum(list(ranks.values())).tolist(), strict=True))
        size = sum(ranks.values()) + len(ranks) + 1
        self._linear, self._terms, landmarks = np.zeros((size, k), np.float32), [], []
        for block in model.blocks:
            space, head = block.space, block.head
            rows = np.concatenate([np.arange(ends[view] - ranks[view], ends[view]) for view in space.views])
            lengths = [sum(ranks.values()) + self._views.index(view) for view in space.views]
            placed = np.zeros((size, space.landmarks.shape[1]), np.float32)
            placed[rows], placed[lengths], placed[-1] = space.landmarks[:-2], *space.landmarks[-2:]
            landmarks.append(placed)
            self._linear[rows] += head.linear[:, :k]
            self._linear[-1] += head.bias[:k]
            self._terms += [(view, weights) for view, weights in head.terms.items()]
        self._landmarks = np.hstack(landmarks)
        self._local = np.vstack([block.head.local[:, :k] for block in model.blocks])

    def score(self, model: Model, record: Records) -> Scores | None:
        """`model` has these blocks. None for a record or a model that needs the scorer itself."""
        if not self._usable or not all(map(record.views.__contains__, self._views)):
            return None
        features = featurise(model.maps, record)
        vectors = [features[view].vectors[0] for view in self._views]
        x = np.concatenate([*vectors, [*(vector.dot(vector) for vector in vectors), 1]], dtype=np.float32)
        logits = x.dot(self._linear) + np.exp(np.minimum(np.maximum(x.dot(self._landmarks), -30), 0)).dot(self._local)
        for view, weights in self._terms:
            logits += (features[view].terms @ weights)[0, : len(logits)]
        return conclude(model, logits[None])


def _rank(model: Model, view: str) -> int:
    return next((len(block.head.linear) for block in model.blocks if block.space.views == [view]), 0)
