"""The demo's source and sink. They know every record's true class, which the daemon never sees."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from streamcot.demo.stream import Message
from streamcot.events.batch import PLACE, Array, Batch
from streamcot.events.decoder import Decoder
from streamcot.monitoring.alarms import Alarm
from streamcot.runtime.connector import Mark, Source, Start
from streamcot.scoring.predictions import Predictions
from streamcot.settings.fields import Fields


class DemoSource(Source):
    """A source of one lane, held in memory."""

    def __init__(self, batches: Iterator[tuple[list[Message], list[str]]], before_poll: Callable[[], None]) -> None:
        self.truth: list[str] = []
        self._batches, self._before_poll = batches, before_poll
        self._messages: list[bytes] = []
        self._decoder = Decoder(Fields())

    def start(self, marks: Sequence[Mark]) -> Start:
        return Start()

    def poll(self, timeout: float, labels_wanted: bool = True) -> Batch | None:
        self._before_poll()
        messages, truth = next(self._batches, ([], []))
        offsets = range(len(self._messages), len(self._messages) + len(messages))
        self._messages += [value for _, value in messages]
        self.truth += truth
        return self.reread(np.array([(0, offset) for offset in offsets], PLACE)) if messages else None

    def marks(self) -> list[Mark]:
        return [Mark("demo", len(self._messages))]

    def reread(self, places: Array) -> Batch:
        return self._decoder.decode([self._messages[offset] for offset in places["offset"]], places)

    def describe(self, place: tuple[int, int]) -> str:
        return f"message {place[1]}"

    def lag(self) -> dict[str, int]:
        return {}

    def close(self) -> None: ...


class DemoSink:
    """A sink that keeps what the served model and its twin said, and the alarms."""

    commit_interval = 1.0

    def __init__(self) -> None:
        self.said: dict[str, list[Any]] = {"label": [], "twin": []}
        self.changes: list[Alarm] = []

    def predictions(self, ids: Sequence[Any], places: Array, predicted: Predictions) -> None:
        classes = [*predicted.classes, None]  # -1 is no label
        for model, labels in self.said.items():
            labels += [classes[number] for number in predicted.served[model]]

    def alarms(self, alarms: Sequence[Alarm]) -> None:
        self.changes += alarms

    def start(self, written: object) -> None: ...
    def queries(self, queries: object) -> None: ...
    def rejects(self, rejects: object) -> None: ...
    def close(self) -> None: ...

    def commit(self, marks: Sequence[Mark]) -> dict[str, int]:
        return {}

    def accuracy(self, truth: list[str], start: int, stop: int) -> tuple[float, float]:
        """Of the served model and of its twin, over a run of records."""
        served, twin = (np.array(labels[start:stop], object) == truth[start:stop] for labels in self.said.values())
        return float(served.mean()), float(twin.mean())
