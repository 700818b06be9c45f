"""Scorer, learner and monitor, stepped through a stream in the order of its events. No I/O and no clock.

Models change only at points that the events fix, so the answers do not depend on how the stream is cut into batches.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, Future

import numpy as np
from msgspec import Struct, field, structs

from streamcot.errors import UserError
from streamcot.events.batch import SERVED, Array, JoinedLabel, Records, view_name
from streamcot.learning.classes import MAX_CLASSES
from streamcot.learning.diagnostics import Diagnosis
from streamcot.learning.learner import Learner, Verdict
from streamcot.learning.panel import Panel, pad_classes
from streamcot.learning.status import LearningStatus
from streamcot.monitoring.alarms import Alarm
from streamcot.monitoring.monitor import Monitor
from streamcot.monitoring.status import MonitorStatus
from streamcot.scoring.model import Model
from streamcot.scoring.predictions import Predictions
from streamcot.scoring.scorer import TILE, ScoredBatch, merge, score
from streamcot.settings.learning import LearningSettings
from streamcot.settings.monitoring import MonitoringSettings
from streamcot.settings.output import OutputSettings

KNOTS = 4096
"""Points kept on the curve from the stream's positions to the sample's. The older they are, the sparser."""

YOUNG = 200  # labels; below this, each round changes enough that a backlog waits for it


class EngineState(Struct):
    """Learner and monitor count the records that they have seen, which in a busy fleet are a sample of the stream."""

    records: int = 0
    seen: int = 0
    knots: list[tuple[int, int]] = []  # (records, seen) at the ends of the batches that were not seen whole
    learner: Learner = field(default_factory=Learner)
    monitor: Monitor = field(default_factory=Monitor)
    look_at: int = TILE  # how many records learner and monitor have seen when they next look at them
    digests: list[ScoredBatch] = []  # since the last look
    verdicts: list[Verdict] = []
    in_round: bool = False

    def pass_over(self, records: int, sampled: int) -> None:
        """Count a batch, before its sample is seen."""
        if sampled < records:
            if not self.knots or self.knots[-1][0] < self.records:
                self.knots.append((self.records, self.seen))
            self.knots.append((self.records + records, self.seen + sampled))
            if len(self.knots) > KNOTS:
                del self.knots[1 : KNOTS // 2 : 2]
        self.records += records

    def seen_before(self, position: int) -> int:
        """How many records had been seen when the stream was at this position."""
        knot = bisect_right(self.knots, (position, position))
        records, seen = self.knots[knot - 1] if knot else (0, 0)
        if knot in (0, len(self.knots)):
            return seen + position - records
        next_records, next_seen = self.knots[knot]
        return seen + (position - records) * (next_seen - seen) // (next_records - records)


class Outcome(Struct, frozen=True):
    answers: Predictions
    alarms: list[Alarm]
    refused: list[tuple[JoinedLabel, str]]  # labels that cannot be learned, and why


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
        self.digests: list[ScoredBatch] = []
        self.labels: list[JoinedLabel] = []  # not yet handed to the learner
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
        self.behind = False  # the source has a backlog, so waiting for a round delays no fresh record
        self._round: Future[tuple[Panel, Diagnosis]] | None = None
        self._told: tuple[Array, Array] | None = None
        if learning.frozen and not self.learner.model.classes:
            raise UserError("learning.frozen is set, but the state holds no model to serve; let one be learned first")

    def process(self, records: Records, examples: Sequence[JoinedLabel], names: Mapping[int, str]) -> Outcome:
        """Answer the records, and learn from each example once `after` of them are answered."""
        state, first, n = self.state, self.state.records, len(records)
        if self._told is None:
            state.records += n
            return self._process(records, examples, names)
        served, sampled = (array[:n] for array in self._told)
        self._told = self._told[0][n:], self._told[1][n:]
        before = np.concatenate([[0], np.cumsum(sampled)])
        state.pass_over(n, int(before[-1]))
        examples = [structs.replace(with_answer(e, served, first), after=int(before[e.after])) for e in examples]
        outcome = self._process(records if sampled.all() else records.take(np.flatnonzero(sampled)), examples, names)
        answers = Predictions(self.learner.classes.names, served, np.full(n, self.learner.model.version))
        return structs.replace(outcome, answers=answers)

    def tell(self, served: Array, sampled: Array) -> None:
        """Scorers have answered the next records. Learner and monitor are to see only the `sampled` ones."""
        self._told = served, sampled

    def answer(self, records: Records) -> Predictions:
        return answer(self.learner.model, records, self.output, self.state.monitor.estimated_accuracy)

    def rest(self) -> None:
        """Use a pause in a live stream to catch up on learning."""
        self.learner.rest()
        self._learn(update=True)

    def status(self) -> Status:
        return Status(self.state.records, self.learner.status(), self.state.monitor.status())

    def _process(self, records: Records, examples: Sequence[JoinedLabel], names: Mapping[int, str]) -> Outcome:
        batch, refused = _Pass(records, self.state.seen, names), []
        self._finish_round()
        for example in examples:
            self._advance(batch, batch.start + example.after)
            if self.learner.classes.number(example.label) is None:
                refused.append((example, f"there are already {MAX_CLASSES} classes; are ids being sent as labels?"))
                continue
            if self.state.knots and example.position is not None:
                example = structs.replace(example, position=self.state.seen_before(example.position))
            batch.labels.append(example)
            if len(batch.labels) > self.learner.patience():
                self._serve(batch, batch.start + example.after)
                self._learn(update=True)
        self._advance(batch, batch.start + len(records))
        self._serve(batch, batch.start + len(records))
        answers = Predictions(self.learner.classes.names, batch.served, batch.models)
        unseen = self.state.records - self.state.seen
        alarms = [structs.replace(alarm, at=alarm.at + unseen) for alarm in batch.alarms]
        return Outcome(_detailed(answers, batch.digests, batch.estimates, self.output), alarms, refused)

    def _advance(self, batch: _Pass, stop: int) -> None:
        """Take every look that falls due up to this record count."""
        state = self.state
        while state.look_at <= stop:
            self._serve(batch, state.look_at)
            digest, verdicts = merge(state.digests), state.verdicts
            state.digests, state.verdicts = [], []
            self.learner.see(digest, state.seen - len(digest.served))
            batch.alarms += state.monitor.observe(
                state.seen, digest, verdicts, self.learner, batch.names, self.monitoring
            )
            state.look_at += state.monitor.stride(state.seen)
            self._learn(update=self.learner.overdue(state.seen))

    def _serve(self, batch: _Pass, stop: int) -> None:
        """Answer the records up to this count, then hand over the labels that came among them."""
        state, model = self.state, self.learner.model
        if stop > state.seen:
            rows = slice(state.seen - batch.start, stop - batch.start)
            digest = score(model, batch.records.take(rows), state.seen)
            batch.served[rows], batch.models[rows] = digest.served, model.version
            batch.estimates[rows] = state.monitor.estimated_accuracy
            batch.digests.append(digest)
            state.digests.append(digest)
            state.seen = stop
        if batch.labels:
            state.verdicts += self.learner.receive([self._placed(batch, example) for example in batch.labels])
            batch.labels = []

    def _placed(self, batch: _Pass, example: JoinedLabel) -> JoinedLabel:
        """With the position and the answer that only the engine knows."""
        if example.position is None:
            return structs.replace(example, position=batch.start + example.after)
        return with_answer(example, batch.served, batch.start)

    def _learn(self, update: bool) -> None:
        state, learner, frozen = self.state, self.learner, self.learning.frozen
        self._finish_round()
        due = not frozen and self._round is None and learner.round_due(state.seen)
        if update or due:
            learner.update(state.seen, frozen)
        if frozen or self._round is not None or not learner.round_due(state.seen):
            return
        job = learner.round(state.seen, self.learning)
        if self.worker is None:
            learner.adopt(*job())
        else:
            self._round, state.in_round = self.worker.submit(job), True

    def _finish_round(self) -> None:
        """Adopt a round that is done. Wait for one only where a backlog would race ahead on a model it has outgrown."""
        state, learner = self.state, self.learner
        young = self.behind and len(learner.labelled) < YOUNG
        lead = 0 if young else max(512, state.seen // 16, 4 * len(learner.labelled))
        # One that is not running yet is queued behind a snapshot, and no answer waits for a disk.
        if self._round and (self._round.done() or (self._round.running() and state.seen - learner.round_at > lead)):
            learner.adopt(*self._round.result())
            self._round, state.in_round = None, False


def answer(model: Model, records: Records, output: OutputSettings, estimate: float | None) -> Predictions:
    """Answer records and learn nothing from them."""
    digest, n = score(model, records), len(records)
    answers = Predictions(model.classes, digest.served, np.full(n, model.version))
    return _detailed(answers, [digest], np.full(n, estimate, float), output)


def with_answer(example: JoinedLabel, served: Array, first: int) -> JoinedLabel:
    """`served` is for the records from position `first`."""
    if example.served is None and example.position is not None and example.position >= first:
        return structs.replace(example, served=served[example.position - first].item())
    return example


def _detailed(
    answers: Predictions, digests: list[ScoredBatch], estimates: Array, output: OutputSettings
) -> Predictions:
    """With whatever more the settings ask for."""
    if output.top or output.probabilities or output.explain:
        digest = merge(digests or [score(Model(), Records())])
    if output.top or output.probabilities:
        answers = structs.replace(answers, probabilities=pad_classes(digest.probabilities, len(answers.classes)))
    if output.explain:
        view_labels: dict[str, Array] = {}
        for view, labels in sorted(digest.view_labels.items(), key=lambda item: view_name(item[0])):
            view_labels[view_name(view)] = np.maximum(labels, view_labels.get(view_name(view), -1))
        answers = structs.replace(answers, view_labels=view_labels, estimated_accuracy=estimates)
    return answers
