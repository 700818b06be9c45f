"""One batch's way from the source to the sink: the gate on shapes, the label join, and the engine."""

import logging
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct, field

from streamcot.engine import Engine, EngineState, Reported, with_prediction
from streamcot.errors import UserError
from streamcot.events.batch import Array, Batch, JoinedLabel, Reject, records_of
from streamcot.events.clock import Clock
from streamcot.events.shapes import Shapes
from streamcot.events.values import shown
from streamcot.joins.labels import Counts, JoinState, LabelJoin
from streamcot.joins.ranges import RangeLabels, listing
from streamcot.joins.ranking import Ranked, Ranking
from streamcot.joins.reread import Rereader
from streamcot.joins.trial import Trial
from streamcot.labelling.defaults import DefaultLabels
from streamcot.labelling.queries import Query
from streamcot.labelling.selection import QuerySelection
from streamcot.learning.classes import MAX_CLASSES
from streamcot.learning.young import Young
from streamcot.monitoring.alarms import Alarm
from streamcot.runtime.connector import Mark
from streamcot.runtime.parts import parts, piece, together
from streamcot.runtime.retire import retired
from streamcot.scoring.predictions import Predictions
from streamcot.settings.root import Settings
from streamcot.state.index import Index, IndexState

log = logging.getLogger(__name__)

RETIRE_EVERY = 256
"""In a replay, scarce classes are retired only before a record whose position is a multiple of this."""

BEFORE_DEFAULT = "a label's record was not seen while labels.default was set, so it would tilt the classes"


class State(Struct):
    """All that a snapshot holds."""

    engine: EngineState = field(default_factory=EngineState)
    shapes: Shapes = field(default_factory=Shapes)
    join: JoinState = field(default_factory=JoinState)
    index: IndexState = field(default_factory=IndexState)
    clock: Clock = field(default_factory=Clock)
    queries: QuerySelection = field(default_factory=QuerySelection)
    defaults: DefaultLabels = field(default_factory=DefaultLabels)
    ranges: RangeLabels = field(default_factory=RangeLabels)
    marks: list[Mark] = []  # how far each lane has been learned from
    written: dict[str, int] = {}  # how long each output file was by then
    settings: dict[str, Any] = {}  # those that shaped the model


