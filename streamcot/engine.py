"""Scorer, learner and monitor, stepped through a stream in the order of its events. No I/O and no clock.

Models change only at points that the events fix, so the answers do not depend on how the stream is cut into batches.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, Future
from copy import copy
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field, structs

from streamcot.errors import UserError
from streamcot.events.batch import SERVED, Array, JoinedLabel, Records
from streamcot.features.products import TILE
from streamcot.learning.classes import MAX_CLASSES
from streamcot.learning.learner import Learner
from streamcot.learning.outcomes import outcomes_of, window_of
from streamcot.learning.refit import Refitted
from streamcot.learning.status import LearningStatus
from streamcot.learning.windows import OUTCOME, thinned_by_age
from streamcot.learning.young import Young
from streamcot.monitoring.alarms import Alarm
from streamcot.monitoring.check import Check
from streamcot.monitoring.monitor import Monitor
from streamcot.monitoring.status import MonitorStatus
from streamcot.repair.policy import Repair
from streamcot.scoring.cap import FlagCap
from streamcot.scoring.model import Model
from streamcot.scoring.predictions import Predictions
from streamcot.scoring.scorer import ScoredBatch, merge, score
from streamcot.scoring.serving import answer, detailed
from streamcot.settings.learning import LearningSettings
from streamcot.settings.monitoring import MonitoringSettings
from streamcot.settings.output import OutputSettings

KNOTS = 4096
"""Points kept on the curve from the stream's positions to the sample's. The older they are, the sparser."""

OUTCOMES = 8192  # the most that the monitor is shown at one check: the latest
FEW_LABELS = 200  # Below this, each refit changes enough that a backlog waits for it


class EngineState(Struct):
    """Learner and monitor count the records that they have seen, which in a busy fleet are a sample of the stream."""

    records: int = 0
    seen: int = 0
    knots: list[tuple[int, int]] = []  # (records, seen) at the ends of the batches that were not seen whole
    learner: Learner = field(default_factory=Learner)
    monitor: Monitor = field(default_factory=Monitor)
    repair: Repair = field(default_factory=Repair)
    cap: FlagCap = field(default_factory=FlagCap)
    check_at: int = TILE  # how many records will have been seen at the monitor's next check
    scored: list[ScoredBatch] = []  # since the last check
    outcomes: list[Array] = []  # each (n,) OUTCOME, of the labels since then

    def latest_outcomes(self) -> Array:
        return np.concatenate([np.empty(0, OUTCOME), *self.outcomes])[-OUTCOMES:]

    def pass_over(self, records: int, sampled: int) -> None:
        """Count a batch, before its sample is seen."""
        if sampled < records:
            if not self.knots or self.knots[-1][0] < self.records:
                self.knots.append((self.records, self.seen))
            self.knots.append((self.records + records, self.seen + sampled))
            if len(self.knots) > KNOTS:
                self.knots = [self.knots[row] for row in thinned_by_age(len(self.knots), KNOTS)]
        self.records += records

    def seen_before(self, position: int) -> int:
        """How many records had been seen when the stream was at this position."""
        knot = bisect_right(self.knots, (position, position))
        records, seen = self.knots[knot - 1] if knot else (0, 0)
        if knot in (0, len(self.knots)):
            return seen + position - records
        next_records, next_seen = self.knots[knot]
        return seen + (position - records) * (next_seen - seen) // (next_records - records)


class Reported(NamedTuple):
    """What a fleet's scorers made of n records."""

    served: Array  # (n,) SERVED
    sampled: Array  # (n,) bool: those that learner and monitor are to see

    def take(self, rows: slice) -> "Reported":
        return Reported(self.served[rows], self.sampled[rows])


class Processed(Struct, frozen=True):
    predictions: Predictions
    alarms: list[Alarm]
    refused: list[tuple[JoinedLabel, str]]  # labels that cannot be learned, and why


class Status(Struct, frozen=True):
    records: int
    learning: LearningStatus
    monitoring: MonitorStatus


class _Pass:
    """One batch on its way through the engine."""

    def __init__(self, records: Records, start: int, names: Mapping[int, str], online: bool) -> None:
        self.records, self.start, self.names = records, start, names
        self.online = online  # whether a label can count from the next record on
        self.served = np.zeros(len(records), SERVED)
        self.models = np.zeros(len(records), np.int64)
        self.estimates = np.full(len(records), np.nan)
        self.scored: list[ScoredBatch] = []
        self.labels: list[JoinedLabel] = []  # not yet handed to the learner
        self.alarms: list[Alarm] = []


