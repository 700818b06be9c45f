"""Which records are most worth a label."""

import numpy as np

from streamcot.events.batch import Array, Records, concatenate
from streamcot.labelling.queries import Reason
from streamcot.learning.learner import Learner
from streamcot.scoring.model import featurise
from streamcot.scoring.scorer import Digest

P = dict(life=8, width=1.0, floor=0.05, dis=0.0, herd=1.0, power=1.0, nov=1.0)  # noqa: C408


def choose(
    learner: Learner, digest: Digest, ages: Array, anchors: Records, taken: Array, count: int
) -> tuple[list[int], list[Reason], Array]:
    n, model = len(digest.records), learner.model
    free = np.ones(n, bool)
    free[taken] = False
    features = featurise(model.maps, concatenate([digest.records, anchors]))
    if not n or not features or len(model.classes) < 2:
        rows = np.flatnonzero(free)[::-1][:count].tolist()
        return rows, ["novelty"] * len(rows), np.empty(0, int)
    vectors = np.hstack([f.vectors for f in features.values()])
    top = np.sort(digest.probabilities, axis=1)
    doubt = (1 - top[:, -1] + top[:, -2]) ** P["power"]
    votes = np.array(list(digest.view_labels.values()))
    discord = ((votes != digest.served["label"]) & (votes >= 0)).sum(0) / np.maximum((votes >= 0).sum(0), 1)
    need = (P["floor"] + doubt + P["dis"] * discord) * np.exp(-ages / P["life"])
    squares = (vectors * vectors).sum(1)
    distances = np.maximum(squares[:n, None] + squares - 2 * vectors[:n] @ vectors.T, 0)
    nearest = distances[:, n:].min(1) if len(anchors) else distances.mean(1)
    kernel = np.exp(-np.minimum(distances / (P["width"] * np.median(nearest) + 1e-9), 30))
    covered = kernel[:, np.r_[taken, n : len(vectors)].astype(int)].max(1, initial=0) * P["nov"]
    rows, reasons = [], []
    while True:
        own = need * (1 - covered)
        gains = own ** (1 - P["herd"]) * (need @ np.maximum(kernel[:, :n] - covered[:, None], 0)) ** P["herd"]
        gains = np.where(free, gains, -1)
        if len(rows) == count:
            return rows, reasons, np.argsort(-own * free, kind="stable")[: free.sum()]
        rows.append(row := int(gains.argmax()))
        reasons.append("disagreement" if discord[row] else "doubt" if doubt[row] > 0.3 else "novelty")
        free[row], covered = False, np.maximum(covered, kernel[:, row] * P["nov"])