class Result(Struct, frozen=True):
    """What is to be sent for a batch."""

    ids: list[Any]
    places: Array  # (n,) PLACE
    predictions: Predictions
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
        self._engine_for = partial(Engine, settings.learning, settings.monitoring, settings.output)
        self.engine = self._engine_for(state.engine, worker)
        self.join = LabelJoin(settings.labels, state.join, index, counts)
        self.rereader = Rereader(self.join, reread, reader)
        self._shapes, self._trial, self._labels = state.shapes, trial, settings.labels
        self._clock, self._defaults = state.clock, state.defaults
        self._ranges, self._ranking = state.ranges, None
        if settings.output.positive is not None and worker is None:
            self._ranking = Ranking(settings.output.positive, settings.labels.default, self.join.position)
        self._positive = settings.output.positive  # until it has been checked
        self._queries = state.queries if settings.labels.asks else QuerySelection()
        self._wait = settings.labels.default_after.total_seconds() if settings.labels.default_after else None
        if not self._wait:
            self.engine.learner.young = Young()
        if self._defaults.cohorts:
            self.join.keep_from(self._defaults.cohorts[0].start)

    @property
    def maturing(self) -> int:
        """How many labels are held until the first default labels are due."""
        return self._defaults.maturing

    @property
    def time(self) -> float:
        """The event time that the stream has reached; NaN unless labels go by it."""
        return float(np.median(self._clock.latest or np.nan))

    def state(self) -> State:
        join, index = self.join.frozen(), self.join.index.state
        labelling = self._clock, self._queries, self._defaults, self._ranges
        return State(self.engine.state, self._shapes, join, index, *labelling)

    @property
    def waiting(self) -> int:
        """How many labels have yet to meet a record."""
        return self.join.waiting + sum(not own.found for own in self._ranges.open)

    def ranked(self) -> Ranked | None:
        """In a replay with a positive class: how well its probabilities have ranked the records."""
        cohorts = self._defaults.cohorts
        return self._ranking.figures(cohorts[0].start if cohorts else None) if self._ranking else None

    def use(self, worker: Executor | None, reader: Executor | None) -> None:
        """Have slow work go to other threads from here on."""
        self.engine.worker, self.rereader.thread = worker, reader

    def parts(self, batch: Batch) -> Iterator[Batch]:
        """Cut a batch for `step`: second reads stay within their bytes, and classes are renumbered only in between."""
        join, live = self.join, self.engine.worker is not None
        coming = len({label.label for label in batch.labels}) + join.waiting + len(join.queue) + self.maturing
        may_fill = not live and len(self.engine.learner.classes.names) + coming >= MAX_CLASSES
        rows = range(-join.position % RETIRE_EVERY, len(batch.ids), RETIRE_EVERY) if may_fill else ()
        for part in parts(batch, sys.maxsize if self.rereader.thread else self.rereader.room, rows):
            is_due = live or (part.ids and not join.position % RETIRE_EVERY)
            if is_due and self.engine.learner.classes.crowded and not self.engine.learning.frozen:
                self.engine = self._engine_for(retired(self.engine.state, self.engine.learning), self.engine.worker)
            yield part

    def step(self, decoded: Batch, reported: Reported | None = None) -> Result:
        """Answer a batch and learn from it.

        Queries are chosen, and default labels fall due, just before records that the events fix. The batch is cut
        there, so that where it began and ended makes no difference.
        """
        if self._wait is None and not self._labels.asks:
            return self._step(decoded, reported, self._defaults.give_up())
        clock = self._read_clock(decoded)
        results, queries, start = [], [], None
        due = [] if self._wait else self._defaults.give_up()
        while True:
            position, ahead = self.join.position, clock[start:]
            to_ask = self._queries.due(position, ahead, self._labels) if self._labels.asks else len(ahead)
            to_turn = self._defaults.due(position, ahead, self._wait) if self._wait else len(ahead)
            stop = (start or 0) + min(to_ask, to_turn)
            rows = slice(start, stop)
            results.append(self._step(piece(decoded, start, stop), reported and reported.take(rows), due, clock[rows]))
            if stop == len(clock):
                break
            start, due, now = stop, [], float(clock[stop])
            if to_ask <= to_turn:
                queries += self._ask(now)
            if to_turn <= to_ask:
                due = self._turn(now)
        alarms = [alarm for result in results for alarm in result.alarms]
        rejects = sorted((reject for result in results for reject in result.rejects), key=lambda reject: reject.place)
        predictions = together([result.predictions for result in results if result.ids] or [results[0].predictions])
        return Result(decoded.ids, decoded.places, predictions, alarms, rejects, queries)

    def answer(self, batch: Batch) -> Result:
        """Answer a batch that has been learned from before."""
        return Result(batch.ids, batch.places, self.engine.answer(batch.records), [], batch.rejects)

    def _step(
        self, decoded: Batch, reported: Reported | None, due: list[JoinedLabel], clock: Array | None = None
    ) -> Result:
        batch, first, classes = self._shapes.admit(decoded), self.join.position, self.engine.learner.classes
        batch = self._ranges.expand(
            batch, first, self.join.counts, partial(self._defaulted, due) if self._wait else None
        )
        joined = self._ranges.weighted(self.rereader.join(batch))
        revealed = self._trial.reveal(joined, first, len(batch.records)) if self._trial else joined
        marked = self._queries.marked(revealed) if self._queries.audits else revealed
        now, kept, refused = self._defaults.sort(marked) if self._wait else (marked, [], 0)
        self._count_unlearned("before_default", [BEFORE_DEFAULT] * refused)
        outcome = self.engine.process(batch.records, self.join.unrepeated(due + now), self._shapes.names, reported)
        predictions = outcome.predictions
        self.join.remember(decoded.records, batch.records, batch.places, predictions.served)
        if self._labels.asks:
            self._queries.see(first, batch.ids, batch.records, predictions.served)
            self._queries.strike(revealed)
        if clock is not None and self._defaults.cohorts and self._labels.default is not None:
            default = classes.number(self._labels.default) if len(self._defaults.defaulted) else None
            self._defaults.see(first, batch.records, clock, predictions.served, default)
            self._defaults.keep([with_prediction(label, predictions.served, first) for label in kept])
        if self._ranking:
            self._ranking.see(predictions, joined, classes)
        if self._trial:
            self._trial.judge(predictions, first, classes, self._queries.ids)
        self._count_unlearned("class_limit", [why for _, why in outcome.refused])
        self._check_positive()
        return Result(batch.ids, batch.places, predictions, outcome.alarms, batch.rejects)

    def _defaulted(self, due: list[JoinedLabel]) -> Array:
        """The records that have the default label, or are sampled to get it."""
        learner, positions = self.engine.learner, self._defaults.defaulted
        windows = [cohort.records.members for cohort in self._defaults.cohorts[:-1]]
        windows += [
            w.take(np.flatnonzero(np.isin(w.notes["position"], positions)))
            for w in (learner.labelled, *learner.waiting)
        ]
        parts = [listing(window.records, window.notes["position"]) for window in windows]
        return np.concatenate([*parts, listing(records_of(due), np.array([label.position for label in due], int))])

    def _read_clock(self, batch: Batch) -> Array:
        clock = self._clock.read(batch.records.times)
        if len(clock) and not self._clock.latest and (self._wait or self._labels.ask_per_day):
            setting = "default_after" if self._wait else "ask_per_day"
            raise UserError(f"labels.{setting} goes by event time, and the records have none; name its field in `time`")
        return clock

    def _ask(self, now: float) -> list[Query]:
        queries, positions = self._queries.ask(self.join.position, now, self.engine.learner, self._labels)
        if self._trial:
            self._trial.asked(positions, self.join.position)
        return queries

    def _turn(self, now: float) -> list[JoinedLabel]:
        assert self._wait and self._labels.default is not None
        turn = self._defaults.turn(self.join.position, now, self._labels.default, self._wait)
        self.engine.mature(turn.young, turn.settled)
        self.join.counts.defaulted += turn.defaults
        self.join.keep_from(self._defaults.cohorts[0].start)
        return turn.due

    def _check_positive(self) -> None:
        """Once there are classes to decide between. A misspelt one would leave the threshold unused."""
        model = self.engine.learner.model
        if self._positive is None or len(model.classes) < 2:
            return
        if model.decision is None:
            log.warning(
                "output.positive is %s, but the classes so far are %s; the threshold applies once it is one of them",
                shown(self._positive),
                shown([name for name in model.classes if name is not None]),
            )
        self._positive = None

    def _count_unlearned(self, reason: str, messages: list[str]) -> None:
        unjoined = self.join.counts.unjoined
        for message in messages:
            unjoined[reason] += 1
            if unjoined[reason].bit_count() == 1:  # ever more seldom, since ids sent as labels never end
                log.warning("%s (%d labels refused so far)", message, unjoined[reason])
