"""The learner: owns the windows and the stacked ensemble, decides when to learn, and publishes models.

A label is first received, and waits. An *update* scores the waiting labels with every member, adds them to the window
and refreshes the stack weights. A *refit* fits the feature maps and every method anew.
"""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec import Struct, field, structs

from streamcot.events.batch import Array, JoinedLabel, Records, view_name
from streamcot.events.identity import canonical
from streamcot.learning.classes import Classes
from streamcot.learning.commands import (
    Command,
    DropRows,
    ExcludeViews,
    ForgetLabels,
    RemapRows,
    RestoreLabels,
    screened,
)
from streamcot.learning.diagnostics import Diagnosis, training_coefficients
from streamcot.learning.ensemble.stack import Stack
from streamcot.learning.ensemble.stacker import Stacker
from streamcot.learning.methods import river
from streamcot.learning.online.learner import OnlineLearner
from streamcot.learning.outcomes import outcomes_of, window_of
from streamcot.learning.pool import Pool
from streamcot.learning.prior_shift import LATEST, PriorShift
from streamcot.learning.priors import estimate_mix
from streamcot.learning.propensity import LabelPropensity
from streamcot.learning.refit import RefitJob, Refitted
from streamcot.learning.schedule import Schedule
from streamcot.learning.status import LearningStatus
from streamcot.learning.summary import LearnerSummary
from streamcot.learning.training_set import Inputs
from streamcot.learning.windows import Window, corrected, joined, renumbered, trimmed
from streamcot.learning.young import Young, rewritten
from streamcot.scoring.model import Model, pad_classes
from streamcot.scoring.scorer import ScoredBatch, score
from streamcot.settings.learning import LearningSettings
from streamcot.settings.output import OutputSettings

POOL_CELLS = 300_000  # records times classes; a larger pool costs much and gives each class little


