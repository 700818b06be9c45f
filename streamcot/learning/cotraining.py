"""Multimodal co-training (Algorithm 1 of the paper): views teach each other what they are sure of."""

from collections.abc import Mapping

import numpy as np

from streamcot.events.batch import Array
from streamcot.learning import logistic
from streamcot.learning.lesson import Lesson
from streamcot.settings.learning import LearningSettings

PSEUDO_MASS = 3.0  # together, pseudo-labels weigh at most this many times the labels
STEPS = 4  # heads start warm, so an update needs few


def cotrain(
    lesson: Lesson, start: Mapping[str, Array], settings: LearningSettings
) -> tuple[dict[str, Array], dict[str, int]]:
    """Each view's weights, and how many pseudo-labels it took. A view with no `start` is taught from nothing."""
    n, k = len(lesson.typical), len(lesson.priors)
    weights = dict(start)
    unlabelled = np.arange(n) >= lesson.labelled
    pool = unlabelled.copy()
    budget = pool.sum() // 4 if settings.k_pseudo is None else settings.k_pseudo
    taught = {view: np.full(n, -1) for view in lesson.bases}

    for _ in range(settings.iterations):
        frozen = {view: lesson.bases[view].x @ own for view, own in weights.items()}
        used = np.zeros(n, bool)
        for view, basis in lesson.bases.items():
            peers = lesson.soft_labels(*lesson.vote(frozen, without=view))
            confidence = np.where(basis.present & unlabelled, peers.max(1), 0)
            offers = np.flatnonzero(pool & (confidence > settings.tau_pseudo))
            labels = peers[offers].argmax(1)
            chosen = most_confident(labels, confidence[offers], lesson.priors, budget)
            if not len(chosen):
                continue
            taught[view][offers[chosen]], used[offers[chosen]] = labels[chosen], True
            own = weights.get(view, np.zeros((basis.x.shape[1], k), np.float32))
            weights[view] = _update(lesson, view, own, taught[view], peers, confidence > settings.tau_agree, settings)
        if not used.any():
            break
        pool &= ~used
    return weights, {view: int((labels >= 0).sum()) for view, labels in taught.items()}


def most_confident(labels: Array, confidence: Array, priors: Array, budget: int) -> Array:
    """At most `budget` offers, most confident first, with each class held to its share."""
    order = np.lexsort((-confidence, labels))
    ranks = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    within = order[ranks < np.ceil(budget * priors)[labels[order]]]
    return within[np.argsort(-confidence[within], kind="stable")[:budget]]


def _update(
    lesson: Lesson, view: str, own: Array, taught: Array, peers: Array, sure: Array, settings: LearningSettings
) -> Array:
    """Minimise L_sup + λ_agree · L_agree, over the labels, the pseudo-labels and the records the peers are sure of."""
    basis, pseudo = lesson.bases[view], np.flatnonzero(taught >= 0)
    weight = min(1, PSEUDO_MASS * lesson.labelled / len(pseudo))
    targets = np.zeros_like(peers)
    targets[: lesson.labelled] = lesson.targets * (lesson.weights * basis.present[: lesson.labelled])[:, None]
    targets[pseudo, taught[pseudo]] = weight
    pull = (sure * settings.lambda_agree * min(1, PSEUDO_MASS * lesson.labelled / max(sure.sum(), 1))).astype("f4")
    rows = np.flatnonzero(targets.any(1) | sure)
    loss = with_agreement(targets[rows], peers[rows], pull[rows, None], settings.agreement_loss)
    return logistic.fit(basis, basis.x[rows], loss, float(targets.sum() + pull.sum()), own, STEPS)


def with_agreement(targets: Array, peers: Array, pull: Array, form: str) -> logistic.Loss:
    """Cross-entropy on the targets, plus `pull` (n, 1) times the distance from the peers' probabilities."""
    if form == "cross_entropy":
        return logistic.cross_entropy(targets + pull * peers)
    supervised = logistic.cross_entropy(targets)

    def loss(probabilities: Array) -> tuple[float, Array]:
        value, gradient = supervised(probabilities)
        gap = probabilities - peers
        along = (gap * probabilities).sum(1, keepdims=True)
        return value + float((pull * gap * gap).sum()), gradient + 2 * pull * probabilities * (gap - along)

    return loss
