"""The monitor: scored batches and labelled outcomes in, alarms and accuracy out. It changes nothing else."""

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array, Label, Records
from streamcot.events.clock import VOTERS, Clock
from streamcot.features.products import TILE
from streamcot.learning.windows import OUTCOME
from streamcot.monitoring.accuracy.estimate import Estimate
from streamcot.monitoring.accuracy.measured import Accuracy, appended
from streamcot.monitoring.alarms import Alarm, AlarmSet, Moment
from streamcot.monitoring.baseline import LASTING
from streamcot.monitoring.check import Check
from streamcot.monitoring.detectors.agreement import AgreementDetector
from streamcot.monitoring.detectors.errors import ErrorDetector
from streamcot.monitoring.detectors.mix import WINDOW, MixDetector
from streamcot.monitoring.detectors.novelty import NoveltyDetector
from streamcot.monitoring.detectors.views import Views
from streamcot.monitoring.status import MonitorStatus

LONGEST_STRIDE = 4096  # records
LONG = 32_768  # records, from which the stride grows with their square
STRIDE_BYTES = 8 << 20  # of them, which are held until the next check
LONGEST_WAIT = 60.0  # seconds of event time that a stride may span
LABEL_STRIDES, LABEL_BATCH = 4, 256  # on a long stream, labels wait this long to be judged, or until there are so many


