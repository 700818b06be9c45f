"""What the labels say about the learning itself: the risk, the pseudo-labels' precision and co-training's benefit Γ."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from msgspec import Struct

from streamcot.events.batch import Array
from streamcot.learning.ensemble.prequential import PrequentialWindow
from streamcot.learning.risk import Rewrite, rewrite
from streamcot.learning.status import Risk
from streamcot.scoring.model import pad_classes, softmax
from streamcot.settings.learning import LearningSettings

ENOUGH = 10  # labels, before any figure is given


class Diagnosis(Struct, frozen=True):
    risk: Risk | None = None
    precision: dict[str, float] = {}  # of the pseudo-labels that each view is offered
    independence: float | None = None
    gamma: float | None = None


def diagnose(
    prequential: PrequentialWindow, priors: Array, unlabelled_share: float, settings: LearningSettings
) -> Diagnosis:
    if len(prequential.notes) < ENOUGH:
        return Diagnosis()
    labels, views = prequential.notes["label"], prequential.by_view("cotraining")
    risk = None
    if moments := _moments(prequential, priors, _brier):
        b = _coefficients(moments, settings)
        risk = Risk(moments.supervised, moments.supervised_variance, moments.risk(b), moments.variance(b), b.tolist())
    precision = {view: _precision(views, view, labels, settings.tau_pseudo) for view in views}
    pairs = [pair for a, b in combinations(views.values(), 2) if (pair := compare_views(a, b, labels))]
    independence = gamma = None
    if pairs:
        disagreement, independence = np.mean(pairs, axis=0).tolist()
        gamma = unlabelled_share * (1 - disagreement) * independence
    return Diagnosis(risk, {view: p for view, p in precision.items() if p is not None}, independence, gamma)


def training_coefficients(prequential: PrequentialWindow, priors: Array, settings: LearningSettings) -> Array:
    """b for the cross-entropy that heads are trained on. With few labels it is 0: a supervised warm-up."""
    moments = _moments(prequential, priors, _log_loss) if len(prequential.notes) >= ENOUGH else None
    return pad_classes(_coefficients(moments, settings) if moments else np.zeros(0), len(priors))


def _brier(probabilities: Array) -> Array:
    return (probabilities**2).sum(1, keepdims=True) - 2 * probabilities + 1


def _log_loss(probabilities: Array) -> Array:
    return -np.log(probabilities + 1e-3)


def _moments(prequential: PrequentialWindow, priors: Array, loss: Callable[[Array], Array]) -> Rewrite | None:
    if len(prequential.unlabelled) < ENOUGH:
        return None
    k = prequential.labelled.shape[1]
    priors = priors[:k].astype(np.float64) + 1e-9
    return rewrite(loss(prequential.labelled), prequential.notes["label"], loss(prequential.unlabelled), priors)


def _coefficients(moments: Rewrite, settings: LearningSettings) -> Array:
    return moments.optimal() if settings.risk_coefficients == "optimal" else moments.equal_covariance()


def _precision(views: dict[str, Array], student: str, labels: Array, threshold: float) -> float | None:
    peers = [logits for view, logits in views.items() if view != student]
    if not peers:
        return None
    offers = softmax(np.nansum(peers, axis=0) / np.sqrt(len(peers)))
    offered = offers.max(1) > threshold
    return float((offers.argmax(1) == labels)[offered].mean()) if offered.any() else None


def compare_views(first: Array, second: Array, labels: Array) -> tuple[float, float] | None:
    """Two views' disagreement, and one minus the correlation of their errors given the class."""
    both = ~np.isnan(first[:, 0] + second[:, 0])
    if both.sum() < ENOUGH:
        return None
    labels, answers = labels[both], [first[both].argmax(1), second[both].argmax(1)]
    errors = [answer != labels for answer in answers]
    a, b = (wrong - np.bincount(labels, wrong)[labels] / np.bincount(labels)[labels] for wrong in errors)
    return float((answers[0] != answers[1]).mean()), 1 - abs(a @ b) / (np.sqrt((a @ a) * (b @ b)) + 1e-9)
