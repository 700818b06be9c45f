"""When a round is worth its cost: often while labels are few or surprising, and ever more seldom while they are not."""

from math import sqrt

from msgspec import Struct

from streamcot.events.batch import Array

GROWTH = 0.09, 1.0  # the least and the most by which the labels grow between two rounds
PLENTY = 100  # labels for each class, at which it reaches the most
MANY = 600  # classes, at which a round costs so much that it is always the most
IDLE_GROWTH = 0.01  # the same, where the stream leaves time to spare
RECORDS = 1500, 1_000_000  # the least and the most between two rounds, if no labels come
BACK = 4
SURPRISE = 2.5


class Schedule(Struct):
    at: int = 0  # records read when the last round began
    calm_since: int = 0  # and when the last one began that could not wait
    held: int = 0  # labels that the last round had
    labels: int = 0  # that have come since
    mistakes: float = 0.0  # among those
    foreseen: float = 0.0  # as many as the served confidence led one to expect
    idle: bool = False

    def count(self, notes: Array) -> None:
        answered = notes[notes["served"] >= 0]
        self.labels += len(notes)
        self.mistakes += int((answered["served"] != answered["label"]).sum())
        self.foreseen += len(answered) - float(answered["confidence"].sum())

    def due(self, at: int, classes: int) -> bool:
        least = max(GROWTH[0], classes / MANY)
        growth = min(max(self.held / max(classes, 7) / PLENTY, least), GROWTH[1])
        if self.mistakes - self.foreseen >= 1 + SURPRISE * sqrt(self.foreseen) + 0.1 * self.foreseen:
            growth = min(max(0.02, self.held / 20_000, classes / MANY), growth)
        grown = self.labels > (IDLE_GROWTH if self.idle else growth) * self.held
        return grown or at - self.at >= min(max((at - self.calm_since) // BACK, RECORDS[0]), RECORDS[1])

    def after_round(self, at: int, held: int, shaken: bool) -> "Schedule":
        return Schedule(at, at if shaken else self.calm_since, held)