class Monitor(Struct):
    clock: Clock = field(default_factory=Clock)
    alarms: AlarmSet = field(default_factory=AlarmSet)
    views: Views = field(default_factory=Views)
    mix: MixDetector = field(default_factory=MixDetector)
    novelty: NoveltyDetector = field(default_factory=NoveltyDetector)
    errors: ErrorDetector = field(default_factory=ErrorDetector)
    accuracy: Accuracy = field(default_factory=Accuracy)
    estimate: Estimate = field(default_factory=Estimate)
    outcomes: Array = field(default_factory=lambda: np.empty(0, OUTCOME))  # not yet judged
    classes: list[Label | None] = []  # None for one that was merged into another
    longest_stride: float = TILE  # for records of this size and rate
    unsettled_at: int = 0  # the last check at which an alarm changed state, or seemed about to
    fault_at: int = 0  # and at which a view's fault, or a repair, may have changed the predictions

    @property
    def estimated_accuracy(self) -> float | None:
        return self.estimate.value

    def stride(self, at: int) -> int:
        """How many records may pass before the next check: more on a stream that is long, quick and calm."""
        records = min(self.longest_stride, at / 128 * max(at / LONG, 1), (at - self.unsettled_at) // 2)
        return max(1, int(records) // TILE) * TILE

    def tick(self, at: int, records: Records) -> Moment:
        """Begin a check of these records, with which `at` have been read."""
        then, timed = self.alarms.now, np.isfinite(records.times[-1])
        now = Moment(at, float(self.clock.read(records.times[-VOTERS:])[-1]) if timed else then.time)
        seconds, size = max(now.seconds_since(then) or 0, 1e-9), max(records.nbytes, 1)
        self.longest_stride = min(LONGEST_STRIDE, len(records) * min(LONGEST_WAIT / seconds, STRIDE_BYTES / size))
        self.alarms.now = now
        return now

    def observe(self, check: Check) -> None:
        at = check.now.at
        if check.learner.classes.count(None) > self.classes.count(None):  # What was a mistake may be none now.
            self.forget_classes(at)
        self.classes = check.learner.classes
        self.views.see(check, self.alarms)
        if self._has_fault(at):
            self.fault_at = at
        self._alarm_prior(check)
        self.estimate.see(check)
        self.outcomes = appended(self.outcomes, check.outcomes, len(self.outcomes) + len(check.outcomes))
        wait = min(at // 128, LABEL_STRIDES * self.stride(at)) * (1 if len(self.outcomes) else 4)
        if at - self.estimate.fitted_at >= wait or len(self.outcomes) >= LABEL_BATCH:
            self._judge(check)
        self.estimate.update(at, self.novelty.share, self.accuracy.labels)
        if self.views.unsettled or self.mix.baseline.run:
            self.unsettled_at = at

    def take_changes(self) -> list[Alarm]:
        if self.alarms.changes:
            self.unsettled_at = self.alarms.now.at
        return self.alarms.take_changes()

    def model_repaired(self) -> None:
        """Earlier predictions no longer say how good the model is."""
        self.fault_at = self.unsettled_at = self.alarms.now.at
        self.errors.restart(self.alarms.now.at)

    def accept(self, view: str | None, why: str) -> None:
        """Take a view as it is now for usual; with None, all that the alarms without a view are about."""
        views, alarms = self.views, self.alarms
        if view is not None:
            views.agreement.forget([view])
            views.accept(view, alarms, why)
            return
        for name in [name for name, each in views.by_name.items() if each.joint_shift]:
            views.accept(name, alarms, why)
        if alarms.find("agreement"):
            views.agreement.forget(views.serving)
        if alarms.find("prior"):
            self.mix.accept(alarms.now.at)
            self.novelty.accept()
        if alarms.find("error"):
            self.errors.accept()
        for alarm in alarms.standing:
            alarms.clear(alarm.kind, None, why)

    def forget_classes(self, at: int) -> None:
        """Drop all that holds class numbers, since they have changed their meaning."""
        self.accuracy, self.estimate, self.outcomes = Accuracy(), Estimate(), self.outcomes[:0]
        self.errors, self.mix = ErrorDetector(since=at, risen=self.errors.risen), MixDetector(self.mix.since)
        self.views.agreement = AgreementDetector()
        self.novelty.accept()
        for view in self.views.by_name.values():
            view.inputs.forget_classes()

    def status(self) -> MonitorStatus:
        precision, recall = (
            {str(self.classes[c]): share for c, share in shares.items() if self.classes[c] is not None}
            for shares in map(self.accuracy.by_class, ("served", "label"))
        )
        return MonitorStatus(
            views=self.views.status(),
            alarms=self.alarms.standing,
            accuracy=self.accuracy.share_right("served"),
            accuracy_labels=self.accuracy.latest,
            twin_accuracy=self.accuracy.share_right("twin"),
            estimated_accuracy=self.estimate.value,
            estimated_interval=self.estimate.interval,
            balanced_accuracy=sum(recall.values()) / len(recall) if recall else None,
            precision=precision,
            recall=recall,
            confusion=self.accuracy.confusion(),
            time=self.alarms.now.time,
        )

    def _has_fault(self, at: int) -> bool:
        """Whether a view has a fault that repair has not yet answered, and that is not old enough to be harmless."""
        views = self.views
        for name, view in views.by_name.items():
            alarm = self.alarms.find("missing", name) or self.alarms.find("input", name)
            serves = view.weight and view.presence.share
            if view.presence.baseline.run or (alarm and serves and at - alarm.at < LASTING[0]):
                return True
        return views.agreement.at_chance(views.serving)

    def _alarm_prior(self, check: Check) -> None:
        mix, novelty, views = self.mix, self.novelty, self.views.by_name
        mix.see(check, self.fault_at)
        distances = {views[name].key: views[name].inputs.distances for name in self.views.serving}
        novelty.see(check, distances, after_fault=check.now.at - self.fault_at <= TILE)
        # A known class that suddenly moves a view's inputs is a prior shift, and no fault of that view.
        sudden = check.now.at - max([0, *(view.inputs.explained_at for view in views.values())])
        alarms, standing = self.alarms, self.alarms.find("prior")
        # Where all views have moved, the predictions follow, and one alarm will do.
        joint, novel = alarms.find("input"), novelty.baseline.episode
        if novel and check.now.at - novel.at < WINDOW / 2 and not (standing or joint or self.views.unsettled):
            alarms.raise_("prior", None, novelty.finding())
        elif (sudden == 0 or (mix.baseline.episode and not (standing or joint))) and alarms.may_repeat:
            alarms.raise_("prior", None, mix.finding(self.classes, sudden == 0))
        elif not (mix.baseline.episode or novelty.baseline.episode or mix.baseline.run or sudden <= WINDOW):
            alarms.clear("prior", None, "The mix of classes is as it was, or has stayed and is now usual.")

    def _judge(self, check: Check) -> None:
        """Compare the new labels with what was served."""
        labels, self.outcomes, errors = self.outcomes, self.outcomes[:0], self.errors
        self.accuracy.receive(labels)
        labels = labels[labels["audit"]] if self.accuracy.audited else labels
        if len(held := check.learner.labelled.notes["position"]):
            # A late label of a record that a far younger model predicted says nothing of a change.
            labels = labels[labels["position"] >= np.quantile(held[:: len(held) // 256 + 1], 0.25)]
        if len(labels):
            errors.see(labels, *self.estimate.usual_doubt(labels["position"]))
            if errors.risen and not self.alarms.find("error"):
                self.alarms.raise_("error", None, errors.finding([str(name) for name in self.classes]))
            if errors.risen and (why := errors.ending()):
                self.alarms.clear("error", None, why)
        propensity = check.learner.propensity
        self.accuracy.weigh(propensity, complaints=propensity.only_mistakes and not errors.risen)
        self.estimate.fit(self.accuracy.sample, self.accuracy.weights, check.now.at)
