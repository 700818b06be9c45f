"""Kernel ridge on a few labels, mostly recent. It is updated between refits, so that labels take effect at once."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct, structs

from streamcot.events.batch import Array
from streamcot.features.maps import FeatureMap, Features
from streamcot.features.spaces import Space, closeness, having, place_landmarks, side_by_side, spread_of, usual_views
from streamcot.learning.draws import even_draws
from streamcot.learning.methods.protocol import Fit, Method, MethodState, Needed, best_guess
from streamcot.learning.training_set import Guess, TrainingSet
from streamcot.learning.windows import Window
from streamcot.scoring.model import Head, featurise, one_hot

ANCHORS = 192  # labels
SHARPNESS = 8.0  # turns scores between 0 and 1 into logits
GAMMA = 0.25  # over the spread of the vectors
LINEAR = 0.6  # the linear kernel's mean size, beside 1 for the Gaussian, if the labels are wholly predictable
FLOOR = 0.01  # times the mean variance: whitening raises no weaker direction further
DRIFT = 0.15  # how much more a label says of the records near it in the stream
SPAN = 30  # labels, over which that fades
NOISES = np.array([0.01, 0.03, 0.1, 0.3, 1.0])


class Kernel(Struct, frozen=True):
    """(exp(−gamma·|x − x'|²) + x·metric·x') · (1 + DRIFT·exp(−|t − t'| / span)) + noise, at stream positions t.

    The linear part is whitened, so it finds what the Gaussian misses: a small gap between columns that move together.
    """

    views: list[str]
    gamma: float
    metric: Array  # (rank, rank)
    span: float
    noise: float = 0.0

    def matrix(self, vectors: Array, positions: Array) -> Array:
        centred = vectors - vectors.mean(0)
        matrix = closeness(vectors, place_landmarks(vectors, self.gamma)) + centred @ self.metric @ centred.T
        return (matrix * self.nearness(positions[:, None] - positions)).astype(np.float64)

    def nearness(self, gaps: Array) -> Array:
        return 1 + DRIFT * np.exp((np.abs(gaps) / -self.span).clip(-30).astype(np.float32))


def anchors(notes: Array) -> Array:
    """The rows of the labels to fit: the latest, and a sample of the rest that thins with age but spares rare ones."""
    if len(notes) <= ANCHORS:
        return np.arange(len(notes))
    ages = np.arange(len(notes), 0, -1)
    ranks = even_draws(notes["position"]) * ages * np.bincount(notes["label"]).clip(max=8)[notes["label"]]
    return np.sort(np.argpartition(np.where(ages > ANCHORS // 4, ranks, -1), ANCHORS)[:ANCHORS])


def choose_kernel(
    features: Mapping[str, Features], views: list[str], notes: Array, classes: int, sample: Array
) -> Kernel:
    """Scaled to a sample of all vectors, and with the noise that has the least leave-one-out error on these labels."""
    vectors, positions, targets = _examples(features, views, notes, classes)
    spread, sample = spread_of(sample), sample - sample.mean(0)
    covariance = sample.T @ sample / len(sample)
    metric = np.linalg.inv(covariance + FLOOR * spread / len(covariance) * np.eye(len(covariance)))
    metric /= np.vdot(metric, covariance) + 1e-6
    span = max(SPAN * float(np.ptp(positions)) / len(positions), 1)
    kernel = Kernel(views, GAMMA / spread, (LINEAR / 2 * metric).astype(np.float32), span)
    targets -= targets.mean(0)
    errors = _leave_one_out(kernel.matrix(vectors, positions), targets)
    # A linear function of noisy labels goes far wrong where the stream moves on.
    explained = max(1 - float(errors.min()) / (float((targets**2).sum()) + 1e-9), 0)
    errors *= 1 + 0.3 / len(targets) * np.log(NOISES / 0.05) ** 2  # few labels cannot speak for an extreme
    return structs.replace(kernel, metric=2 * explained * kernel.metric, noise=float(NOISES[errors.argmin()]))


def _leave_one_out(matrix: Array, targets: Array) -> Array:
    """The squared error for each of the noises."""
    values, basis = np.linalg.eigh(matrix)
    rotated, squares = basis.T @ targets, basis * basis
    inverses = 1 / (values.clip(0) + NOISES[:, None])
    return np.array([((basis @ (rotated * i[:, None]) / (squares @ i)[:, None]) ** 2).sum() for i in inverses])


def kernel_ridge(kernel: Kernel, features: Mapping[str, Features], notes: Array, classes: int) -> tuple[Space, Head]:
    """The head for records that come after the latest of these labels."""
    vectors, positions, targets = _examples(features, kernel.views, notes, classes)
    mean, centre = targets.mean(0), vectors.mean(0)
    matrix = kernel.matrix(vectors, positions) + kernel.noise * np.eye(len(vectors))
    local = np.linalg.solve(matrix, targets - mean) * kernel.nearness(positions - positions.max())[:, None]
    linear = kernel.metric @ ((vectors - centre).T @ local)
    parts = linear, local, mean - 1 / classes - centre @ linear
    head = Head(*((SHARPNESS * part).astype(np.float32) for part in parts))
    return Space(kernel.views, place_landmarks(vectors, kernel.gamma)), head


def _examples(
    features: Mapping[str, Features], views: list[str], notes: Array, classes: int
) -> tuple[Array, Array, Array]:
    rows = np.flatnonzero(having(features, views))
    targets = one_hot(notes["label"][rows], classes).astype(np.float64)
    return side_by_side(features, views)[rows], notes["position"][rows], targets


def fit(training: TrainingSet, needed: Needed) -> Fit:
    """Choose the kernel. The head that is served comes from `update`."""
    notes, classes = training.inputs.labelled.notes, len(training.offsets)
    rows = anchors(notes)
    latest = {view: own.take(rows) for view, own in training.all_labels.features.items()}
    if not (views := usual_views(latest, training.serving, slice(None))):
        return Fit()
    present, guess = having(training.features, views), best_guess(training, needed)
    kernel = choose_kernel(latest, views, notes[rows], classes, side_by_side(training.features, views)[present])
    if len(rows) == len(notes):
        space, head = kernel_ridge(kernel, latest, notes, classes)
        logits = head(space(training.features), {})[:, training.classes]
        guess = Guess(np.where(present[:, None], (guess.logits + logits) / 2, guess.logits), guess.known)
    scalars = np.array([kernel.gamma, kernel.span, kernel.noise])
    return Fit(guess=guess, state=MethodState(views, {"metric": kernel.metric, "scalars": scalars}))


def update(
    state: MethodState, maps: Mapping[str, FeatureMap], labelled: Window, classes: int
) -> tuple[Space, Head] | None:
    latest = labelled.take(anchors(labelled.notes))
    features = featurise({view: maps[view] for view in state.views}, latest.records)
    if len(features) < len(state.views) or not having(features, state.views).any():
        return None
    gamma, span, noise = state.arrays["scalars"].tolist()
    kernel = Kernel(state.views, gamma, state.arrays["metric"], span, noise)
    return kernel_ridge(kernel, features, latest.notes, classes)


METHOD = Method("kernel", prior_weight=0.25, fit=fit, needs=("logistic", "joint"), update=update)
