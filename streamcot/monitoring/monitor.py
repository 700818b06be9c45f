"""The monitor: windowed statistics in, alarms and repairs out."""

from math import isfinite

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array, Label, Records
from streamcot.learning.windows import OUTCOME
from streamcot.monitoring.accuracy import Accuracy
from streamcot.monitoring.alarms import Alarm, Board, Moment
from streamcot.monitoring.check import Check
from streamcot.monitoring.errors import Errors
from streamcot.monitoring.estimate import Estimate
from streamcot.monitoring.mix import Mix
from streamcot.monitoring.status import MonitorStatus
from streamcot.monitoring.views import Views
from streamcot.scoring.scorer import TILE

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

    def watch_views(self, check: Check, mended: list[str]) -> bool:
        """True if classes were merged since the last check: what was a mistake may be none now."""
        if merged := check.learner.classes.count(None) != self.classes.count(None):
            self.accuracy, self.verdicts, self.mix.round = Accuracy(), self.verdicts[:0], -1
            self.errors.mended(check.now.at)
        self.classes = check.learner.classes
        self.views.watch(check, mended)
        return merged

    def watch_predictions(self, check: Check, outcomes: Array) -> bool:
        """True if new labels were held against them."""
        at, judged = check.now.at, False
        self.mix.watch(check, self.views)
        self.estimate.see(check)
        self.verdicts = np.concatenate([self.verdicts, outcomes])
        wait = min(at // 128, LABEL_STRIDES * self.stride(at)) * (1 if len(self.verdicts) else 4)
        if at - self.estimate.fitted_at >= wait or len(self.verdicts) >= LABEL_BATCH:
            judged = self._judge(check)
        self.estimate.update(at)
        return judged

    def news(self) -> list[Alarm]:
        if self.board.changes or self.views.restless or self.mix.envelope.run:
            self.stirred_at = self.board.now.at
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

    def tick(self, at: int, records: Records) -> Moment:
        latest = sorted(filter(isfinite, records.times[-5:].tolist()))  # their median, since any one clock may be wrong
        then, now = self.board.now, Moment(at, latest[len(latest) // 2] if latest else None)
        seconds, size = max(now.seconds_since(then) or 0, 1e-9), max(records.nbytes, 1)
        self.longest_stride = min(LONGEST_STRIDE, len(records) * min(LONGEST_WAIT / seconds, STRIDE_BYTES / size))
        self.board.now = now
        return now

    def _judge(self, check: Check) -> bool:
        """Hold the new labels against what was served."""
        labels, self.verdicts, selection = self.verdicts, self.verdicts[:0], check.learner.propensity
        self.accuracy.receive(labels)
        labels = labels[labels["audit"]] if self.accuracy.audited else labels
        if len(labels):
            self.errors.see(labels, *self.estimate.usual_doubt(labels["position"]))
            if self.errors.risen:
                if not self.board.find("error"):
                    self.board.sound("error", None, self.errors.finding([str(name) for name in self.classes]))
                if why := self.errors.ending():
                    self.board.clear("error", None, why)
        self.accuracy.weigh(selection, complaints=selection.only_mistakes and not self.errors.risen)
        self.estimate.fit(self.accuracy.sample, self.accuracy.weights, check.now.at)
        return bool(len(labels))
