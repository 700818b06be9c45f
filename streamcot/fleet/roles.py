"""The loop as a scorer, and as the learner."""

import time
from typing import Protocol

import numpy as np
from msgspec.structs import replace

from streamcot.engine import Reported, Status
from streamcot.errors import UserError
from streamcot.events.batch import Array, Batch
from streamcot.events.shapes import Shapes
from streamcot.fleet.releases import ModelRelease
from streamcot.fleet.reports import NOTHING, Served
from streamcot.learning.status import LearningStatus
from streamcot.monitoring.status import MonitorStatus
from streamcot.runtime.accounts import outcomes
from streamcot.runtime.connector import Sink, Source, Start
from streamcot.runtime.daemon import Daemon
from streamcot.runtime.loop import Loop
from streamcot.runtime.overlap import Overlap, is_from
from streamcot.runtime.pipeline import Result
from streamcot.scoring.cap import FlagCap
from streamcot.scoring.predictions import Predictions
from streamcot.scoring.serving import answer
from streamcot.settings.root import Settings
from streamcot.telemetry.recorder import Recorder


class ScorerSource(Source, Protocol):
    @property
    def release(self) -> ModelRelease:
        """The latest that has come whole."""


class ScorerSink(Sink, Protocol):
    def served(self, batch: Batch, predictions: Predictions) -> None:
        """Have the next commit report the last batch to the learner first."""


class LearnerSink(Sink, Protocol):
    @property
    def version(self) -> int:
        """That of the model which the scorers have."""

    @property
    def ready(self) -> bool:
        """Whether the last release is long enough ago."""

    def publish(self, release: ModelRelease) -> None: ...


class Scorer(Loop):
    role = "scorer"
    source: ScorerSource
    sink: ScorerSink

    def __init__(self, settings: Settings, source: ScorerSource, sink: ScorerSink, recorder: Recorder) -> None:
        super().__init__(settings, source, sink, recorder)
        self._shapes, self._cap = Shapes(), FlagCap()

    def _start(self) -> None:
        self._open_ends([], {}, new_mapping=True)
        if not self._shapes.usual:
            self._shapes.usual = {name: replace(usual, last=0) for name, usual in self.source.release.shapes.items()}

    def _handle(self, batch: Batch) -> None:
        began, release = time.perf_counter(), self.source.release
        if batch.ids or batch.labels or batch.ranges or batch.rejects:
            batch = self._shapes.admit(batch)
            output, estimate = self.settings.output, release.estimated_accuracy
            predictions = answer(release.model, batch.records, output, estimate, self._cap)
            self._send(Result(batch.ids, batch.places, predictions, rejects=batch.rejects))
            self.sink.served(batch, predictions)
        self._account(batch, outcomes(batch, len(batch.ids), {label.place for label in batch.labels}, {}))
        seconds = time.perf_counter() - began if batch.ids else None
        self.recorder.observe(self._read, self._shapes.records, seconds=seconds)

    def _status(self) -> Status:
        return Status(self._shapes.records, LearningStatus(model=self.source.release.model.version), MonitorStatus())


class Learner(Daemon):
    """Its source gives batches that are `Served`."""

    role = "learner"
    sink: LearnerSink

    def __init__(self, settings: Settings, source: Source, sink: LearnerSink, recorder: Recorder) -> None:
        super().__init__(settings, source, sink, recorder, live=True)

    def _open(self) -> Start:
        start, learner = super()._open(), self._pipeline.engine.learner
        if self.sink.version and not (start.resumed or learner.model.classes):
            raise UserError(
                f"the scorers have a model, which a learner with no state in {self.settings.state} would replace with "
                "one that knows nothing. Mount its volume or restore a backup; to start over, delete the models topic"
            )
        if learner.model.version < self.sink.version:  # It went back to a snapshot; no version may name two models.
            learner.model = replace(learner.model, version=self.sink.version + 1)
        self._pipeline.join.sampled = True
        self._published: tuple[int, float | None] | None = None
        return start

    def _poll(self) -> Batch | None:
        """Reports come again after a scorer's crash, and when the scorers' offsets are moved back."""
        learned = dict(enumerate(mark.offset for mark in self.source.marks()))
        batch = super()._poll()
        self._overlap = Overlap(Start(answered=self._overlap.answered), self._pipeline.join)
        if batch and _goes_below(batch, learned):
            self._overlap.learned = learned
        return batch

    def _sampled(self, batch: Batch) -> Array | None:
        return batch.sampled if isinstance(batch, Served) else None

    def _reported(self, batch: Batch) -> Reported:
        report = batch if isinstance(batch, Served) else NOTHING
        return Reported(report.numbered(self._pipeline.engine.learner.classes.numbers), report.sampled)

    def _send(self, result: Result) -> None:
        """The scorers have answered the records, and reported those of an odd shape."""
        result = self._unanswered(replace(result, rejects=[r for r in result.rejects if r.kind != "shape"]))
        Loop._send(self, replace(result, ids=[]))

    def _commit(self) -> None:
        engine = self._pipeline.engine
        model, estimate = engine.learner.model, engine.state.monitor.estimated_accuracy
        shown = round(estimate, 2) if estimate and self.settings.output.explain else None
        news = model.version, shown
        if news != self._published and model.classes and self.sink.ready:
            model = replace(model, shift=np.zeros_like(model.shift))  # It would be stale by the time it arrived.
            self._retry(self.sink.publish, ModelRelease(model, estimate, self._pipeline.state().shapes.usual))
            self._published, self._uncommitted = news, True
        super()._commit()


def _goes_below(batch: Batch, offsets: dict[int, int]) -> bool:
    lanes, firsts = batch.places["lane"], batch.places["offset"]
    below = any((firsts[lanes == lane] < offset).any() for lane, offset in offsets.items())
    return below or not all(is_from(label.place, offsets) for label in batch.labels)