class Engine:
    """With a `worker`, refits run on it while serving goes on; without one they run inline, and repeatably."""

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
        self.learner.configure(learning, output)
        self.behind = False  # the source has a backlog, so waiting for a refit delays no fresh record
        self._refit: Future[Refitted] | None = None
        self._worked = False  # in this batch: it has made a check or an update, or adopted a refit
        if learning.frozen and not self.learner.model.classes:
            raise UserError("learning.frozen is set, but the state holds no model to serve; let one be learned first")

    def process(
        self,
        records: Records,
        labels: Sequence[JoinedLabel],
        names: Mapping[int, str],
        reported: Reported | None = None,
    ) -> Processed:
        """Predict the records, unless scorers have, and learn from each label once `after` of them are predicted."""
        state, first, n = self.state, self.state.records, len(records)
        if reported is None:
            state.records += n
            return self._process(_Pass(records, state.seen, names, online=not self.learning.frozen), labels)
        served, sampled = reported
        before = np.concatenate([[0], np.cumsum(sampled)])
        state.pass_over(n, int(before[-1]))
        labels = [
            structs.replace(with_prediction(each, served, first), after=int(before[each.after])) for each in labels
        ]
        records = records if sampled.all() else records.take(np.flatnonzero(sampled))
        outcome = self._process(_Pass(records, state.seen, names, online=False), labels)
        predictions = Predictions(self.learner.classes.names, served, np.full(n, self.learner.model.version))
        return structs.replace(outcome, predictions=predictions)

    def mature(self, young: Young, settled: Sequence[JoinedLabel]) -> None:
        """Take the periods whose labels may yet change, and measure the model on labels that no longer can."""
        seen_before = self.state.seen_before
        young = structs.replace(young, starts=list(map(seen_before, young.starts)))
        settled = [structs.replace(label, position=seen_before(label.position or 0)) for label in settled]
        self.state.outcomes.append(self.learner.mature(young, settled))

    def answer(self, records: Records) -> Predictions:
        """Predict each record as if it were the stream's next, and learn nothing."""
        state, model = self.state, self.learner.model
        online = partial(self.learner.online.stacker.predict, model, records, np.full(len(records), state.seen))
        return answer(model, records, self.output, state.monitor.estimated_accuracy, copy(state.cap), online)

    def rest(self) -> None:
        """Use a pause in a live stream to catch up on learning."""
        self.learner.schedule.idle, self._worked = True, False
        self._learn(update=True)

    def accept(self, view: str | None) -> list[Alarm]:
        """A person says that a view is meant to be as it is now; with None, what the alarms without a view report."""
        state, monitor = self.state, self.state.monitor
        if view is not None and view not in monitor.views.by_name:
            raise UserError(
                f"there is no view {view!r}; the views are {', '.join(monitor.views.by_name) or 'none yet'}"
            )
        check = Check(monitor.alarms.now, score(Model(), Records()), np.empty(0, OUTCOME), self.learner.summary(), {})
        for command in [] if view is None else state.repair.accept(check, monitor, view):
            self.learner.apply(command)
        monitor.accept(view, "A person has accepted the change.")
        return self._in_stream(monitor.take_changes())

    def status(self) -> Status:
        return Status(self.state.records, self.learner.status(), self.state.monitor.status())

    def _process(self, batch: _Pass, labels: Sequence[JoinedLabel]) -> Processed:
        refused, end = [], batch.start + len(batch.records)
        self._worked = False
        if self.worker:
            self._learn(update=self.learner.update_due(self.state.seen) or self.learner.may_wait() < 0)
        for label, following in zip_longest(labels, labels[1:]):
            self._advance(batch, batch.start + label.after)
            if self.learner.classes.admit(label.label) is None:
                refused.append((label, f"there are already {MAX_CLASSES} classes; are ids being sent as labels?"))
                continue
            if self.state.knots and label.position is not None:
                label = structs.replace(label, position=self.state.seen_before(label.position))
            batch.labels.append(label)
            burst = self.worker and following and following.after == label.after  # One update will do for it all.
            if len(batch.labels) > self.learner.may_wait() and not burst and self._may_learn:
                self._serve(batch, batch.start + label.after)
                self._learn(update=True)
        self._advance(batch, end)
        self._serve(batch, end)
        predictions = Predictions(self.learner.classes.names, batch.served, batch.models)
        alarms = self._in_stream(batch.alarms)
        return Processed(detailed(predictions, batch.scored, batch.estimates, self.output), alarms, refused)

    def _in_stream(self, alarms: list[Alarm]) -> list[Alarm]:
        """With positions that also count the records which were not sampled."""
        return [structs.replace(alarm, at=alarm.at + self.state.records - self.state.seen) for alarm in alarms]

    def _advance(self, batch: _Pass, stop: int) -> None:
        """Make every check that falls due up to this record count."""
        state, online = self.state, self.learner.online
        while state.check_at <= stop:
            self._serve(batch, state.check_at)
            scored, outcomes = merge(state.scored), state.latest_outcomes()
            state.scored, state.outcomes = [], []
            self.learner.see(scored, state.seen - len(scored.served))
            batch.alarms += self._check(scored, outcomes, batch.names)
            unbiased = not self.learner.propensity.skewed and not self.learner.young.starts
            online.stacker.check(self.learner.model, batch.online and unbiased)
            self._worked = True
            self._learn(update=self.learner.update_due(state.seen))
            if not self.learning.frozen:
                self.learner.cotrain(scored.records, state.seen, self.learning)
            state.check_at += online.stride(state.monitor.stride(state.seen))

    def _check(self, scored: ScoredBatch, outcomes: Array, names: Mapping[int, str]) -> list[Alarm]:
        """The monitor reads, repair decides, and the learner obeys."""
        monitor, repair = self.state.monitor, self.state.repair
        check = Check(monitor.tick(self.state.seen, scored.records), scored, outcomes, self.learner.summary(), names)
        monitor.observe(check)
        for command in repair.respond(check, monitor) if self.monitoring.self_repair else repair.cease(check, monitor):
            self.learner.apply(command)
        return monitor.take_changes()

    def _serve(self, batch: _Pass, stop: int) -> None:
        """Predict the records up to this count, then hand over the labels that came among them."""
        state, model, stacker = self.state, self.learner.model, self.learner.online.stacker
        if batch.labels and batch.online:
            arrivals = batch.start + np.array([label.after for label in batch.labels])
            stacker.receive(window_of(batch.labels, outcomes_of(batch.labels, self.learner.classes)), arrivals)
        if stop > state.seen:
            records = batch.records.take(rows := slice(state.seen - batch.start, stop - batch.start))
            online = partial(stacker.serve, model, records, state.seen) if batch.online else None
            scored = state.cap(score(model, records, state.seen, online), model, self.output.max_positive_share)
            batch.served[rows], batch.models[rows] = scored.served, model.version
            batch.estimates[rows] = state.monitor.estimated_accuracy
            batch.scored.append(scored)
            state.scored.append(scored)
            state.seen = stop
        if batch.labels:
            arrival = batch.start + batch.labels[-1].after
            state.outcomes.append(self.learner.receive([self._placed(batch, label) for label in batch.labels], arrival))
            if len(state.outcomes) > 64:  # Labels may go on coming while no record does.
                state.outcomes = [state.latest_outcomes()]
            batch.labels = []
            stacker.catch_up(model)

    def _placed(self, batch: _Pass, label: JoinedLabel) -> JoinedLabel:
        """With the position and the prediction that only the engine knows."""
        if label.position is None:
            return structs.replace(label, position=batch.start + label.after)
        return with_prediction(label, batch.served, batch.start)

    @property
    def _may_learn(self) -> bool:
        """With a worker, a batch that has done such work leaves learning to the next, unless the model is young."""
        return not (self.worker and self._worked and len(self.learner.labelled) >= FEW_LABELS)

    def _learn(self, update: bool) -> None:
        state, learner, frozen = self.state, self.learner, self.learning.frozen
        if self._may_learn:
            self._finish_refit()
        if not self._may_learn:
            return
        due = not frozen and self._refit is None and learner.refit_due(state.seen)
        if (update or due) and learner.waiting:
            learner.update(state.seen, frozen)
            self._worked = True
        if frozen or self._refit is not None or not learner.refit_due(state.seen):
            return
        job = learner.refit(state.seen, self.learning)
        if self.worker is None:
            learner.adopt(job())
        else:
            self._refit = self.worker.submit(job)

    def _finish_refit(self) -> None:
        """Adopt a refit that is done. Wait for one only where a backlog would race ahead on an outgrown model."""
        state, learner, refit = self.state, self.learner, self._refit
        if refit is None:
            return
        # One that is not running yet is queued behind a snapshot, and only a young model is worth a wait for a disk.
        lead = max(512, state.seen // 16, 4 * len(learner.labelled))
        schedule = learner.schedule
        overtaken = state.seen - schedule.at > lead or schedule.labels > schedule.held / 2
        outgrown = len(learner.labelled) < FEW_LABELS or (refit.running() and overtaken)
        if refit.done() or (self.behind and outgrown):
            learner.adopt(refit.result())
            self._refit, self._worked = None, self._worked or not self.behind


def with_prediction(label: JoinedLabel, served: Array, first: int) -> JoinedLabel:
    """`served` is for the records from position `first`."""
    if label.served is None and label.position is not None and label.position >= first:
        return structs.replace(label, served=served[label.position - first].item())
    return label
