"""Hiding and delaying a labelled file's labels, to see what a smaller budget of labels would have bought."""

from collections import deque
from collections.abc import Collection, Sequence

import numpy as np
import xxhash
from msgspec.structs import replace

from streamcot.engine import with_prediction
from streamcot.events.batch import JoinedLabel
from streamcot.events.identity import canonical
from streamcot.learning.classes import Classes
from streamcot.scoring.predictions import Predictions


class Trial:
    """Stands between the join and the engine: call `reveal` before each batch is answered and `judge` after.

    It shows a random `share` of the labels, and as a `labeller` those of the records that are `asked` for.
    """

    def __init__(self, share: float, delay: int, seed: int, labeller: bool = False) -> None:
        self.share, self.delay, self.seed, self.labeller = share, delay, seed, labeller
        self.hidden = self.errors = self.twin_errors = 0
        self._kept: list[JoinedLabel] = []  # this batch's hidden labels
        self._delayed: deque[tuple[int, JoinedLabel]] = deque()  # with the position at which each is due
        self._known: dict[int, JoinedLabel] = {}  # by position: hidden labels that may yet be asked for
        self._asked: set[int] = set()  # positions whose labels are further on in the file

    def reveal(self, labels: Sequence[JoinedLabel], first: int, count: int) -> list[JoinedLabel]:
        """The labels that are due among the `count` records from position `first`."""
        self._kept = []
        for label in labels:
            if label.position is None or self.shows(label.position):
                self._delayed.append((first + label.after + self.delay, label))
            elif not label.corrects:
                self._kept.append(label)
        due = []
        while self._delayed and self._delayed[0][0] <= first + count:
            position, label = self._delayed.popleft()
            due.append(replace(label, after=position - first))
        return due

    def judge(self, predictions: Predictions, first: int, classes: Classes, shortlist: Collection[int]) -> None:
        """Count the mistakes on hidden labels, and keep those of the shortlist. No answer is a mistake too."""
        self._known = {position: label for position, label in self._known.items() if position in shortlist}
        for label in self._kept:
            assert label.position is not None
            served, twin, _ = label.served or predictions.served[label.position - first].item()
            truth = classes.numbers.get(canonical(classes.renamed(label.label)))
            self.hidden += 1
            self.errors += served != truth
            self.twin_errors += twin != truth
            if label.position in shortlist:
                self._known[label.position] = with_prediction(label, predictions.served, first)
        for index in range(len(self._delayed) - 1, -1, -1):
            due, label = self._delayed[index]
            if due - self.delay < first:
                break
            self._delayed[index] = due, _alone(with_prediction(label, predictions.served, first))

    def asked(self, positions: Sequence[int], now: int) -> None:
        for position in positions if self.labeller else ():
            if label := self._known.pop(position, None):
                self._delayed.append((now + self.delay, _alone(label)))
            else:
                self._asked.add(position)

    def shows(self, position: int) -> bool:
        drawn = xxhash.xxh3_64_intdigest(position.to_bytes(8), self.seed) < self.share * 2**64
        return drawn or position in self._asked


def _alone(label: JoinedLabel) -> JoinedLabel:
    """Cut loose from its batch, which would otherwise stay in memory with it."""
    return replace(label, records=label.records.take(np.array([label.row])), row=0)
