"""The scorer: a pure function from a model and records to predictions."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np
from msgspec import Struct, structs

from streamcot.events.batch import SERVED, Array, Records, concatenate
from streamcot.features.products import Product, matmul, tiled
from streamcot.scoring.discriminant import complete_rows
from streamcot.scoring.model import Model, featurise, softmax

MERGED = -1e6  # the bias of a class that was merged into another
ONLY_CLASS = np.float32(0.3)  # the confidence while every label has had one class, which proves nothing


class ScoredBatch(Struct, frozen=True):
    """n records, and what a model made of them."""

    records: Records
    served: Array  # (n,) SERVED
    probabilities: Array  # (n, classes) float32, calibrated
    view_labels: dict[str, Array]  # (n,) by view key, benched views too; -1 where the view is absent


def score(
    model: Model, records: Records, position: int | None = None, adjust: Callable[[Array], Array] | None = None
) -> ScoredBatch:
    """Predict records. Given the first one's position in its stream, results do not depend on how that was cut.

    `adjust` may change the (n, 2, classes) probabilities, the served and the twin's, before the classes are chosen.
    """
    n, k = len(records), len(model.classes)
    served = np.zeros(n, SERVED)
    if not k or not n:
        served["label"] = served["twin"] = -1
        return ScoredBatch(records, served, np.zeros((n, k), np.float32), {})
    logits, view_labels = _logits(model, records, matmul if position is None else partial(tiled, position))
    both = _probabilities(model, logits)
    if (head := model.discriminant) and len(some := complete_rows(head.maps, records)):
        followed = softmax(head.logits(records.take(some)) + text_votes(model, records, position)[some])
        both[some, 0] += np.float32(head.share) * (followed - both[some, 0])
    both = adjust(both) if adjust else both
    if None in model.classes:
        both *= model.bias[0] > MERGED
    served["label"], served["twin"] = _decisions(model, both).T
    probabilities = both[:, 0].copy()
    served["confidence"] = probabilities[np.arange(n), served["label"]]
    return ScoredBatch(records, served, probabilities, view_labels)


def ensemble_probabilities(model: Model, records: Records, position: int | None = None) -> Array:
    """(n, classes), without incremental co-training."""
    return score(structs.replace(model, discriminant=None), records, position).probabilities


def text_votes(model: Model, records: Records, position: int | None = None) -> Array:
    """The (n, classes) log likelihoods from text alone. Text has no columns that could drift, so it stays as it is."""
    texts = {view: rows for view, rows in records.views.items() if view.startswith("text:")}
    if not texts:
        return np.zeros((len(records), len(model.classes)), np.float32)
    probabilities = ensemble_probabilities(model, structs.replace(records, views=texts), position)
    return np.log(probabilities + np.float32(1e-3)) - model.log_priors


def _probabilities(model: Model, logits: Array) -> Array:
    """(n, 2, classes), from as many logits."""
    probabilities = softmax(logits.reshape(-1, logits.shape[2])).reshape(logits.shape)
    classes = model.live_classes
    if classes == 1:
        probabilities *= ONLY_CLASS
    elif model.novelty:
        even = np.float32(1 / classes)
        probabilities += np.float32(model.novelty) * (even - probabilities) * (model.bias[0] > MERGED)
    return probabilities


def _decisions(model: Model, probabilities: Array) -> Array:
    """The likeliest class, but for the positive one, which is served from its threshold."""
    if model.decision and model.live_classes > 1:
        (positive, threshold), probabilities = model.decision, probabilities.copy()
        probabilities[..., positive] = np.where(probabilities[..., positive] >= threshold, np.inf, -np.inf)
    return probabilities.argmax(-1)


def _logits(model: Model, records: Records, product: Product) -> tuple[Array, dict[str, Array]]:
    """The (n, 2, classes) logits, the served and the twin's, and each view's own label.

    The ensemble decides as far as all of its core views have their weight. For the rest, the single views vote.
    """
    n, k = len(records), len(model.classes)
    features, weights = featurise(model.maps, records, product), _view_weights(model, records, product)
    none = np.zeros(n, np.float32)
    complete = reduce(np.minimum, [weights.get(view, none) for view in model.core] or [none])
    sums, voters, view_labels = np.zeros((n, 2 * k), np.float32), [], {}
    for block in model.blocks:
        if not features.keys() >= {*(views := block.space.views)}:
            continue
        outputs = block(features, product)
        if block.single:
            view_labels[views[0]] = np.where(features[views[0]].present, outputs[:, 2 * k :].argmax(1), -1)
            voters.append((weights[views[0]], outputs[:, 2 * k :]))
        weight = reduce(np.minimum, [weights[view] for view in views if view not in model.core], complete)
        sums += outputs[:, : 2 * k] * weight[:, None]

    logits = sums.reshape(n, 2, k)
    if len(rest := (complete < 1).nonzero()[0]):
        votes = sum((own[rest] * weight[rest, None] for weight, own in voters), np.zeros((len(rest), k), np.float32))
        count = sum((weight[rest] for weight, _ in voters), none[rest])[:, None]
        votes = votes / np.maximum(count, 1) ** np.float32(model.overlap) + np.maximum(1 - count, 0) * model.log_priors
        logits[rest] += (votes * (1 - complete[rest, None]))[:, None]
    logits += model.bias
    logits[:, 0] += model.shift
    if model.trees and len(rest) < n:
        rows = (complete == 1).nonzero()[0] if len(rest) else slice(None)
        trees = {method: own(records.take(rows) if len(rest) else records) for method, own in model.trees.items()}
        for whose, blend in enumerate(model.blends):
            logits[rows, whose] = blend(logits[rows, whose], trees)
    return logits, view_labels


def _view_weights(model: Model, records: Records, product: Product) -> dict[str, Array]:
    """(n,) each view's weight in each record, from 0 where it is absent, benched or plainly broken, to 1."""
    weights = {}
    for view, rows in records.views.items():
        gate = model.gates.get(view)
        weights[view] = rows.present * (gate.weight(rows, product) if gate else np.float32(view not in model.benched))
    return weights


def merge(batches: Sequence[ScoredBatch]) -> ScoredBatch:
    """One batch of consecutive ones, which later models with more classes or views may have made."""
    if len(batches) == 1:
        return batches[0]
    served = np.concatenate([batch.served for batch in batches])
    probabilities = np.zeros((len(served), batches[-1].probabilities.shape[1]), np.float32, order="F")
    view_labels = {key: np.full(len(served), -1) for key in sorted({key for d in batches for key in d.view_labels})}
    start = 0
    for batch in batches:
        rows = slice(start, start := start + len(batch.served))
        probabilities[rows, : batch.probabilities.shape[1]] = batch.probabilities
        for key, labels in batch.view_labels.items():
            view_labels[key][rows] = labels
    return ScoredBatch(concatenate([batch.records for batch in batches]), served, probabilities, view_labels)
