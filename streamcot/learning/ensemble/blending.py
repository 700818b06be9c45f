"""The second level of stacking: the stacked heads and the trees, weighed on a long window of prequential logits.

Heads fold into one model, but trees cost time for every record. So a weight here can be exactly 0, and is unless the
trees lower the log loss by more than chance would. Such trees are not served, and are refitted seldom.
"""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array
from streamcot.learning.ensemble.prequential import PrequentialWindow
from streamcot.learning.methods import METHODS
from streamcot.scoring.model import softmax
from streamcot.scoring.trees import Blend

SERVED, TWIN = "served", "twin"  # the names of the stacked heads' logits, beside those of the trees' methods
LABELS, CELLS = 16_384, 100_000  # the most in the window: labels, and labels times classes
MEMORY = 0.3  # of the window: the labels over which a label's say falls by e, if the classes are evenly mixed
REFRESH = 1 / 64  # of the window: the new labels for which the weights are fitted again
GAIN = 2.0, 0.002  # what trees must take off the log loss to be served: in nats, plus this share of it
VARIANCE = 0.1  # of each weight's prior
LEAST_SCALE = 0.05  # The heads always keep a say, since they alone know a class that is newer than the trees.
STEPS = 3
GROWTH = 1.0, 0.1  # of the labels between two fits of trees: while they are not served, and while they are


class Blender(Struct):
    window: PrequentialWindow = field(default_factory=PrequentialWindow)
    served: Blend | None = None
    twin: Blend | None = None
    methods: list[str] = []  # that were last weighed
    new: int = 0  # labels since then

    def add(self, notes: Array, logits: dict[str, Array], classes: int) -> None:
        """Take labels, with the logits that their records had before they were learned."""
        self.window = self.window.extended(PrequentialWindow(notes, logits), classes, self.room(classes))
        self.new += len(notes)

    def room(self, classes: int) -> int:
        return min(LABELS, max(CELLS // max(classes, 1), 384))

    def fit(self, methods: list[str], audited: bool) -> None:
        """Weigh these methods' trees. The twin makes do with those that are served and know labels alone."""
        window = self.window.audited() if audited else self.window
        methods = [method for method in methods if method in window.logits]
        if methods == self.methods and self.new <= REFRESH * len(self.window.notes):
            return
        self.methods, self.new = methods, 0
        self.served = _pruned(window, SERVED, methods, self.served)
        methods = [method for method in (self.served.weights if self.served else ()) if not METHODS[method].uses_pool]
        self.twin = self.served and _fit(window, TWIN, methods, self.twin)[0]

    def shares(self, heads: Mapping[str, float]) -> dict[str, float]:
        """Each method's share of the served weight, given the shares among the heads."""
        if not self.served:
            return dict(heads)
        weights = {method: share * self.served.scale for method, share in heads.items()} | self.served.weights
        return {method: weight / sum(weights.values()) for method, weight in weights.items()}


def _pruned(window: PrequentialWindow, heads: str, methods: list[str], start: Blend | None) -> Blend | None:
    """Backward elimination: drop the method that gains least, until each that is left earns its cost."""
    while methods:
        blend, surplus = _fit(window, heads, methods, start)
        if surplus.min() > 0:
            return blend
        methods = [method for method in methods if method != methods[surplus.argmin()]]
    return None


@np.errstate(invalid="ignore")  # as in `matmul`
def _fit(window: PrequentialWindow, heads: str, methods: list[str], start: Blend | None) -> tuple[Blend, Array]:
    """Damped Newton steps on the log loss. Also how far each method's gain, by Wald's estimate, is above GAIN."""
    base, labels, rows = window.logits[heads], window.notes["label"], np.arange(len(window.notes))
    # Trees that were not yet there count as agreeing with the heads.
    logits = np.stack([base.T, *(np.where(np.isnan(window.logits[m]), base, window.logits[m]).T for m in methods)])
    # Where a class is rare, each label tells less, and so they are remembered longer.
    shares = np.bincount(labels, window.notes["weight"]) / window.notes["weight"].sum()
    memory = max(MEMORY * len(rows) / np.clip(2 * (1 - shares @ shares), 0.01, 1), 200)
    counts = (window.notes["weight"] * np.exp(-rows[::-1] / memory)).astype(np.float32)
    flat, right, classes = logits.reshape(len(logits), -1), logits[:, labels, rows], base.shape[1]
    means = np.array([0, *(METHODS[method].prior_weight for method in methods)])
    means = means / max(1, means.sum() / 0.8)
    means[0] = 1 - means.sum()
    weights = means
    if start:
        weights = np.array([start.scale, *(start.weights.get(method, 0) for method in methods)])
    for _ in range(STEPS):
        probabilities = softmax((weights.astype(np.float32) @ flat).reshape(classes, -1).T).T
        weighted = logits * probabilities
        expected = weighted.sum(1)
        gradient = (expected - right) @ counts + (weights - means) / VARIANCE
        hessian = (weighted * counts).reshape(len(logits), -1) @ flat.T - (expected * counts) @ expected.T
        hessian = hessian + np.eye(len(logits)) / VARIANCE
        step = np.linalg.solve(hessian, gradient)
        if weights[0] - step[0] < LEAST_SCALE:
            step[0] = weights[0] - LEAST_SCALE
            step[1:] = np.linalg.solve(hessian[1:, 1:], gradient[1:] - hessian[1:, 0] * step[0])
        weights = weights - step / max(1, np.abs(step).max() / 0.5)
    loss = -np.log(probabilities[labels, rows]) @ counts
    gains = weights.clip(0) ** 2 / (2 * np.linalg.inv(hessian).diagonal())
    blend = Blend(float(weights[0]), dict(zip(methods, weights[1:].tolist(), strict=True)))
    # A method that is expected to outweigh the heads needs no proof. It is served for as long as it has a weight.
    unproven = np.array([METHODS[method].prior_weight < 0.5 for method in methods])
    return blend, gains[1:] - np.where(unproven, GAIN[0] + GAIN[1] * loss, 0.1)
