"""Incremental co-training: Gaussian classes that follow a drifting stream with no labels.

It starts as a copy of the ensemble, fitted to its predictions on recent records. With each batch:

1. The feature maps move by the batch's mean residual, which takes out the drift that all classes share.
2. Each view's class means move toward the records on which its peers are confident. A view cannot confirm its own
   mistakes, since it has no part in choosing them. A single view chooses for itself, and moves half as fast.

It is served only while the inputs have left the place where they started and its predictions have left the ensemble's.
It has diverged, and starts again from the ensemble, if its views disagree more than they did, if the inputs jump, if
the classes no longer come in their usual mix, or if labels side with the ensemble.
"""

from itertools import accumulate, pairwise

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array, Records
from streamcot.features.components import principal_directions
from streamcot.learning.methods.cotraining import most_confident
from streamcot.learning.online.gaussians import Gaussians, fit_gaussians, misfit, scatter
from streamcot.learning.priors import alignment
from streamcot.scoring.discriminant import Discriminant, MovingMap, complete_rows, vectors_of
from streamcot.scoring.model import Model, one_hot, softmax
from streamcot.scoring.scorer import ensemble_probabilities, text_votes
from streamcot.scoring.typicality import fit_statistics
from streamcot.settings.learning import LearningSettings

COLUMNS = 192  # of all views together; wider ones are projected
FEWEST, BATCH = 192, 128  # records to start from, and the most that one step learns from
PER_CLASS = 8  # records to start from; a mean of fewer is mostly noise
SHIFT_MEMORY, MEANS_MEMORY, COVARIANCE_MEMORY = 75, 900, 800  # records
TREND, DAMPING = 0.1, 0.97  # Holt's: the share of a move that is expected again, and what is left of that each step
ALIGNMENT = 0.9  # how far a batch's soft labels are moved toward the usual mix of classes
TEMPERATURES = 2 ** np.arange(0, 5, 0.5)
WINDOW = 256  # records that the signals are averaged over. Their usual levels are those of the first so many.
MOVED = 4.0  # standard errors by which the misfit must rise; it has come back at half of that
IDLE = 1.5  # standard errors of misfit, below which it rests if labels come or the stream has long been calm
MIX_CHANGE = 0.15  # total variation, beyond that of sampling
JUMPS = 0.08  # Batches that miss by more, about 0.3 σ in every column, are no samples of a stream that drifts.
LABEL_MEMORY, PRIOR_STRENGTH = 1000, 2.0  # records that a label's evidence lasts, and the weight of having none
SIGNALS = MISFIT, MISFIT_SQUARED, DISAGREEMENT, DEPARTURE = range(4)


class Start(Struct, frozen=True):
    """The classes as they were when it started."""

    maps: dict[str, MovingMap]
    means: Array
    whitening: Array
    labels: int  # that the ensemble had been fitted to


