"""Whether labels show more errors than usual: overall, or in one class, however rare.

A label is expected to show an error as often as its class usually does, plus however much more doubtful its record was
than those around it. So labelling the doubtful, or one class more than another, is no rise. Each test is a CUSUM of the
log likelihood ratio between that and a worse rate, so it may be run at every check, and it tells when the change began.
"""

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array
from streamcot.monitoring.accuracy.measured import appended
from streamcot.monitoring.alarms import NAMED, Finding, listed
from streamcot.scoring.model import pad_classes

CASE = np.dtype(
    [
        ("number", "i8"),  # in the order they came
        ("position", "i8"),
        ("label", "i2"),
        ("served", "i2"),
        ("weight", "f4"),
        ("wrong", "?"),
        ("expected", "f4"),  # the chance that it would be
        ("doubt", "f4"),  # beyond that of the records around it
        ("telltale", "f4"),  # the same, on average, for the mistakes among those records
    ]
)
LOSSES = np.array([0.15, 0.5, 0.9])  # the shares of the right answers whose loss is tested for
CLASS_LOSS = 0.75  # the same, for one class
THRESHOLD = 7.0  # plus the log of the number of labels so far, which keeps false alarms rare however many come
FIRST_LABELS, FIRST_OF_CLASS = 30, 8
HELD = 1000  # labels since the change
SETTLED = 300  # labels after which a higher error rate is the usual one
CONVINCING = 40  # labels


def loss(cases: Array, wrong: Array | None = None, weights: Array | None = None) -> float:
    """The share of the expected right answers that is lost."""
    expected = float(np.average(cases["expected"], weights=weights))
    return (float(np.average(cases["wrong"] if wrong is None else wrong, weights=weights)) - expected) / (1 - expected)


