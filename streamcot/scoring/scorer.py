"""The scorer: a pure function from a model and records to predictions."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from streamcot.events.batch import SERVED, Array, Records, concatenate
from streamcot.scoring.model import Model


class Digest(Struct, frozen=True):
    """n records, and what a model made of them."""

    records: Records
    served: Array  # (n,) SERVED
    probabilities: Array  # (n, classes) float32, calibrated
    view_labels: dict[str, Array]  # (n,) by view key, benched views too; -1 where the view is absent


def score(model: Model, records: Records) -> Digest:
    served = np.zeros(len(records), SERVED)
    logits = np.zeros((len(records), len(model.classes)))
    view_labels = {}
    if not model.classes:
        served["label"] = served["twin"] = -1
        return Digest(records, served, logits.astype(np.float32), {})
    for key, block in model.blocks.items():
        if rows := records.views.get(key):
            own = block.features(rows) @ block.weights + block.bias
            view_labels[key] = np.full(len(records), -1)
            view_labels[key][rows.present] = own.argmax(1)
            if key not in model.benched:
                logits[rows.present] += own
    odds = np.exp(logits - logits.max(1, keepdims=True))
    probabilities = (odds / odds.sum(1, keepdims=True)).astype(np.float32)
    served["label"] = served["twin"] = logits.argmax(1)
    served["confidence"] = probabilities.max(1)
    return Digest(records, served, probabilities, view_labels)


def merge(digests: Sequence[Digest]) -> Digest:
    """One digest of consecutive ones, which later models with more classes or views may have made."""
    if len(digests) == 1:
        return digests[0]
    served = np.concatenate([digest.served for digest in digests])
    probabilities = np.zeros((len(served), digests[-1].probabilities.shape[1]), np.float32)
    view_labels = {key: np.full(len(served), -1) for key in sorted({key for d in digests for key in d.view_labels})}
    start = 0
    for digest in digests:
        rows = slice(start, start := start + len(digest.served))
        probabilities[rows, : digest.probabilities.shape[1]] = digest.probabilities
        for key, labels in digest.view_labels.items():
            view_labels[key][rows] = labels
    return Digest(concatenate([digest.records for digest in digests]), served, probabilities, view_labels)
