"""Whether labels show more errors than usual: overall, or in one class, however rare.

Each test is a CUSUM of the log likelihood ratio between the usual error rate and a worse one, so it may be run at
every look, and it tells when the change began.
"""

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array
from streamcot.learning.panel import widened
from streamcot.monitoring.accuracy import VERDICT, effective
from streamcot.monitoring.alarms import Finding, listed

LOSSES = np.array([0.15, 0.6])  # the shares of the right answers whose loss is tested for
CLASS_LOSS = 0.75  # the same, for one class
THRESHOLD = 7.0  # plus the log of the number of tests so far, which keeps false alarms rare however many labels come
FIRST_LABELS, FIRST_OF_CLASS = 30, 8
MEMORY = 300  # labels, for each usual rate
HELD = 1000  # labels since the change
SETTLED = 300  # labels after which a higher error rate is the usual one


def _ratios(usual: Array, loss: Array | float, wrong: Array, right: Array) -> Array:
    return wrong * np.log1p(loss * (1 - usual) / usual) + right * np.log1p(-loss)


def _error(verdicts: Array) -> float:
    return float(np.average(verdicts["served"] != verdicts["label"], weights=verdicts["weight"]))


class Errors(Struct):
    counts: Array = field(default_factory=lambda: np.zeros((2, 1)))  # (2, 1 + classes) wrong and right; 0 is overall
    unlearned: Array = field(default_factory=lambda: np.empty(0, VERDICT))  # the labels that may be of a change
    sums: Array = field(default_factory=lambda: np.zeros(len(LOSSES)))  # (losses + classes,)
    onsets: Array = field(default_factory=lambda: np.zeros(len(LOSSES), np.int64))  # where each sum left zero
    labels: int = 0
    since: int = 0  # labels of earlier records judge a model that has since been mended
    onset: int | None = None  # of the change, while the alarm stands
    hit: list[int] = []  # the classes whose recall fell, if the overall rate did not

    @property
    def usual(self) -> Array:
        """(1 + classes,) error rates, a standard error on the high side."""
        labels = self.counts.sum(0) + 2
        rate = (self.counts[0] + 1) / labels
        return np.minimum(rate + np.sqrt(rate * (1 - rate) / labels), 0.99)

    def see(self, verdicts: Array) -> None:
        verdicts = verdicts[verdicts["position"] >= self.since]
        if not len(verdicts):
            return
        self.labels += len(verdicts)
        self.unlearned = np.concatenate([self.unlearned, verdicts])
        classes = max(self.counts.shape[1] - 1, int(verdicts["label"].max()) + 1)
        self.counts = widened(self.counts, 1 + classes)
        if self.onset is not None:
            self.unlearned = self.unlearned[-HELD:]
            return
        new, usual, known = self._counted(verdicts), self.usual, self.counts.sum(0)
        overall = _ratios(usual[0], LOSSES, *new[:, 0]) * (known[0] >= FIRST_LABELS)
        each = _ratios(usual[1:], CLASS_LOSS, *new[:, 1:]) * (known[1:] >= FIRST_OF_CLASS)
        sums, onsets = (widened(values, len(LOSSES) + classes) for values in (self.sums, self.onsets))
        self.onsets = np.where(sums > 0, onsets, verdicts["position"].min())
        self.sums = np.maximum(sums + np.concatenate([overall, each]), 0)
        threshold = THRESHOLD + np.log1p(self.labels / 50)
        if self.sums.max() >= threshold:
            over = np.flatnonzero(self.sums >= threshold)
            test = int(self.sums[: len(LOSSES)].argmax()) if over[0] < len(LOSSES) else int(self.sums.argmax())
            self.onset, self.hit = int(self.onsets[test]), [] if test < len(LOSSES) else [test - len(LOSSES)]
            self._learn(self.unlearned["position"] < self.onset)
        elif self.sums.max() < threshold / 3 or len(self.unlearned) > HELD:
            self._learn(np.ones(len(self.unlearned), bool))

    @property
    def suspect(self) -> Array:
        """The labels since the change that bear on it."""
        return self.unlearned[np.isin(self.unlearned["label"], self.hit)] if self.hit else self.unlearned

    @property
    def before(self) -> float:
        wrong, right = self.counts[:, self.hit[0] + 1 if self.hit else 0]
        return float(wrong / max(wrong + right, 1e-9))

    def loss(self, labels: int) -> float:
        """The share of the right answers that is lost, on this many of the latest labels."""
        return (_error(self.suspect[-labels:]) - self.before) / max(1 - self.before, 0.01)

    def outdated(self, classes: int) -> bool:
        """Whether the labels from before the change cost more than starting again from those since would."""
        n = len(self.unlearned)
        cost = min(0.5, max(0.1, (classes / max(n, 1)) ** 0.5 / 2))
        return n >= 10 and not self.hit and self.since <= (self.onset or 0) and self.loss(max(10, n // 2)) > cost

    def finding(self, classes: list[str]) -> Finding:
        """Its effect is the rise in the error rate."""
        suspect = self.suspect if len(self.suspect) else self.unlearned
        after, wrong = _error(suspect), suspect[suspect["served"] != suspect["label"]]
        counts = np.bincount(wrong["label"], wrong["weight"])
        names = [classes[c] for c in np.argsort(-counts, kind="stable")[:5] if counts[c]]
        figure = f"Recall of {classes[self.hit[0]]}" if self.hit else "Accuracy"
        message = f"{figure} fell from {1 - self.before:.0%} to {1 - after:.0%} on the last {len(suspect)} labels"
        return Finding(after - self.before, message + ("." if self.hit else f", most in {listed(names[:3])}."), names)

    def ending(self) -> str | None:
        """Why the alarm can be cleared, if it can."""
        enough = 10 if self.hit else 40
        if len(self.suspect) >= enough and self.loss(enough) < (CLASS_LOSS if self.hit else LOSSES[0]) / 3:
            return "The error rate is back at its usual level."
        if len(self.suspect) >= SETTLED and abs(self.loss(SETTLED // 2) - self.loss(SETTLED)) < 0.02:
            if self.loss(SETTLED) < 0.5:
                return f"The error rate has settled at {_error(self.suspect[-SETTLED:]):.0%}."
        return None

    def end(self) -> None:
        if self.loss(SETTLED // 2) > LOSSES[0] / 3 and len(self.suspect) >= SETTLED:
            self.counts = self._counted(self.unlearned[-SETTLED:])
        self.unlearned, self.sums, self.onset, self.hit = self.unlearned[:0], np.zeros_like(self.sums), None, []

    def mended(self, at: int) -> None:
        """From here on the model is another, and is judged afresh."""
        self.since, self.unlearned, self.sums = at, self.unlearned[:0], np.zeros_like(self.sums)

    def _learn(self, which: Array) -> None:
        new = self._counted(self.unlearned[which])
        # The usual rate of a young model follows its learning; that of an old one is slow to follow anything.
        memory = max(MEMORY / 3, min(self.labels / 4, 10 * MEMORY))
        self.counts, self.unlearned = self.counts * np.exp(-new.sum(0) / memory) + new, self.unlearned[~which]

    def _counted(self, verdicts: Array) -> Array:
        """(2, 1 + classes) wrong and right, with weights scaled to the evidence that they hold."""
        weights, classes = verdicts["weight"].astype(float), self.counts.shape[1] - 1
        weights *= effective(weights) / max(weights.sum(), 1e-9)
        cells = (verdicts["served"] == verdicts["label"]) * classes + verdicts["label"]
        each = np.bincount(cells, weights, 2 * classes).reshape(2, classes)
        return np.column_stack([each.sum(1), each])
