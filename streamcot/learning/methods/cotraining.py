"""Multimodal co-training (Algorithm 1 of the paper): views teach each other what they are sure of."""

from collections.abc import Mapping

import numpy as np

from streamcot.events.batch import Array
from streamcot.learning.heads import fitted_head
from streamcot.learning.methods import logistic
from streamcot.learning.methods.protocol import Fit, Method, Needed, warm_starts
from streamcot.learning.training_set import TrainingSet
from streamcot.settings.learning import LearningSettings

PSEUDO_MASS = 3.0  # together, pseudo-labels weigh at most this many times the labels
STEPS = 2  # heads start warm, so an update needs few


def cotrain(
    training: TrainingSet, start: Mapping[str, Array], settings: LearningSettings
) -> tuple[dict[str, Array], dict[str, int]]:
    """Each view's weights, and how many pseudo-labels it took. A view with no `start` is taught from nothing."""
    n, k = len(training.typical), len(training.priors)
    weights = dict(start)
    unlabelled = np.arange(n) >= training.labelled
    pool = unlabelled.copy()
    budget = pool.sum() // 4 if settings.k_pseudo is None else settings.k_pseudo
    taught = {view: np.full(n, -1) for view in training.bases}

    for _ in range(settings.iterations):
        frozen = {view: training.bases[view].x @ own for view, own in weights.items()}
        used = np.zeros(n, bool)
        for view, basis in training.bases.items():
            peers = training.soft_labels(*training.vote(frozen, without=view))
            confidence = np.where(basis.present & unlabelled, peers.max(1), 0)
            offers = np.flatnonzero(pool & (confidence > settings.tau_pseudo))
            labels = peers[offers].argmax(1)
            chosen = most_confident(labels, confidence[offers], training.priors, budget)
            if not len(chosen):
                continue
            taught[view][offers[chosen]], used[offers[chosen]] = labels[chosen], True
            own = weights.get(view, np.zeros((basis.x.shape[1], k), np.float32))
            weights[view] = _update(training, view, own, taught[view], peers, confidence > settings.tau_agree, settings)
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
    training: TrainingSet, view: str, own: Array, taught: Array, peers: Array, sure: Array, settings: LearningSettings
) -> Array:
    """Minimise L_sup + λ_agree · L_agree, over the labels, the pseudo-labels and the records the peers are sure of."""
    basis, pseudo = training.bases[view], np.flatnonzero(taught >= 0)
    weight = min(1, PSEUDO_MASS * training.labelled / len(pseudo))
    targets = np.zeros_like(peers)
    targets[: training.labelled] = training.targets * (training.weights * basis.present[: training.labelled])[:, None]
    targets[pseudo, taught[pseudo]] = weight
    pull = (sure * settings.lambda_agree * min(1, PSEUDO_MASS * training.labelled / max(sure.sum(), 1))).astype("f4")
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


def fit(training: TrainingSet, needed: Needed) -> Fit:
    weights, counts = cotrain(training, warm_starts(needed), training.inputs.settings)
    heads = {view: fitted_head(training, training.bases[view], own).aligned(training) for view, own in weights.items()}
    return Fit(heads, pseudo_labels=counts)


METHOD = Method("cotraining", prior_weight=0.1, fit=fit, needs=("logistic",), uses_pool=True)
