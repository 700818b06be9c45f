"""How well a replay's probabilities ranked the positive class, over every label of the file."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamcot.events.batch import Array, JoinedLabel, Label
from streamcot.events.identity import canonical
from streamcot.learning.classes import Classes
from streamcot.scoring.predictions import Predictions

MOST = 1 << 24  # The figures cover the latest so many records, at 3 bytes each.
SCORES, LOG_ODDS = 1 << 16, 16  # A probability is kept as one of so many steps, over this range of log odds either way.
UNLABELLED, NEGATIVE, POSITIVE = range(3)


class Ranked(NamedTuple):
    average_precision: float
    roc_auc: float
    positives: int
    records: int


class Ranking:
    """With a `default`, a record with no label has that one once its wait is over, and none counts before."""

    def __init__(self, positive: Label, default: Label | None, first: int) -> None:
        self._positive, self._default, self._first, self._end = positive, default, first, first
        self._scores, self._truths = np.zeros(MOST, np.uint16), np.zeros(MOST, np.uint8)  # Unused pages cost nothing.

    def see(self, predictions: Predictions, labels: Sequence[JoinedLabel], classes: Classes) -> None:
        """Take the next records' predictions, and labels of those or earlier ones."""
        positive, chances = canonical(classes.renamed(self._positive)), predictions.probabilities
        rows, number = self._rows(self._end, self._end + len(predictions.served)), classes.numbers.get(positive)
        self._scores[rows], self._truths[rows], self._end = 0, UNLABELLED, self._end + len(rows)
        if chances is not None and number is not None and number < chances.shape[1]:
            chance = chances[:, number].astype(float).clip(1e-9, 1 - 1e-9)
            self._scores[rows] = np.interp(np.log(chance / (1 - chance)), (-LOG_ODDS, LOG_ODDS), (0, SCORES - 1))
        for label in labels:
            if label.position is not None and label.position >= max(self._first, self._end - MOST):
                truth = POSITIVE if canonical(classes.renamed(label.label)) == positive else NEGATIVE
                self._truths[(label.position - self._first) % MOST] = truth

    def figures(self, settled: int | None) -> Ranked | None:
        """`settled` is the position before which every wait is over. None without both kinds of record."""
        rows = self._rows(max(self._first, self._end - MOST), self._end if settled is None else settled)
        scores, truths = self._scores[rows], self._truths[rows]
        if self._default is not None:
            truths[truths == UNLABELLED] = (
                POSITIVE if canonical(self._default) == canonical(self._positive) else NEGATIVE
            )
        # (SCORES,) counts, from the highest score down
        positives, negatives = (
            np.bincount(scores[truths == kind], minlength=SCORES)[::-1] for kind in (POSITIVE, NEGATIVE)
        )
        found, wrong = np.cumsum(positives), np.cumsum(negatives)
        if not found[-1] or not wrong[-1]:
            return None
        precision = positives @ (found / np.maximum(found + wrong, 1)) / found[-1]
        area = negatives @ (found - positives / 2) / found[-1] / wrong[-1]
        return Ranked(float(precision), float(area), int(found[-1]), int(found[-1] + wrong[-1]))

    def _rows(self, start: int, stop: int) -> Array:
        return np.arange(start - self._first, stop - self._first, dtype=np.int64) % MOST
