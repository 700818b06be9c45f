"""Label propensity: how the labelled records differ from all records, as far as what was served for them shows.

People label the doubtful and the complained-about. Each label is matched with a few records served at about the same
time as its own, and the ratio of the two histograms is its inverse propensity.
"""

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import SERVED, Array
from streamcot.learning.windows import NOTE, effective_size, thinned_by_age

LABELS = 1000  # the latest, on which propensities are estimated
CONTROLS = 4  # records matched with each label
SAMPLE = 8192  # records kept to match from; the older they are, the sparser
QUANTILES = (0.05, 0.15, 0.3, 0.5, 0.75)  # of confidence; the bins are finest where doubt is
CHI_SQUARED_SIGMAS = 4.0  # standard deviations of χ² that a random sample is allowed
SKEWED = 0.2  # the total variation distance from which a skew is worth a person's notice
MISTAKES = 30  # so many labels in a row against what was served are no random sample


class LabelPropensity(Struct):
    positions: Array = field(default_factory=lambda: np.empty(0, np.int64))  # of the sample
    sample: Array = field(default_factory=lambda: np.empty(0, SERVED))
    labels: Array = field(default_factory=lambda: np.empty(0, NOTE))
    controls: Array = field(default_factory=lambda: np.empty((0, CONTROLS), SERVED))
    edges: Array = field(default_factory=lambda: np.empty(0))  # of the bins of confidence
    by_confidence: Array = field(default_factory=lambda: np.ones(1))  # (bins,) weights
    by_class: Array = field(default_factory=lambda: np.ones(1))  # (classes + 1,) weights; the last is for later classes
    distance: float = 0.0

    def see(self, served: Array, position: int) -> None:
        rows = np.arange(0, len(served), len(served) // 16 | 1)  # an odd step falls in with fewer cycles
        self.positions = np.concatenate([self.positions, position + rows])
        self.sample = np.concatenate([self.sample.view("u8"), served[rows].view("u8")]).view(SERVED)
        if len(self.sample) > SAMPLE:
            kept = thinned_by_age(len(self.sample), SAMPLE)
            self.positions, self.sample = self.positions[kept], self.sample[kept]

    def receive(self, notes: Array) -> None:
        notes = notes[(notes["served"] >= 0) & ~notes["corrects"]][-LABELS:]
        if len(notes) and len(self.sample):
            near = np.searchsorted(self.positions, notes["position"])[:, None] + 3 * np.arange(CONTROLS) - 5
            self.labels = np.concatenate([self.labels, notes])[-LABELS:]
            self.controls = np.concatenate([self.controls, self.sample[near.clip(0, len(self.sample) - 1)]])[-LABELS:]

    def refresh(self) -> None:
        controls = self.controls[self.controls["label"] >= 0]
        if not len(controls):
            return
        labels, weights = self.labels, self.labels["weight"].astype(float)
        # Labels that are close together share their controls, which then count for less.
        distinct = effective_size(np.unique(controls.view("u8"), return_counts=True)[1].astype(float))
        self.edges = np.unique(np.quantile(controls["confidence"], QUANTILES))
        bins = (np.searchsorted(self.edges, side["confidence"]) for side in (labels, controls))
        self.by_confidence, doubt = _ratios(next(bins), weights, next(bins), distinct, len(self.edges) + 1)
        weights *= self.by_confidence[np.searchsorted(self.edges, labels["confidence"])]
        classes = max(labels["served"].max(), controls["label"].max()) + 1
        by_class, favour = _ratios(labels["served"], weights, controls["label"], distinct, classes)
        self.by_class, self.distance = np.r_[by_class, 1], max(doubt, favour)

    def weights(self, confidence: Array, served: Array | None = None) -> Array:
        """How many records each label stands for, given its served confidence and class; 1 in a random sample."""
        weights = self.by_confidence[np.searchsorted(self.edges, confidence)]
        if served is not None:
            weights = weights * self.by_class[np.minimum(served, len(self.by_class) - 1)]
        return np.where(confidence > 0, weights, 1)

    @property
    def only_mistakes(self) -> bool:
        latest = self.labels[~self.labels["audit"]][-MISTAKES:]
        return len(latest) == MISTAKES and not (latest["served"] == latest["label"]).any()

    @property
    def skewed(self) -> bool:
        positions = self.labels["position"]
        nearly_all = len(positions) > 0 and len(positions) > 0.9 * np.ptp(positions)  # Then nothing was left out.
        return (self.distance >= SKEWED and not nearly_all) or self.only_mistakes


def _ratios(labels: Array, weights: Array, controls: Array, distinct: float, bins: int) -> tuple[Array, float]:
    """Each bin's share of the controls over its share of the labels, and the distance between the two histograms."""
    size = effective_size(weights)
    seen = np.bincount(labels, weights, bins) / weights.sum()
    due = np.bincount(controls, minlength=bins) / len(controls)
    pooled = (size * seen + distinct * due) / (size + distinct)
    chi_squared = ((seen - due) ** 2 / (pooled + 1e-12)).sum() / (1 / size + 1 / distinct)
    excess = 1 - (bins + CHI_SQUARED_SIGMAS * np.sqrt(2 * bins)) / max(chi_squared, 1e-9)
    if excess <= 0:
        return np.ones(bins), 0.0
    ratios = ((due * size + 1) / (seen * size + 1)) ** min(1, 2 * excess)
    return ratios / (ratios @ seen), float(np.abs(seen - due).sum() / 2)
