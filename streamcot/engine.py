"""Scorer, learner and monitor, stepped through a stream in the order of its events. No I/O and no clock.

Models change only at points that the events fix, so the answers do not depend on how the stream is cut into batches.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, Future

import numpy as np
from msgspec import Struct, field, structs

from streamcot.errors import UserError
from streamcot.events.batch import SERVED, Array, Example, Records, view_name
from streamcot.learning.classes import MAX_CLASSES
from streamcot.learning.diagnostics import Diagnosis
from streamcot.learning.learner import Learner, Verdict
from streamcot.learning.panel import Panel, widened
from streamcot.learning.status import LearningStatus
from streamcot.monitoring.alarms import Alarm
from streamcot.monitoring.monitor import Monitor
from streamcot.monitoring.status import MonitorStatus
from streamcot.scoring.answers import Answers
from streamcot.scoring.scorer import TILE, Digest, merge, score
from streamcot.settings.learning import LearningSettings, OutputSettings
from streamcot.settings.monitoring import MonitoringSettings


class EngineState(Struct):
    records: int = 0
    learner: Learner = field(default_factory=Learner)
    monitor: Monitor = field(default_factory=Monitor)
    look_at: int = TILE  # the record count at which learner and monitor next look at the stream
    digests: list[Digest] = []  # since the last look
    verdicts: list[Verdict] = []
    in_round: bool = False


class Outcome(Struct, frozen=True):
    answers: Answers
    alarms: list[Alarm]
    refused: list[tuple[Example, str]]  # labels that cannot be learned, and why


class Status(Struct, frozen=True):
    records: int
    learning: LearningStatus
    monitoring: MonitorStatus


class _Pass:
    """One batch on its way through the engine."""

    def __init__(self, records: Records, start: int, names: Mapping[int, str]) -> None:
        self.records, self.start, self.names = records, start, names
        self.served = np.zeros(len(records), SERVED)
        self.models = np.zeros(len(records), np.int64)
        self.estimates = np.full(len(records), np.nan)
        self.digests: list[Digest] = []
        self.labels: list[Example] = []  # not yet handed to the learner
        self.alarms: list[Alarm] = []


class Engine:
    """With a `worker`, rounds run on it while serving goes on; without one they run inline, and repeatably."""

    def __init__(
        self,
        learning: LearningSettings,
        monitoring: MonitoringSettings,
        output: OutputSettings,
        state: EngineState | None = None,
        worker: Executor | None = None,
    ) -> None:
        self.learning, self.output, self.worker = learning, output, worker
        self.monitoring = monitoring.model_copy(update={"self_repair": False}) if learning.frozen else monitoring
        self.state = state or EngineState()
        self.learner = self.state.learner
        self.learner.shaken |= self.state.in_round
        self.learner.configure(learning, output)
        self._round: Future[tuple[Panel, Diagnosis]] | None = None
        if learning.frozen and not self.learner.model.classes:
            raise UserError("learning.frozen is set, but the state holds no model to serve; let one be learned first")

    def process(self, records: Records, examples: Sequence[Example], names: Mapping[int, str]) -> Outcome:
        """Answer the records, and learn from each example once `after` of them are answered."""
        batch, refused = _Pass(records, self.state.records, names), []
        self._finish_round()
        for example in examples:
            self._advance(batch, batch.start + example.after)
            if self.learner.classes.number(example.label) is None:
                refused.append((example, f"there are already {MAX_CLASSES} classes; are ids being sent as labels?"))
                continue
            batch.labels.append(example)
            if len(batch.labels) > self.learner.patience():
                self._serve(batch, batch.start + example.after)
                self._learn(update=True)
        self._advance(batch, batch.start + len(records))
        self._serve(batch, batch.start + len(records))
        return Outcome(self._answers(batch.digests, batch.served, batch.models, batch.estimates), batch.alarms, refused)

    def answer(self, records: Records) -> Answers:
        """Answer records and learn nothing from them."""
        model, estimate = self.learner.model, self.state.monitor.estimated_accuracy
        digest, n = score(model, records), len(records)
        return self._answers([digest], digest.served, np.full(n, model.version), np.full(n, estimate, float))

    def rest(self) -> None:
        """Use a pause in a live stream to catch up on learning."""
        self._learn(update=True)

    def status(self) -> Status:
        return Status(self.state.records, self.learner.status(), self.state.monitor.status())

    def _advance(self, batch: _Pass, stop: int) -> None:
        """Take every look that falls due up to this record count."""
        state = self.state
        while state.look_at <= stop:
            self._serve(batch, state.look_at)
            digest, verdicts = merge(state.digests), state.verdicts
            state.digests, state.verdicts = [], []
            self.learner.see(digest, state.records - len(digest.served))
            batch.alarms += state.monitor.observe(
                state.records, digest, verdicts, self.learner, batch.names, self.monitoring
            )
            state.look_at += state.monitor.stride(state.records)
            self._learn(update=self.learner.overdue(state.records))

    def _serve(self, batch: _Pass, stop: int) -> None:
        """Answer the records up to this count, then hand over the labels that came among them."""
        state, model = self.state, self.learner.model
        if stop > state.records:
            rows = slice(state.records - batch.start, stop - batch.start)
            digest = score(model, batch.records.take(rows), state.records)
            batch.served[rows], batch.models[rows] = digest.served, model.version
            batch.estimates[rows] = state.monitor.estimated_accuracy
            batch.digests.append(digest)
            state.digests.append(digest)
            state.records = stop
        if batch.labels:
            state.verdicts += self.learner.receive([self._placed(batch, example) for example in batch.labels])
            batch.labels = []

    def _placed(self, batch: _Pass, example: Example) -> Example:
        """With the position and the answer that only the engine knows."""
        if example.position is None:
            return structs.replace(example, position=batch.start + example.after)
        if example.served is None and example.position >= batch.start:
            return structs.replace(example, served=batch.served[example.position - batch.start].item())
        return example

    def _learn(self, update: bool) -> None:
        state, learner, frozen = self.state, self.learner, self.learning.frozen
        self._finish_round()
        due = not frozen and self._round is None and learner.round_due(state.records)
        if update or due:
            learner.update(state.records, frozen)
        if frozen or self._round is not None or not learner.round_due(state.records):
            return
        job = learner.round(state.records, self.learning)
        if self.worker is None:
            learner.adopt(*job())
        else:
            self._round, state.in_round = self.worker.submit(job), True

    def _finish_round(self) -> None:
        """Adopt a round that is done. Wait for one only where a backlog would race ahead on a model it has outgrown."""
        state, learner = self.state, self.learner
        lead = max(512, state.records // 16, 4 * len(learner.labelled))
        if self._round is not None and (self._round.done() or state.records - learner.round_at > lead):
            learner.adopt(*self._round.result())
            self._round, state.in_round = None, False

    def _answers(self, digests: list[Digest], served: Array, models: Array, estimates: Array) -> Answers:
        classes, output = self.learner.classes.names, self.output
        probabilities = view_labels = None
        if output.explain or output.top or output.probabilities:
            digest = merge(digests or [score(self.learner.model, Records())])
            if output.top or output.probabilities:
                probabilities = widened(digest.probabilities, len(classes))
            if output.explain:
                view_labels = {}
                for view, labels in sorted(digest.view_labels.items(), key=lambda item: view_name(item[0])):
                    view_labels[view_name(view)] = np.maximum(labels, view_labels.get(view_name(view), -1))
        return Answers(classes, served, models, probabilities, view_labels, estimates if output.explain else None)
