"""The scorer: a pure function from a model and records to predictions."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, structs

from streamcot.events.batch import SERVED, Array, Records, concatenate
from streamcot.features.maps import Features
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


def score(model: Model, records: Records, position: int | None = None) -> ScoredBatch:
    """Answer records. Given the first one's position in its stream, results do not depend on how that was cut."""
    n, k = len(records), len(model.classes)
    served = np.zeros(n, SERVED)
    if not k or not n:
        served["label"] = served["twin"] = -1
        return ScoredBatch(records, served, np.zeros((n, k), np.float32), {})
    tile, before, after = (None, 0, 0) if position is None else (TILE, position % TILE, -(position + n) % TILE)
    features = featurise(model.maps, _padded(records, before, after), tile)
    logits, twin, view_labels = _logits(model, features, before + n + after, tile)
    rows = slice(before, before + n)
    if model.trees:
        _add_trees(model, records, _complete(model, features, len(logits))[rows], logits[rows], twin[rows])
    labels, probabilities = (part[rows] for part in conclude(model, logits))
    served["label"], served["confidence"] = labels, probabilities[np.arange(n), labels]
    served["twin"] = (conclude(model, twin, TWIN)[0] if model.decision else (twin + model.bias[TWIN]).argmax(1))[rows]
    return ScoredBatch(records, served, probabilities, {view: labels[rows] for view, labels in view_labels.items()})


def conclude(model: Model, logits: Array, whose: int = 0) -> tuple[Array, Array]:
    """The labels to serve, and the probabilities, from the sum of the blocks' logits."""
    logits = logits + (model.bias[whose] if whose == TWIN else model.bias[whose] + model.shift)
    probabilities = softmax(logits)
    classes = len(model.classes) - model.classes.count(None)
    if classes == 1:
        probabilities *= ONLY_CLASS
    elif model.novelty:
        probabilities += (
            np.float32(model.novelty) * (np.float32(1 / classes) - probabilities) * (model.bias[0] > MERGED)
        )
    if model.decision and classes > 1:
        positive, threshold = model.decision
        logits[:, positive] = np.where(probabilities[:, positive] >= threshold, np.inf, -np.inf)
    return logits.argmax(1), probabilities


def _logits(
    model: Model, features: dict[str, Features], n: int, tile: int | None
) -> tuple[Array, Array, dict[str, Array]]:
    """The served logits, the twin's, and each view's own label."""
    k = len(model.classes)
    panel, voters, view_labels = np.zeros((n, 2 * k), np.float32), [], {}
    for block in model.blocks:
        views = block.space.views
        if any(view not in features for view in views):
            continue
        present, outputs = block(features, tile)
        if not present.all():
            outputs[~present] = 0
        if block.single:
            view_labels[views[0]] = np.where(present, outputs[:, 2 * k :].argmax(1), -1)
        if not any(view in model.benched for view in views):
            panel += outputs[:, : 2 * k]
            if block.single:
                voters.append((present, outputs[:, 2 * k :]))

    complete = _complete(model, features, n)
    logits, twin = panel[:, :k], panel[:, k:]
    if not complete.all():
        votes = sum((own[~complete] for _, own in voters), np.zeros_like(logits[~complete]))
        count = sum((present[~complete] for present, _ in voters), np.zeros(len(votes), np.float32))[:, None]
        logits[~complete] = np.where(count, votes / np.maximum(count, 1) ** np.float32(model.overlap), model.log_priors)
        twin[~complete] = np.where(count, twin[~complete], model.log_priors)
    return logits, twin, view_labels


def _complete(model: Model, features: dict[str, Features], n: int) -> Array:
    """Which records have every view that the whole ensemble needs."""
    complete = np.full(n, bool(model.core))
    for view in model.core:
        complete &= features[view].present if view in features and view not in model.benched else False
    return complete


def _add_trees(model: Model, records: Records, complete: Array, served: Array, twin: Array) -> None:
    """Blend the trees into the logits of the complete records, in place."""
    records = records if complete.all() else records.take(np.flatnonzero(complete))
    trees = {method: own(records) for method, own in model.trees.items()}
    biases = model.bias[0] + model.shift, model.bias[TWIN]  # `conclude` adds them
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


def merge(digests: Sequence[ScoredBatch]) -> ScoredBatch:
    """One digest of consecutive ones, which later models with more classes or views may have made."""
    if len(digests) == 1:
        return digests[0]
    served = np.concatenate([digest.served for digest in digests])
    probabilities = np.zeros((len(served), digests[-1].probabilities.shape[1]), np.float32, order="F")
    view_labels = {key: np.full(len(served), -1) for key in sorted({key for d in digests for key in d.view_labels})}
    start = 0
    for digest in digests:
        rows = slice(start, start := start + len(digest.served))
        probabilities[rows, : digest.probabilities.shape[1]] = digest.probabilities
        for key, labels in digest.view_labels.items():
            view_labels[key][rows] = labels
    return ScoredBatch(concatenate([digest.records for digest in digests]), served, probabilities, view_labels)
