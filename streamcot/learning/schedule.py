"""When a refit is worth its cost: often while labels are few or surprising, and ever more seldom while they are not."""

from math import sqrt

import numpy as np
from msgspec import Struct

from streamcot.events.batch import Array

GROWTH = 0.25, 1.0  # the least and the most by which the labels grow between two refits
PLENTY = 700, 100  # it reaches the most at so many labels: in all, or if that is more, for each class
MANY = 600  # classes, at which a refit costs so much that it is the most, unless the stream is idle
TREES_GROWTH = 0.1  # the least while trees are served, since no update reaches them
URGENT_GROWTH = 0.02  # where labels surprise or pause, or the stream leaves time to spare
PAUSE = 16  # usual gaps between labels
SURPRISE = 2.5  # standard deviations of the mistakes
TURNS = 4  # With a default label, refits are at least this many cohorts apart; a wait has 64.
CHEAP = 150_000  # They then need the labels to have grown by their number over this, unless the newest surprise.
CALM = 100_000  # records, after which refits are as far apart as the calm so far; at first, a third of it
RECORDS = 1500, 1_000_000  # the least and the most between two refits


class Schedule(Struct):
    at: int = 0  # records read when the last refit began
    calm_since: int = 0  # and when the last one began that could not wait
    held: int = 0  # labels that the last refit had
    labels: int = 0  # that have come since
    mistakes: float = 0.0  # among those
    foreseen: float = 0.0  # as many as the served confidence led one to expect
    idle: bool = False
    last_label_at: int = 0  # records read when the last label came
    turns: int = 0  # with a default label: cohorts begun since, of which a wait has 64
    early: float = 0.0  # real labels that came before half of their period's were due
    early_foreseen: float = 0.0  # as many as the served probabilities led one to expect

    def count(self, notes: Array, at: int) -> None:
        answered = notes[notes["served"] >= 0]
        self.labels, self.last_label_at = self.labels + len(notes), at
        self.mistakes += int((answered["served"] != answered["label"]).sum())
        self.foreseen += len(answered) - float(answered["confidence"].sum())

    def count_early(self, notes: Array, default: int) -> None:
        """Take labels of the newest records. A new kind of rare positive shows here, long before it does among all."""
        weights = notes["weight"] * (notes["served"] >= 0)
        self.early += float(weights @ (notes["label"] != default))
        self.early_foreseen += float(weights @ np.abs((notes["served"] == default) - notes["confidence"]))

    def paused(self, at: int) -> bool:
        """Whether labels have stopped coming, at least for now."""
        return at - self.last_label_at > PAUSE * (1 + self.last_label_at / max(self.held + self.labels, 1))

    def due(self, at: int, classes: int, trees: bool = False) -> bool:
        growth = max(self.held / max(PLENTY[0], PLENTY[1] * classes), TREES_GROWTH if trees else GROWTH[0])
        if not self.turns and (_surprising(self.mistakes, self.foreseen) or self.paused(at)):
            growth = max(self.held / (30 * PLENTY[0]), URGENT_GROWTH)
        if self.turns >= TURNS:
            surprising = _surprising(self.early, self.early_foreseen)
            growth = URGENT_GROWTH if surprising else max(self.held / CHEAP, URGENT_GROWTH)
        growth = URGENT_GROWTH if self.idle else min(max(growth, classes / MANY), GROWTH[1])
        calm = self.at - self.calm_since
        records = min(max(calm / 3, calm * min(calm / CALM, 1), RECORDS[0]), RECORDS[1])
        return self.labels > growth * self.held or at - self.at >= records

    def after_refit(self, at: int, held: int, urgent: bool) -> "Schedule":
        return Schedule(at, at if urgent else self.calm_since, held, last_label_at=self.last_label_at)


def _surprising(count: float, foreseen: float) -> bool:
    return count >= 1.1 * foreseen + SURPRISE * sqrt(foreseen) + 1
