"""What the labels say about the learning itself: the risk, the pseudo-labels' precision and co-training's benefit Γ."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from msgspec import Struct

from streamcot.events.batch import Array
from streamcot.learning.evidence import Evidence
from streamcot.learning.panel import pad_classes
from streamcot.learning.risk import Rewrite, rewrite
from streamcot.learning.status import Risk
from streamcot.scoring.model import softmax
from streamcot.settings.learning import LearningSettings

ENOUGH = 10  # labels, before any figure is given


class Diagnosis(Struct, frozen=True):
    risk: Risk | None = None
    precision: dict[str, float] = {}  # of the pseudo-labels that each view is offered
    independence: float | None = None
    gamma: float | None = None


def diagnose(evidence: Evidence, priors: Array, unlabelled_share: float, settings: LearningSettings) -> Diagnosis:
    if len(evidence.notes) < ENOUGH:
        return Diagnosis()
    labels, views = evidence.notes["label"], evidence.by_view("cotraining")
    risk = None
    if moments := _moments(evidence, priors, _brier):
        b = _coefficients(moments, settings)
        risk = Risk(moments.supervised, moments.supervised_variance, moments.risk(b), moments.variance(b), b.tolist())
    precision = {view: _precision(views, view, labels, settings.tau_pseudo) for view in views}
    pairs = [pair for a, b in combinations(views.values(), 2) if (pair := compare_views(a, b, labels))]
    independence = gamma = None
    if pairs:
        disagreement, independence = np.mean(pairs, axis=0).tolist()
        gamma = unlabelled_share * (1 - disagreement) * independence
    return Diagnosis(risk, {view: p for view, p in precision.items() if p is not None}, independence, gamma)


def training_coefficients(evidence: Evidence, priors: Array, settings: LearningSettings) -> Array:
    """b for the cross-entropy that heads are trained on. Until there is evidence it is 0: a supervised warm-up."""
    moments = _moments(evidence, priors, _surprise) if len(evidence.notes) >= ENOUGH else None
    return pad_classes(_coefficients(moments, settings) if moments else np.zeros(0), len(priors))


def _brier(probabilities: Array) -> Array:
    return (probabilities**2).sum(1, keepdims=True) - 2 * probabilities + 1


def _surprise(probabilities: Array) -> Array:
    return -np.log(probabilities + 1e-3)


def _moments(evidence: Evidence, priors: Array, loss: Callable[[Array], Array]) -> Rewrite | None:
    if len(evidence.unlabelled) < ENOUGH:
        return None
    k = evidence.labelled.shape[1]
    priors = priors[:k].astype(np.float64) + 1e-9
    return rewrite(loss(evidence.labelled), evidence.notes["label"], loss(evidence.unlabelled), priors)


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
