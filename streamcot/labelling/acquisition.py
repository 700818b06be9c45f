"""Which records are most worth a label: greedy coverage of the candidates, weighted by their need of one.

    gain(c) = Σ_j need_j · max(0, K(c, j) − max_l K(l, j))        over candidates j and labelled records l

A record gains by being like others that the model doubts and that no labelled record is like, so a lone outlier does
not. The kernel's width is the usual distance to the nearest labelled record: it narrows as labels come, and the choice
moves from covering the stream to the borders between classes.
"""

import numpy as np

from streamcot.events.batch import Array, Records, concatenate
from streamcot.labelling.queries import Reason
from streamcot.scoring.model import Model, featurise
from streamcot.scoring.scorer import ScoredBatch

SURE = 0.02  # the need of a record that leaves no doubt, beside 1 for a tie between two classes
DISAGREEMENT = 0.25  # and of one on which every view dissents
LIFE = 32  # in choices: how long a candidate takes to lose most of its need
DOUBTFUL = 0.5  # one less the margin between the two likeliest classes, from which a query's reason is doubt


def choose(
    model: Model, candidates: ScoredBatch, ages: Array, labelled: Records, taken: Array, count: int
) -> tuple[list[tuple[int, Reason]], Array]:
    """The best `count` candidates beside those `taken`, each with its reason; and the others, neediest first."""
    n = len(candidates.records)
    free = ~np.isin(np.arange(n), taken)
    features = featurise(model.maps, concatenate([candidates.records, labelled])) if n else {}
    if not features or len(model.classes) < 2:
        return [(row, "novelty") for row in np.flatnonzero(free)[::-1][:count].tolist()], np.empty(0, int)

    second, first = np.partition(candidates.probabilities, -2, axis=1)[:, -2:].T
    doubt = 1 - first + second
    votes = np.array([np.full(n, -1), *candidates.view_labels.values()])
    disagreement = ((votes >= 0) & (votes != candidates.served["label"])).sum(0) / np.maximum((votes >= 0).sum(0), 1)
    disagreement *= (votes >= 0).sum(0) > 1  # A view on its own has no other to disagree with.
    need = ((SURE + doubt**2 + DISAGREEMENT * disagreement) * np.exp(-ages / LIFE)).astype(np.float32)

    vectors = np.hstack([view.vectors for view in features.values()])
    squares = (vectors * vectors).sum(1)
    distances = np.maximum(squares[:n, None] + squares - 2 * vectors[:n] @ vectors.T, 0)  # (n, n + labelled)
    nearest = distances[:, n:].min(1) if len(labelled) else distances.mean(1)
    width = np.median(nearest) + np.float32(1e-6)
    kernel = np.exp(-np.minimum(distances[:, :n] / width, 30))
    covered = np.maximum(np.exp(-np.minimum(nearest / width, 30)), kernel[:, taken].max(1, initial=0))

    chosen: list[tuple[int, Reason]] = []
    for _ in range(count):
        row = int(np.where(free, need @ np.maximum(kernel - covered[:, None], 0), -1).argmax())
        chosen.append((row, "disagreement" if disagreement[row] else "doubt" if doubt[row] > DOUBTFUL else "novelty"))
        free[row], covered = False, np.maximum(covered, kernel[:, row])
    others = np.flatnonzero(free)
    return chosen, others[np.argsort(-(need * (1 - covered))[others], kind="stable")]