class CoTraining(Struct):
    start: Start
    maps: dict[str, MovingMap]
    ranks: list[int]
    classes: Gaussians
    priors: Array  # (classes,)
    temperature: float
    trend: Array  # (columns,) the move expected in the next step
    mix: Array  # (classes,) its mean prediction lately
    head: Discriminant | None = None
    records: int = 0  # learned from
    signals: Array = field(default_factory=lambda: np.zeros(len(SIGNALS)))
    usual: Array | None = None  # (SIGNALS,)
    moved: bool = False
    innovation: float = 0.0  # how far batches are from where they were expected: squared Mahalanobis, for each column
    evidence: Array = field(default_factory=lambda: np.zeros(2))  # Σ f·f and Σ f·e; see `test`

    def step(self, model: Model, records: Records, settings: LearningSettings, labels_coming: bool) -> dict[str, int]:
        """Learn from a batch. Returns how many pseudo-labels each view took."""
        self.evidence = self.evidence * np.exp(-len(records) / LABEL_MEMORY)
        if not len(rows := complete_rows(self.maps, records)[-BATCH:]):
            self.head = None
            return {}
        long, records, n = len(records) > BATCH, records.take(rows), len(rows)
        if self._watch_inputs(records) < IDLE and (labels_coming or long):
            self.head = None
            return {}
        x, (weights, bias) = vectors_of(self.maps, records).astype(float), self.classes.discriminant()
        text = self.temperature * text_votes(model, records)
        before = x @ weights + bias + text
        residual = (x - self._soft_labels(before) @ self.classes.means).mean(0)
        jump = residual @ np.linalg.solve(self.classes.shrunk(), residual) / len(residual) - 1 / n
        self.innovation += (min(float(jump), 1) - self.innovation) * n / (2 * WINDOW)
        shift = residual * n / (SHIFT_MEMORY + n / 2)
        self.trend = DAMPING * self.trend + TREND * shift
        x -= shift

        columns = [np.arange(a, b) for a, b in pairwise(accumulate(self.ranks, initial=0))]
        views = np.stack(
            [_logits(self.classes.marginal(own), x[:, own]) for own in columns] + [text] * bool(text.any())
        )
        self._watch_predictions(model, records, before + np.log(self.priors), views)
        counts = self._teach(x, self._soft_labels(x @ weights + bias + text), views, columns, settings)
        moves = (shift[own] + self.trend[own] for own in columns)
        self.maps = {view: own.moved(move) for (view, own), move in zip(self.maps.items(), moves, strict=True)}
        weights, bias = weights / self.temperature, (bias + np.log(self.priors)) / self.temperature
        self.head = Discriminant(self.maps, weights.astype(np.float32), bias.astype(np.float32), self._share())
        return dict(zip(self.maps, counts, strict=True))

    def test(self, model: Model, records: Records, labels: Array) -> None:
        """Let labels judge its share: least squares of e = label − ensemble on f = its probabilities − ensemble."""
        if self.head and len(rows := complete_rows(self.maps, records)):
            plain = ensemble_probabilities(model, records := records.take(rows))
            f = softmax(self.head.logits(records) + text_votes(model, records)) - plain
            e = one_hot(labels[rows], len(self.priors)) - plain
            self.evidence = self.evidence + np.array([np.vdot(f, f), np.vdot(f, e)])

    @property
    def diverged(self) -> bool:
        noise = np.sqrt(self.priors * (1 - self.priors).clip(0) / WINDOW).sum() / 2
        if np.abs(self.mix - self.priors).sum() / 2 > MIX_CHANGE + noise or self.innovation > JUMPS:
            return True
        if self.usual is None:
            return False
        chance, usual = 1 - self.priors @ self.priors, self.usual[DISAGREEMENT]
        contradicted = self.evidence[1] + PRIOR_STRENGTH < 0.2 * self.evidence[0]
        return bool(contradicted or self.signals[DISAGREEMENT] > usual + max(0.15, (chance - usual) / 2))

    def _soft_labels(self, logits: Array) -> Array:
        logits, expected = logits + np.log(self.priors), len(logits) * self.priors
        return softmax(logits + alignment(logits, self.priors, ALIGNMENT * expected / (expected + 1)))

    def _teach(
        self, x: Array, soft: Array, views: Array, columns: list[Array], settings: LearningSettings
    ) -> list[int]:
        """Move each view's means by the residuals of the records that its peers offer, and the covariance by all."""
        means, counts, alone = self.classes.means.copy(), [], len(views) == 1
        residuals = x - soft @ means
        residuals -= residuals.mean(0)
        for own, logits in zip(columns, views, strict=False):
            peers = softmax((logits if alone else views.sum(0) - logits) / self.temperature)
            confidence = peers.max(1)
            offers = np.flatnonzero(confidence > settings.tau_pseudo)
            if settings.k_pseudo is not None:
                labels = peers[offers].argmax(1)
                offers = offers[most_confident(labels, confidence[offers], self.priors, settings.k_pseudo)]
            weights = settings.lambda_agree * peers * (confidence > settings.tau_agree)[:, None]
            weights[offers] += soft[offers]
            memory = MEANS_MEMORY * (1 + alone) * self.priors + weights.sum(0) / 2
            means[:, own] += weights.T @ residuals[:, own] / memory[:, None]
            counts.append(len(offers))
        covariance = self.classes.covariance
        change = (scatter(x, soft, self.classes.means) - len(x) * covariance) / COVARIANCE_MEMORY
        self.classes = Gaussians(means, covariance + change)
        return counts

    def _watch_inputs(self, records: Records) -> float:
        """By how many standard errors they fit the starting classes worse than they did; inf until that is known."""
        self.records += len(records)
        fit = misfit(vectors_of(self.start.maps, records), self.start.means, self.start.whitening)
        self._average(len(records), {MISFIT: fit.mean(), MISFIT_SQUARED: (fit * fit).mean()})
        if self.usual is None:
            return np.inf
        error = np.sqrt(max(self.usual[MISFIT_SQUARED] - self.usual[MISFIT] ** 2, 1e-6) * 1.5 / WINDOW)
        rise = float((self.signals[MISFIT] - self.usual[MISFIT]) / error)
        self.moved = rise > MOVED / (1 + self.moved)
        return rise

    def _watch_predictions(self, model: Model, records: Records, logits: Array, views: Array) -> None:
        """From predictions that were made before the batch was learned."""
        n, votes = len(records), views.argmax(2)
        self.mix = self.mix + (softmax(logits).mean(0) - self.mix) * n / WINDOW
        self._average(n, {DISAGREEMENT: (votes[:, None] != votes).sum() / max(n * len(votes) * (len(votes) - 1), 1)})
        if self.moved or self.usual is None:
            self._average(n, {DEPARTURE: (logits.argmax(1) != ensemble_probabilities(model, records).argmax(1)).mean()})
        if self.usual is None and self.records >= WINDOW:
            self.usual = self.signals

    def _average(self, records: int, values: dict[int, float]) -> None:
        self.signals = self.signals.copy()
        for signal, value in values.items():
            self.signals[signal] += (value - self.signals[signal]) * records / min(self.records, WINDOW)

    def _share(self) -> float:
        if not self.moved or self.usual is None or self.diverged:
            return 0.0
        usual = self.usual[DEPARTURE]
        share = np.clip((self.signals[DEPARTURE] - usual) / (usual / 2 + 0.03), 0, 1)
        return float(np.clip((self.evidence[1] + PRIOR_STRENGTH * share) / (self.evidence[0] + PRIOR_STRENGTH), 0, 1))


