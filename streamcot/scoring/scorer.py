"""The scorer: a pure function from a model and records to predictions."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
from msgspec import Struct, structs

from streamcot.events.batch import SERVED, Array, Records, concatenate
from streamcot.features.maps import Features
from streamcot.scoring.discriminant import complete_rows
from streamcot.scoring.model import Model, featurise, softmax

TILE = 64
TWIN = 1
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
    tile, before, after = (None, 0, 0) if position is None else (TILE, position % TILE, -(position + n) % TILE)
    padded = _padded(records, before, after)
    features, weights = featurise(model.maps, padded, tile), view_weights(model, padded, tile)
    logits, twin, view_labels = _logits(model, features, weights, before + n + after, tile)
    rows = slice(before, before + n)
    if model.trees:
        _add_trees(model, records, _complete(model, weights, len(logits))[rows] == 1, logits[rows], twin[rows])
    both = np.stack([_probabilities(model, own, whose)[rows] for whose, own in enumerate((logits, twin))], 1)
    if (head := model.discriminant) and len(some := complete_rows(head.maps, records)):
        followed = softmax(head.logits(records.take(some)) + text_votes(model, records, position)[some])
        both[some, 0] += np.float32(head.share) * (followed - both[some, 0])
    both = adjust(both) if adjust else both
    if None in model.classes:
        both *= model.bias[0] > MERGED
    served["label"], served["twin"] = _decisions(model, both).T
    probabilities = both[:, 0].copy()
    served["confidence"] = probabilities[np.arange(n), served["label"]]
    return ScoredBatch(records, served, probabilities, {view: labels[rows] for view, labels in view_labels.items()})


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


def _probabilities(model: Model, logits: Array, whose: int) -> Array:
    """From the sum of the blocks' logits."""
    probabilities = softmax(logits + (model.bias[whose] if whose == TWIN else model.bias[whose] + model.shift))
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


def view_weights(model: Model, records: Records, tile: int | None = None) -> dict[str, Array]:
    """(n,) each view's weight in each record, from 0 where it is absent, benched or plainly broken, to 1."""
    weights = {}
    for view, rows in records.views.items():
        gate = model.gates.get(view)
        weights[view] = rows.present * (gate.weight(rows, tile) if gate else np.float32(view not in model.benched))
    return weights


def _logits(
    model: Model, features: dict[str, Features], weights: dict[str, Array], n: int, tile: int | None
) -> tuple[Array, Array, dict[str, Array]]:
    """The served logits, the twin's, and each view's own label.

    The ensemble decides as far as all of its core views have their weight. For the rest, the single views vote.
    """
    k, complete = len(model.classes), _complete(model, weights, n)
    ensemble, voters, view_labels = np.zeros((n, 2 * k), np.float32), [], {}
    for block in model.blocks:
        views = block.space.views
        if any(view not in features for view in views):
            continue
        (present, outputs), weight = block(features, tile), reduce(np.minimum, [weights[view] for view in views])
        if block.single:
            view_labels[views[0]] = np.where(present, outputs[:, 2 * k :].argmax(1), -1)
            voters.append((weight, outputs[:, 2 * k :]))
        weight = np.minimum(weight, complete)
        ensemble += outputs[:, : 2 * k] if weight.min() == 1 else outputs[:, : 2 * k] * weight[:, None]

    if len(rest := np.flatnonzero(complete < 1)):
        votes = sum((own[rest] * weight[rest, None] for weight, own in voters), np.zeros((len(rest), k), np.float32))
        count = sum((weight[rest] for weight, _ in voters), np.zeros(len(rest), np.float32))[:, None]
        votes = votes / np.maximum(count, 1) ** np.float32(model.overlap) + np.maximum(1 - count, 0) * model.log_priors
        ensemble[rest] += np.tile(votes * (1 - complete[rest, None]), 2)
    return ensemble[:, :k], ensemble[:, k:], view_labels


def _complete(model: Model, weights: dict[str, Array], n: int) -> Array:
    """(n,) the least weight among the views that the whole ensemble needs."""
    none = np.zeros(n, np.float32)
    return reduce(np.minimum, [weights.get(view, none) for view in model.core] or [none])


def _add_trees(model: Model, records: Records, complete: Array, served: Array, twin: Array) -> None:
    """Blend the trees into the logits of the complete records, in place."""
    records = records if complete.all() else records.take(np.flatnonzero(complete))
    trees = {method: own(records) for method, own in model.trees.items()}
    biases = model.bias[0] + model.shift, model.bias[TWIN]  # `_probabilities` adds them
    for logits, blend, bias in zip((served, twin), model.blends, biases, strict=True):
        logits[complete] = blend(logits[complete] + bias, trees) - bias


def _padded(records: Records, before: int, after: int) -> Records:
    """With records that have no view at either end."""
    if not before and not after:
        return records
    views = {}
    for key, rows in records.views.items():
        present = np.zeros(before + len(records) + after, bool)
        present[before : before + len(records)] = rows.present
        views[key] = structs.replace(rows, present=present)
    return Records(views=views)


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
