"""The monitor: windowed statistics in, alarms and repairs out."""

from collections.abc import Mapping
from math import isfinite

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array, Label, Records
from streamcot.learning.learner import Learner
from streamcot.learning.windows import OUTCOME
from streamcot.monitoring.accuracy import Accuracy
from streamcot.monitoring.alarms import Alarm, Board, Moment
from streamcot.monitoring.errors import Errors
from streamcot.monitoring.estimate import Estimate
from streamcot.monitoring.forgetting import Forgetting
from streamcot.monitoring.look import Look
from streamcot.monitoring.mix import Mix
from streamcot.monitoring.status import MonitorStatus
from streamcot.monitoring.views import Views
from streamcot.scoring.scorer import TILE, ScoredBatch
from streamcot.settings.monitoring import MonitoringSettings

LONGEST_STRIDE = 4096  # records
STRIDE_BYTES = 8 << 20  # of them, which are held until the next look
LONGEST_WAIT = 60.0  # seconds of event time that a stride may span
LABEL_STRIDES, LABEL_BATCH = 4, 256  # on a long stream, labels wait this long to be judged, or until there are so many


class Monitor(Struct):
    board: Board = field(default_factory=Board)
    views: Views = field(default_factory=Views)
    mix: Mix = field(default_factory=Mix)
    accuracy: Accuracy = field(default_factory=Accuracy)
    estimate: Estimate = field(default_factory=Estimate)
    errors: Errors = field(default_factory=Errors)
    forgetting: Forgetting = field(default_factory=Forgetting)
    verdicts: Array = field(default_factory=lambda: np.empty(0, OUTCOME))  # not yet judged
    classes: list[Label | None] = []  # None for one that was merged into another
    longest_stride: float = TILE  # for records of this size and rate
    stirred_at: int = 0  # the last look at which something seemed odd

    @property
    def estimated_accuracy(self) -> float | None:
        return self.estimate.value

    def stride(self, at: int) -> int:
        """How many records may pass before the next look: more on a stream that is long, quick and calm."""
        records = min(self.longest_stride, at // 128, (at - self.stirred_at) // 2)
        return max(1, int(records) // TILE) * TILE

    def observe(
        self,
        at: int,
        digest: ScoredBatch,
        verdicts: Array,
        learner: Learner,
        names: Mapping[int, str],
        settings: MonitoringSettings,
    ) -> list[Alarm]:
        """Take in the records, and the labels, that came since the last look; `at` records have been read."""
        look = Look(self._tick(at, digest.records), digest, learner, self.board, names, settings.self_repair)
        if learner.classes.names.count(None) != self.classes.count(None):  # What was a mistake may be none now.
            self.accuracy, self.forgetting, self.verdicts, self.mix.round = (
                Accuracy(),
                Forgetting(),
                self.verdicts[:0],
                -1,
            )
            self.errors.mended(at)
        self.classes, benched = learner.classes.names, learner.benched
        self.views.watch(look, verdicts["position"])
        if learner.benched != benched:
            self.errors.mended(at)
            self.forgetting = Forgetting()  # Its rows would not be mended with the learner's.
        if look.repair and self.forgetting.review(learner):
            self.errors.mended(at)
        self.mix.watch(look, self.views)
        self.estimate.see(look)
        self.verdicts = np.concatenate([self.verdicts, verdicts])
        wait = min(at // 128, LABEL_STRIDES * self.stride(at)) * (1 if len(self.verdicts) else 4)
        if at - self.estimate.fitted_at >= wait or len(self.verdicts) >= LABEL_BATCH:
            self._judge(look)
        self.estimate.update(at)
        if self.board.changes or self.views.restless or self.mix.envelope.run:
            self.stirred_at = at
        return self.board.news()

    def status(self) -> MonitorStatus:
        precision, recall = (
            {
                str(self.classes[c]): share
                for c, share in self.accuracy.by_class(side).items()
                if self.classes[c] is not None
            }
            for side in ("served", "label")
        )
        return MonitorStatus(
            views=self.views.status(),
            alarms=self.board.standing,
            accuracy=self.accuracy.share_right("served"),
            twin_accuracy=self.accuracy.share_right("twin"),
            estimated_accuracy=self.estimate.value,
            estimated_interval=self.estimate.interval,
            balanced_accuracy=sum(recall.values()) / len(recall) if recall else None,
            precision=precision,
            recall=recall,
        )

    def _tick(self, at: int, records: Records) -> Moment:
        latest = sorted(filter(isfinite, records.times[-5:].tolist()))  # their median, since any one clock may be wrong
        then, now = self.board.now, Moment(at, latest[len(latest) // 2] if latest else None)
        seconds, size = max(now.seconds_since(then) or 0, 1e-9), max(records.nbytes, 1)
        self.longest_stride = min(LONGEST_STRIDE, len(records) * min(LONGEST_WAIT / seconds, STRIDE_BYTES / size))
        self.board.now = now
        return now

    def _judge(self, look: Look) -> None:
        """Hold the new labels against what was served."""
        labels, self.verdicts, selection = self.verdicts, self.verdicts[:0], look.learner.propensity
        self.accuracy.receive(labels)
        labels = labels[labels["audit"]] if self.accuracy.audited else labels
        if len(labels):
            self.errors.see(labels, *self.estimate.usual_doubt(labels["position"]))
            if self.errors.risen:
                self._answer_errors(look)
        self.accuracy.weigh(selection, complaints=selection.only_mistakes and not self.errors.risen)
        self.estimate.fit(self.accuracy.sample, self.accuracy.weights, look.now.at)

    def _answer_errors(self, look: Look) -> None:
        errors, views = self.errors, self.views
        if not self.board.find("error"):
            self.board.sound("error", None, errors.finding([str(name) for name in self.classes]))
        if why := errors.ending():
            self.board.clear("error", None, why)
            return
        if not look.repair or views.one_is_broken(look):
            return
        familiar = not (views.wander or any(view.moved for view in views.by_name.values()))
        if self.forgetting.forget(look.learner, errors.held, familiar):
            errors.mended(look.now.at)
            views.agreement.forget(views.by_name)
            views.troubled_at = look.now.at
