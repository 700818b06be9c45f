"""Whether more records than usual fit no known class.

Such records leave the model in doubt, or lie far from the usual ones in every view. So the spread of the predictions,
and the views' Mahalanobis distances, are each put to a z-test of the latest records against those before.
A refit changes the doubt by itself, so a rise in it counts only as far as one model sees it on both sides.
"""

from collections.abc import Mapping
from itertools import pairwise
from math import log, pi, sqrt
from statistics import fmean

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array
from streamcot.monitoring.alarms import Finding
from streamcot.monitoring.baseline import LASTING, Baseline, fixed
from streamcot.monitoring.check import Check
from streamcot.monitoring.detectors.mix import rescored

BLOCK = 128  # records; how the means of blocks vary shows how far records depend on each other
WINDOW, EARLIER = 7 * BLOCK, 32 * BLOCK
DEPENDENT = 4.0  # over the root of their number: by how much chance alone can inflate that
TAIL = 0.25  # of the earlier records
MOST = 2 / 3  # of the latest records; half as many when they are first noticed
IN_SAMPLE = 1.0  # standard errors by which a model doubts the records that it has learned less than new ones
TAUGHT = 30  # labels, after which new classes are as good as known


def doubt_of(probabilities: Array) -> Array:
    """Σ √p, whose logarithm is half the Rényi entropy of order ½. It weighs unlikely classes more than Shannon's."""
    return np.sqrt(probabilities).sum(1)


def _mean(values: Array) -> float:
    return float(values.sum()) / len(values)


def _variance(values: Array) -> float:
    centred = values - _mean(values)
    return float(centred @ centred) / len(values)


class Series(Struct):
    earlier: Array = field(default_factory=lambda: np.empty(0, np.float32))
    latest: Array = field(default_factory=lambda: np.empty(0, np.float32))

    def add(self, values: Array, kept: int, hold: bool) -> None:
        both = np.concatenate([self.latest, values])
        self.latest = both[-WINDOW:]
        if not hold:
            self.earlier = np.concatenate([self.earlier, both[:-WINDOW]])[-kept:]

    def rise(self) -> float:
        """Of the mean, in standard errors."""
        if len(self.earlier) < 4 * BLOCK or not len(self.latest):
            return 0.0
        return (_mean(self.latest) - _mean(self.earlier)) / self.error(self.earlier, self.latest)

    def error(self, before: Array, after: Array) -> float:
        """The standard error of the difference in their means, if records depend on each other as they do here."""
        blocks = self.earlier[len(self.earlier) % BLOCK :].reshape(-1, BLOCK).sum(1).tolist()
        # From successive differences, which a model that is still learning inflates little.
        step, variance = fmean([abs(b - a) for a, b in pairwise(blocks)]), _variance(self.earlier)
        dependence = pi / 4 * step**2 / BLOCK / (variance + 1e-9)
        dependence = dependence if dependence > 1 + DEPENDENT / sqrt(len(blocks)) else 1.0
        dependence *= min(max(dependence / 2, 1), WINDOW / BLOCK)  # If records of a block go together, so may blocks.
        variance = variance if before is self.earlier else _variance(before)
        return sqrt(variance * dependence * (1 / len(before) + 1 / len(after)) + 1e-9)

    def surplus(self) -> float:
        """The least share of the latest records that is of another kind."""
        return max(float(np.mean(self.latest > np.quantile(self.earlier, 1 - TAIL))) - TAIL, 0) / (1 - TAIL)


class NoveltyDetector(Struct):
    doubt: Series = field(default_factory=Series)
    distances: dict[str, Series] = {}  # by view key
    baseline: Baseline = field(default_factory=lambda: fixed(patience=1))
    retest_at: int = 0  # before this position, no rise in doubt is put to the test again
    labels: int = 0  # how many had come when the episode began
    share: float = 0.0  # of the latest records, while it lasts

    def see(self, check: Check, distances: Mapping[str, Array], after_fault: bool) -> None:
        """A view's fault changes the predictions too, so the test starts again after one."""
        now, baseline, probabilities = check.now, self.baseline, check.scored.probabilities[-WINDOW:]
        if after_fault or probabilities.shape[1] < 2:
            self.accept()
            return
        # Records from when the model had under half of its labels say little of how sure it usually is.
        notes, hold = check.learner.labelled.notes, baseline.score >= 1 or bool(baseline.episode)
        halfway = int(notes["position"][len(notes) // 2]) if len(notes) else 0
        kept = min(max(now.at - WINDOW - halfway, WINDOW), EARLIER)
        self.doubt.add(doubt_of(probabilities), kept, hold)
        self.distances = {key: self.distances.get(key) or Series() for key in distances}
        if now.at > WINDOW:  # The first records are what the distances are measured from, so theirs are too short.
            for key, series in self.distances.items():
                series.add(distances[key], EARLIER, hold)
        rises = [series.rise() for series in self.distances.values()] or [0.0]
        doubt, far = self.doubt.rise() - IN_SAMPLE, min(fmean(rises), 2 * min(rises))
        threshold = sqrt(2 * log(now.at / 8))  # It grows, so that a long stream has no more false alarms.
        if not baseline.episode and baseline.excess(np.array([max(doubt, 0) / threshold]), 1.0, now)[0] >= 1:
            if now.at < self.retest_at:
                doubt = 0.0
            else:  # Scoring again is costly, so the further the rise falls short, the later the next test.
                doubt = self._rise_under_one_model(check) - IN_SAMPLE
                self.retest_at = now.at + int(WINDOW / 2 * (1 - doubt / threshold))
        figures = np.array([max(doubt, far, 0) / threshold])
        baseline.see(figures, baseline.excess(figures, 1.0, now), now)
        if not baseline.episode:
            self.labels, self.share = check.learner.labels, 0.0
        elif baseline.lasted(now, *LASTING) and check.learner.labels - self.labels >= TAUGHT:
            self.accept()
        elif len((series := self.doubt if doubt >= far else max(self.distances.values(), key=Series.rise)).earlier):
            self.share = series.surplus()
            # New classes come in among the known ones. If most records are different, the inputs have moved.
            if self.share > (MOST / 2 if baseline.episode.at == now.at else MOST):
                self.accept()

    def accept(self) -> None:
        self.doubt, self.distances, self.share = Series(), {}, 0.0
        self.baseline.episode, self.baseline.score = None, 0.0

    def finding(self) -> Finding:
        """Its effect is the share of such records."""
        share = f"At least {max(self.share, 0.01):.0%} of the latest records"
        return Finding(self.share, f"{share} fit no known class, and may be of classes that no label has had.")

    def _rise_under_one_model(self, check: Check) -> float:
        """The rise in doubt as today's model sees both sides. What surely came of a refit is taken out."""
        doubt, start, rise = self.doubt, check.now.at - WINDOW, 0.0
        if sides := rescored(check.learner, range(start), start, unlabelled=True):
            before, after = (doubt_of(side.probabilities) for side in sides)
            rise = (_mean(after) - _mean(before)) / doubt.error(before, after)
        served = doubt.rise()
        refits = max(served - max(rise, 0) - 2, 0)  # in standard errors, with two to spare
        doubt.earlier = doubt.earlier + refits * doubt.error(doubt.earlier, doubt.latest)
        return min(rise, served)