def start_cotraining(model: Model, records: Records, labels: int) -> CoTraining | None:
    """From recent records. Text teaches and votes, but does not move."""
    views = [view for view in model.trusted if not view.startswith("text:")]
    rows = complete_rows(dict.fromkeys(views), records)
    if len(rows) < max(FEWEST, PER_CLASS * model.live_classes):
        return None
    records, maps, rank = records.take(rows), {}, COLUMNS // len(views)
    ensemble, text = ensemble_probabilities(model, records).astype(float), text_votes(model, records)
    for view in views:
        maps[view] = MovingMap(statistics := fit_statistics(records.views[view]), None)
        if len(statistics.centre) > rank:
            scores = maps[view](records.views[view])
            maps[view] = MovingMap(statistics, principal_directions(scores - scores.mean(0), rank, iterations=2))
    parts = [own(records.views[view]) for view, own in maps.items()]
    x, priors = np.hstack(parts).astype(float), ensemble.mean(0) + 1e-6
    classes = fit_gaussians(x, one_hot(ensemble.argmax(1), len(priors)).astype(float))
    logits = _logits(classes, x) + np.log(priors)
    confidences = np.array([softmax(logits / temperature + text).max(1).mean() for temperature in TEMPERATURES])
    temperature = float(TEMPERATURES[np.abs(confidences - ensemble.max(1).mean()).argmin()])
    start = Start(maps, classes.means, np.linalg.inv(np.linalg.cholesky(classes.shrunk())).T, labels)
    ranks = [part.shape[1] for part in parts]
    return CoTraining(start, maps, ranks, classes, priors, temperature, np.zeros(x.shape[1]), priors)


def _logits(classes: Gaussians, x: Array) -> Array:
    weights, bias = classes.discriminant()
    return x @ weights + bias
