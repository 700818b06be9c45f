"""Hiding and delaying a labelled file's labels, to see what a smaller budget of labels would have bought."""

from collections import deque
from collections.abc import Sequence

import numpy as np
import xxhash
from msgspec.structs import replace

from streamcot.events.batch import Example
from streamcot.events.identity import canonical
from streamcot.scoring.answers import Answers


class Trial:
    """Stands between the join and the engine: call `reveal` before each batch is answered and `judge` after."""

    def __init__(self, share: float, delay: int, seed: int) -> None:
        self.share, self.delay, self.seed = share, delay, seed
        self.hidden = self.errors = self.twin_errors = 0
        self._kept: list[Example] = []  # this batch's hidden labels
        self._delayed: deque[tuple[int, Example]] = deque()  # with the position at which each is due

    def reveal(self, examples: Sequence[Example], first: int, count: int) -> list[Example]:
        """The labels that are due among the `count` records from position `first`."""
        self._kept = []
        for example in examples:
            if example.position is None or self._is_shown(example.position):
                self._delayed.append((first + example.after + self.delay, example))
            elif not example.corrects:
                self._kept.append(example)
        due = []
        while self._delayed and self._delayed[0][0] <= first + count:
            position, example = self._delayed.popleft()
            due.append(replace(example, after=position - first))
        return due

    def judge(self, answers: Answers, first: int) -> None:
        """Count the mistakes on hidden labels. No answer is a mistake too."""
        numbers = {canonical(label): number for number, label in enumerate(answers.classes)}
        for example in self._kept:
            label, twin, _ = _served(example, answers, first)
            truth = numbers.get(canonical(example.label))
            self.hidden += 1
            self.errors += label != truth
            self.twin_errors += twin != truth
        # Those still to come are cut loose from their batch, which would otherwise stay in memory with them.
        for index in range(len(self._delayed) - 1, -1, -1):
            due, example = self._delayed[index]
            if due - self.delay < first:
                break
            record = example.records.take(np.array([example.row]))
            served = None if example.position is None else _served(example, answers, first)
            self._delayed[index] = due, replace(example, records=record, row=0, served=served)

    def _is_shown(self, position: int) -> bool:
        return xxhash.xxh3_64_intdigest(position.to_bytes(8), self.seed) < self.share * 2**64


def _served(example: Example, answers: Answers, first: int) -> tuple[int, int, float]:
    assert example.position is not None
    return example.served or answers.served[example.position - first].item()
