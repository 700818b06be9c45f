"""One batch's way from the source to the sink: the gate on shapes, the label join, and the engine."""

import logging
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

from msgspec import Struct, field

from streamcot.connector import Mark
from streamcot.engine import Engine, EngineState
from streamcot.events.batch import Array, Batch, Example, Reject
from streamcot.events.shapes import Shapes
from streamcot.joins.labels import Counts, JoinState, LabelJoin
from streamcot.joins.reread import Rereader
from streamcot.joins.trial import Trial
from streamcot.labelling.queries import Query
from streamcot.monitoring.alarms import Alarm
from streamcot.scoring.answers import Answers
from streamcot.settings.root import Settings
from streamcot.state.index import Index, IndexState

log = logging.getLogger(__name__)


class State(Struct):
    """All that a snapshot holds."""

    engine: EngineState = field(default_factory=EngineState)
    shapes: Shapes = field(default_factory=Shapes)
    join: JoinState = field(default_factory=JoinState)
    index: IndexState = field(default_factory=IndexState)
    marks: list[Mark] = []  # how far each lane has been learned from
    written: dict[str, int] = {}  # how long each output file was by then
    settings: dict[str, Any] = {}  # those that shaped the model


class Result(Struct, frozen=True):
    """What is to be sent for a batch."""

    ids: list[Any]
    places: Array  # (n,) PLACE
    answers: Answers
    alarms: list[Alarm] = []
    rejects: list[Reject] = []
    queries: list[Query] = []


class Pipeline:
    """With a `worker` and a `reader`, slow work goes to them. Without, the same events always give the same results."""

    def __init__(
        self,
        settings: Settings,
        state: State,
        index: Index,
        counts: Counts,
        reread: Callable[[Array], Batch],
        worker: Executor | None = None,
        reader: Executor | None = None,
        trial: Trial | None = None,
    ) -> None:
        self.engine = Engine(settings.learning, settings.monitoring, settings.output, state.engine, worker)
        self.join = LabelJoin(settings.labels, state.join, index, counts)
        self.rereader = Rereader(self.join, reread, reader)
        self._shapes, self._trial = state.shapes, trial

    def state(self) -> State:
        return State(self.engine.state, self._shapes, self.join.frozen(), self.join.index.state)

    def step(self, decoded: Batch) -> Result:
        """Answer a batch and learn from it."""
        batch, first = self._shapes.admit(decoded), self.engine.state.records
        examples = self.rereader.complete(self.join.match(batch.records, batch.labels))
        if self._trial:
            examples = self._trial.reveal(examples, first, len(batch.records))
        outcome = self.engine.process(batch.records, examples, self._shapes.names)
        self.join.remember(decoded.records, batch.records, batch.places, outcome.answers.served)
        if self._trial:
            self._trial.judge(outcome.answers, first)
        self._count_refused(outcome.refused)
        return Result(batch.ids, batch.places, outcome.answers, outcome.alarms, batch.rejects)

    def answer(self, batch: Batch) -> Result:
        """Answer a batch that has been learned from before."""
        return Result(batch.ids, batch.places, self.engine.answer(batch.records), [], batch.rejects)

    def _count_refused(self, refused: list[tuple[Example, str]]) -> None:
        unjoined = self.join.counts.unjoined
        for _, reason in refused:
            unjoined["class_limit"] += 1
            if unjoined["class_limit"].bit_count() == 1:  # ever more seldom, since ids sent as labels never end
                log.warning("%s (%d labels refused so far)", reason, unjoined["class_limit"])
