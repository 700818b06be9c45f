"""Partitions as lanes, and their messages in the order of time.

On a backlog, a small labels topic would race ahead of the records, and a busy partition would pass labels that are
due. So where there is a labels topic, messages are held until every lane that has more to read has reached their time.
"""

import math
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, takewhile

import numpy as np

from streamcot.events.batch import PLACE, Array
from streamcot_connectors.kafka.client import Message


@dataclass
class Lane:
    number: int
    is_labels: bool
    position: int  # the next offset to fetch
    end: int = 0  # as last surveyed
    time: float = -math.inf  # the latest of any message fetched
    held: list[Message] = field(default_factory=list)
    held_bytes: int = 0
    paused: bool = False

    @property
    def mark(self) -> int:
        return self.held[0].offset if self.held else self.position

    @property
    def behind(self) -> bool:
        return self.position < self.end

    def add(self, messages: list[Message]) -> None:
        self.held += messages
        self.position = messages[-1].offset + 1
        self.time = max(self.time, max([message.time for message in messages]))
        self.held_bytes += _size(messages)

    def take(self, until: float, limit: int = sys.maxsize) -> list[Message]:
        due = self.held[:limit]
        if self.time > until:
            due = list(takewhile(lambda message: message.time <= until, due))
        self.held = self.held[len(due) :]
        self.held_bytes = self.held_bytes - _size(due) if self.held else 0
        return due


def release(lanes: Collection[Lane], labels_wanted: bool, limit: int = sys.maxsize) -> tuple[list[Message], Array]:
    """Take the messages that are due, up to `limit` from each lane, and give their places too."""
    if not labels_wanted and any(lane.behind or lane.held for lane in lanes if not lane.is_labels):
        lanes = [lane for lane in lanes if not lane.is_labels]
    long = [lane.held[:limit] for lane in lanes if len(lane.held) > limit]
    until = min((max([message.time for message in held]) for held in long), default=math.inf)
    if any(lane.is_labels for lane in lanes):
        until = min([until, *(lane.time for lane in lanes if lane.behind)])
    runs = [(lane, lane.take(until, limit)) for lane in sorted(lanes, key=lambda lane: lane.is_labels) if lane.held]
    messages = [message for _, run in runs for message in run]
    places = places_of(messages, np.repeat([lane.number for lane, _ in runs], [len(run) for _, run in runs]))
    if any(lane.is_labels and run for lane, run in runs):
        # The running maximum keeps a lane in order even where its times go back.
        times = [time for _, run in runs for time in accumulate((message.time for message in run), max)]
        order = np.argsort(times, kind="stable")
        return [messages[row] for row in order.tolist()], places[order]
    return messages, places


def places_of(messages: Sequence[Message], lanes: Array | Sequence[int]) -> Array:
    places = np.empty(len(messages), PLACE)
    places["lane"], places["offset"] = lanes, [message.offset for message in messages]
    return places


def _size(messages: list[Message]) -> int:
    return sum([len(message.value or b"") for message in messages]) + 200 * len(messages)  # with Python's overhead