class ErrorDetector(Struct):
    counts: Array = field(default_factory=lambda: np.zeros((3, 0)))  # (3, classes) labels, errors less doubt, doubt
    held: Array = field(default_factory=lambda: np.empty(0, CASE))  # the labels that may be of a change
    sums: Array = field(default_factory=lambda: np.zeros(len(LOSSES)))  # (losses + classes,)
    onsets: Array = field(default_factory=lambda: np.zeros(len(LOSSES), np.int64))  # the label at which each left 0
    labels: int = 0
    since: int = 0  # labels of earlier records judge a model that has since been repaired
    risen: bool = False
    hit: int | None = None  # the class whose recall fell, if the overall rate did not

    @property
    def suspects(self) -> Array:
        """The labels since the change that bear on it."""
        return self.held if self.hit is None else self.held[self.held["label"] == self.hit]

    def see(self, outcomes: Array, mean_doubt: Array, doubt_variance: Array) -> None:
        self.counts = pad_classes(self.counts, max(self.counts.shape[1], int(outcomes["label"].max()) + 1))
        cases = self._cases(outcomes, mean_doubt, doubt_variance)[outcomes["position"] >= self.since]
        self.labels += len(outcomes)
        self.held = appended(self.held, cases, HELD + len(cases))
        if self.risen or not len(cases):
            return
        self._accumulate(cases)
        threshold = THRESHOLD + np.log1p(self.labels / 50)
        if self.sums.max() >= threshold:
            self._suspect(threshold)
        elif self.sums.max() < threshold / 3 or len(self.held) > HELD:
            self._learn(len(self.held))

    def finding(self, classes: list[str]) -> Finding:
        """Its effect is the rise in the error rate."""
        cases = self.suspects
        before, after = float(cases["expected"].mean()), float(cases["wrong"].mean())
        counts = np.bincount(cases["label"], cases["wrong"])
        names = [classes[c] for c in np.argsort(-counts, kind="stable")[:NAMED] if counts[c]]
        fell = f"is {1 - after:.0%} on the last {len(cases)} labels, where {1 - before:.0%} was expected"
        if self.hit is not None:
            return Finding(after - before, f"Recall of {classes[self.hit]} {fell}.", names)
        return Finding(after - before, f"Accuracy {fell}; most errors are in {listed(names[:3])}.", names)

    def ending(self) -> str | None:
        """End the rise if it is over, and say why."""
        cases = self.suspects
        enough, least = (CONVINCING, LOSSES[0]) if self.hit is None else (10, CLASS_LOSS)
        if len(cases) >= enough and loss(cases[-enough:]) < least / 3:
            self.risen, self.hit = False, None
            self.restart(self.since)
            return "The error rate is back at its usual level."
        lost = loss(cases[-SETTLED:]) if len(cases) >= SETTLED else 1.0
        if lost < 0.5 and abs(loss(cases[-SETTLED // 2 :]) - lost) < 0.02:
            self.accept()
            return f"The error rate has settled at {cases['wrong'][-SETTLED:].mean():.0%}."
        return None

    def restart(self, at: int) -> None:
        """Test only the labels of records from this position on."""
        self.since, self.held, self.sums = at, self.held[:0], np.zeros_like(self.sums)

    def _cases(self, outcomes: Array, mean_doubt: Array, doubt_variance: Array) -> Array:
        cases, (labels, errors, _) = np.empty(len(outcomes), CASE), self.counts
        for name in ("position", "label", "served", "weight"):
            cases[name] = outcomes[name]
        cases["number"], cases["wrong"] = self.labels + np.arange(len(cases)), outcomes["label"] != outcomes["served"]
        cases["doubt"] = 1 - outcomes["confidence"] - mean_doubt
        cases["telltale"] = doubt_variance / np.maximum(mean_doubt, 1e-3)
        # A class with few labels is taken to be like the rest, but for one more mistake.
        usual = ((errors + 1 + 2 * errors.sum() / max(labels.sum(), 1)) / (labels + 3))[cases["label"]]
        cases["expected"] = np.maximum(usual + cases["doubt"], usual / 2).clip(0.005, 0.999)
        return cases

    def _accumulate(self, cases: Array) -> None:
        known, losses = self.counts[0], np.append(LOSSES, CLASS_LOSS)[:, None]
        ratios = np.log1p(losses * np.where(cases["wrong"], 1 / cases["expected"] - 1, -1))
        overall = ratios[:-1].sum(1) * (known.sum() >= FIRST_LABELS)
        each = np.bincount(cases["label"], ratios[-1], len(known)) * (known >= FIRST_OF_CLASS)
        sums, onsets = (pad_classes(values, len(LOSSES) + len(known)) for values in (self.sums, self.onsets))
        self.onsets = np.where(sums > 0, onsets, cases["number"][0])
        self.sums = np.maximum(sums + np.concatenate([overall, each]), 0)

    def _suspect(self, threshold: float) -> None:
        """A test is over its threshold. It is a rise, unless people have merely begun to send in the mistakes."""
        overall = self.sums[: len(LOSSES)]
        test = int(overall.argmax() if overall.max() >= threshold else self.sums.argmax())
        self._learn(min(int(np.searchsorted(self.held["number"], self.onsets[test])), len(self.held) - 1))
        # Mistakes lie among the doubtful, where a change of concept does not care for doubt.
        extra_doubt = self.held["doubt"].mean() - self.counts[2].sum() / self.counts[0].sum()
        noise = self.held["doubt"].std() / len(self.held) ** 0.5 * (1 if len(self.held) < CONVINCING else 3)
        telltale = self.held["telltale"].mean()
        # A few labels must be plainly unlike complaints; more of them need only not be plainly like them.
        plain = len(self.held) >= CONVINCING / 2 or extra_doubt <= max(telltale - 2 * noise, 0.02 - noise)
        if plain and extra_doubt <= max(0.45 * telltale, noise, 0.02):
            self.hit = hit if (hit := test - len(LOSSES)) in self.held["label"] else None
            # A few sure mistakes can pass the test among labels that are right more often than expected.
            self.risen = loss(self.suspects) >= LOSSES[0] / 3
            self.sums = self.sums * self.risen
        elif len(self.held) >= CONVINCING:
            self.accept()

    def accept(self) -> None:
        self.counts, self.held = np.zeros_like(self.counts), self.held[-SETTLED:]
        self._learn(len(self.held))
        self.risen, self.hit, self.sums = False, None, np.zeros_like(self.sums)

    def _learn(self, count: int) -> None:
        """Count the first held labels toward the usual rates."""
        cases, self.held = self.held[:count], self.held[count:]
        figures = (None, cases["wrong"] - cases["doubt"], cases["doubt"])
        new = np.array([np.bincount(cases["label"], figure, self.counts.shape[1]) for figure in figures])
        # The usual rate of a young model follows its learning; that of an old one is slow to follow anything.
        memory = min(max(self.labels / 4, 50), 3000)
        self.counts = self.counts * np.exp(-new[0] / memory) + new