class Learner(Struct):
    classes: Classes = field(default_factory=Classes)
    known: int = 0  # how many of the classes have had a label take effect
    positive: tuple[str, float] | None = None  # the positive class's canonical spelling, and its threshold
    waiting: list[Window] = []  # labels that have come, and take effect at the next update
    labelled: Window = field(default_factory=Window)
    pool: Pool = field(default_factory=Pool)
    latest: Array = field(default_factory=lambda: np.empty((0, 0), np.float32))  # probabilities just served
    prior_shift: PriorShift = field(default_factory=PriorShift)
    propensity: LabelPropensity = field(default_factory=LabelPropensity)
    stack: Stack = field(default_factory=Stack)
    online: OnlineLearner = field(default_factory=OnlineLearner)
    young: Young = field(default_factory=Young)
    benched: list[str] = []
    model: Model = field(default_factory=Model)
    schedule: Schedule = field(default_factory=Schedule)
    data_version: int = 0  # raised by whatever outdates the ensemble: a command, or a new class
    fitted_version: int = 0  # the data version that the ensemble's refit began from
    fitted_labels: int = 0  # how many labels had come by then
    updated_at: int = 0  # records read when labels last took effect
    diagnosis: Diagnosis = field(default_factory=Diagnosis)
    labels: int = 0
    refits: int = 0
    pseudo_labels: dict[str, int] = {}
    failures: dict[str, int] = {}

    def configure(self, learning: LearningSettings, output: OutputSettings) -> None:
        """Take the settings that this start brings."""
        for teacher in learning.river.values():
            river.build(teacher)  # so that a wrong name stops the start, not a refit
        before, merged = (self.positive, self.classes.names), self.classes.rename(learning.rename)
        if learning.frozen:
            self.stack.stacker.served = structs.replace(self.stack.stacker.served, shift_coefficient=0.0)
            self.model = structs.replace(self.model, shift=np.zeros_like(self.model.shift))
            self.online.stacker.serving = False
        self.positive = None
        if output.positive is not None:
            self.positive = canonical(self.classes.renamed(output.positive)), output.threshold
        if merged:
            self.labelled, self.waiting = renumbered(joined([self.labelled, *self.waiting]), self.classes.merged), []
            self.known = len(self.classes.names)
            self.propensity, self.online = LabelPropensity(), OnlineLearner()
            self.stack.reset_prequential()
            self.adopt(self.refit(self.schedule.at, learning)())
        elif self.known and (self.positive, self.classes.names) != before:
            self._publish(steps=0)

    def see(self, scored: ScoredBatch, position: int) -> None:
        """Take the records that were served from this position on."""
        self.propensity.see(scored.served, position)
        self.pool.add(scored.records, position)
        self.latest = scored.probabilities[-LATEST:]
        if self.latest.shape[1] > 1 and scored.served["label"][-LATEST:].min() >= 0:
            self.prior_shift.see(self.latest, self.model.shift, position + len(scored.served))
            shift = self.prior_shift.bias(self.stack.stacker.served.shift_coefficient, len(self.model.classes))
            self.model = structs.replace(self.model, shift=shift)

    def cotrain(self, records: Records, at: int, settings: LearningSettings) -> None:
        """One step of incremental co-training, on the records that `see` has just been given."""
        paused = self.schedule.paused(at)
        taught = self.online.cotrain(self.model, records, self.pool.recent, self.fitted_labels, paused, settings)
        self._count_pseudo_labels(taught)
        if (head := self.online.discriminant) is not self.model.discriminant:
            self.model = structs.replace(self.model, version=self.model.version + 1, discriminant=head)

    def receive(self, labels: Sequence[JoinedLabel], at: int) -> Array:
        """Take labels whose positions are known, to wait for the next update. Returns the OUTCOMEs that they settle."""
        outcomes = outcomes_of(labels, self.classes)
        self.waiting.append(window := window_of(labels, outcomes))
        notes = window.notes
        self.schedule.count(notes, at)
        if (default := self._default) is not None:
            self.schedule.count_early(notes[self.young.arrived_at(notes["position"]) < 0.5], default)
        self.labels += len(labels)
        return outcomes[(notes["served"] >= 0) & ~notes["corrects"] & ~self.young.has(notes["position"])]

    def mature(self, young: Young, settled: Sequence[JoinedLabel]) -> Array:
        """Take the periods whose wait is not over. Returns the OUTCOMEs of labels that were received while young."""
        self.young, outcomes = young, outcomes_of(settled, self.classes)
        self.schedule.turns += 1
        return outcomes[outcomes["served"] >= 0]

    def may_wait(self) -> int:
        """How many more labels may wait for an update: the more are known, the less each one changes."""
        held = len(self.labelled)
        return max(held // 64, (held - 400) // 16) - sum(map(len, self.waiting))

    def update_due(self, at: int) -> bool:
        """While incremental co-training is served, labels wait only for the next check, since they may refute it."""
        return self.online.discriminant is not None or at - self.updated_at >= max(256, at // 16)

    def update(self, at: int, frozen: bool) -> None:
        """Score the waiting labels with every member, then add them to the window."""
        if not self.waiting:
            return
        new, self.waiting, self.updated_at = joined(self.waiting), [], at
        self.propensity.receive(new.notes)
        stack = self.stack
        tested = new.take(np.flatnonzero(new.notes["label"] < self.known)[-stack.most_tested(self.known) :])
        self.known, fitted = max(self.known, int(new.notes["label"].max()) + 1), len(stack.ensemble.priors)
        if self.known - fitted > fitted**1.5 / 100:  # Among many classes, the kernel ridge serves a new one.
            self.data_version += 1
        if len(tested) and stack.groups:
            shifts = self.prior_shift.at(tested.notes["position"], self.known)
            stack.test(tested, shifts, score(self.model, tested.records).probabilities, self.latest, len(self.labelled))
            self.online.test(self.model, tested)
        self.labelled = trimmed(corrected(joined([self.labelled, new])), by_class=not self.young.starts)
        if not frozen:
            stack.update(self.labelled, self.known)
            self._publish(steps=1)

    @property
    def up_to_date(self) -> bool:
        return self.fitted_version == self.data_version

    def refit_due(self, at: int) -> bool:
        due = not self.up_to_date or self.schedule.due(at, self.known, bool(self.model.trees))
        return due and bool(len(self.labelled) or self.waiting)

    def refit(self, at: int, settings: LearningSettings) -> RefitJob:
        """Begin a refit. Run the job on any thread, and `adopt` its result."""
        self.schedule = self.schedule.after_refit(at, len(self.labelled), urgent=not self.up_to_date)
        self.propensity.refresh()
        pool, typical = self.pool.frozen()
        if (step := len(pool) // max(512, POOL_CELLS // self.known) + 1) > 1:
            pool, typical = pool.take(slice(None, None, step)), typical[::step]
        priors, trust = estimate_mix(self.labelled.notes, self.propensity, self.known)
        latest = self.stack.prequential.latest()
        b = training_coefficients(latest, priors, settings)
        labelled, pool = screened(self.labelled, self.model.gates), screened(pool, self.model.gates)
        inputs = Inputs(labelled, pool, typical, priors, trust, self.benched, settings, b)
        since = self.labels, len(self.labelled), not self.up_to_date, bool(self.young.starts)
        kept = {name: own for name, own in self.stack.ensemble.trees.items() if not self.stack.trees_due(name, *since)}
        reweigh = None
        if (default := self._default) is not None:
            reweigh = partial(
                rewritten, young=self.young, default=default, model=self.model, tested=self.stack.prequential
            )
        return RefitJob(inputs, self.data_version, self.stack.ensemble, latest, self.labels, kept, reweigh)

    def adopt(self, refitted: Refitted) -> None:
        ensemble, self.diagnosis, self.fitted_version = refitted.ensemble, refitted.diagnosis, refitted.data_version
        if not self.up_to_date:  # A command came while it ran, and its trees could outlast the refit that follows.
            ensemble = structs.replace(ensemble, trees={})
        self.refits, self.fitted_labels = self.refits + 1, refitted.received
        self._count_pseudo_labels(ensemble.pseudo_labels)
        self.failures = dict(Counter(ensemble.failed) + Counter(self.failures))
        self.stack.adopt(ensemble, self.labelled, self.known, self.propensity.only_mistakes)
        self._publish(steps=2)
        self.online.stacker.refresh(self.model)

    def apply(self, command: Command) -> None:
        """The one way in which repair changes the learner. The model follows at the next refit."""
        self.data_version += not isinstance(command, DropRows) or command.urgent
        match command:
            case ExcludeViews(views, gates):
                self.benched, self.model = sorted(views), structs.replace(self.model, gates=gates)
                self._publish(steps=2)
            case DropRows() | RemapRows():
                self.waiting = [window.edited(command) for window in self.waiting]
                self.labelled = self.labelled.edited(command)
                self.pool.edit(command)
                self.online.edit(command)
            case ForgetLabels(before, classes):
                self._forget(before, classes)
            case RestoreLabels(labels):
                labelled = joined([labels, self.labelled])
                self.labelled = labelled.take(np.argsort(labelled.notes["position"], kind="stable"))
        self.online.stacker.refresh(self.model)

    def summary(self) -> LearnerSummary:
        return LearnerSummary(
            model=self.model,
            classes=self.classes.names,
            labels=self.labels,
            labelled=self.labelled,
            pool=self.pool.frozen,
            prequential=self.stack.prequential.latest(),
            propensity=self.propensity,
            benched=self.benched,
            refits=self.refits,
            up_to_date=self.up_to_date,
        )

    def status(self) -> LearningStatus:
        return LearningStatus(
            model=self.model.version,
            classes=self.model.classes,
            priors=pad_classes(self.stack.ensemble.priors, self.known)[: len(self.model.classes)].tolist(),
            labels_learned=self.labels,
            labels_held=len(self.labelled),
            pool_held=len(self.pool),
            skewed=self.propensity.skewed,
            rounds=self.refits,
            failures=self.failures,
            weights=self.online.shares(self.stack.shares()),
            pseudo_labels=self.pseudo_labels,
            pseudo_label_precision={view_name(view): p for view, p in self.diagnosis.precision.items()},
            risk=self.diagnosis.risk,
            gamma=self.diagnosis.gamma,
            independence=self.diagnosis.independence,
        )

    def _count_pseudo_labels(self, counts: dict[str, int]) -> None:
        taught = Counter({view_name(view): count for view, count in counts.items()})
        self.pseudo_labels = dict(taught + Counter(self.pseudo_labels))

    @property
    def _default(self) -> int | None:
        """The class of the default label, once it has been received."""
        name = self.young.default
        return None if name is None else self.classes.numbers.get(canonical(self.classes.renamed(name)))

    def _forget(self, before: int, classes: list[int] | None) -> None:
        labelled = joined([self.labelled, *self.waiting])
        old = labelled.notes["position"] < before
        if classes is not None:
            old &= np.isin(labelled.notes["label"], classes)
        self.labelled, self.waiting = labelled.take(np.flatnonzero(~old)), []
        self.known = max(self.known, int(self.labelled.notes["label"].max(initial=-1)) + 1)
        self.stack.stacker, self.online.cotraining = Stacker(), None
        self.stack.reset_prequential()
        if classes is None:
            self.pool.start = min(before, self.updated_at - 512)

    def _publish(self, steps: int) -> None:
        """Move the stack weights by so many steps, and make the next model."""
        k = self.known
        positive = self.classes.numbers.get(self.positive[0], k) if self.positive else k
        model = Model(
            version=self.model.version + 1,
            classes=self.classes.names[:k],
            decision=(positive, self.positive[1]) if self.positive and positive < k else None,
            benched=self.benched,
            gates=self.model.gates,
        )
        model = self.stack.fold(model, self.labelled, steps, self.propensity.only_mistakes)
        self.online.follow(model)
        shift = self.prior_shift.bias(self.stack.stacker.served.shift_coefficient, k)
        self.model = structs.replace(model, shift=shift, discriminant=self.online.discriminant)
