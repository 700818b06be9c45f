"""The learner: owns the windows and the panel, decides when to learn, and publishes models."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np
from msgspec import Struct, field, structs

from streamcot.events.batch import Array, JoinedLabel, Records, view_name
from streamcot.events.identity import canonical
from streamcot.features.spaces import having
from streamcot.learning import river
from streamcot.learning.classes import Classes
from streamcot.learning.diagnostics import Diagnosis
from streamcot.learning.evidence import COMPANIONS, EVIDENCE, Evidence
from streamcot.learning.kernel import anchors, kernel_ridge
from streamcot.learning.panel import Member, Panel, Seat, opinions, pad_classes
from streamcot.learning.priors import estimate_mix, has_rare_class, novelty
from streamcot.learning.rounds import Round
from streamcot.learning.rulings import Rulings
from streamcot.learning.schedule import Schedule
from streamcot.learning.selection import Selection
from streamcot.learning.status import LearningStatus
from streamcot.learning.swing import LATEST, Swings
from streamcot.learning.windows import NOTE, Pool, Window, corrected, joined, renumbered, trimmed
from streamcot.scoring.model import Model, featurise
from streamcot.scoring.scorer import MERGED, ScoredBatch, score
from streamcot.settings.learning import LearningSettings
from streamcot.settings.output import OutputSettings

CALIBRATED = ("joint", "linear")  # the learners whose heads need no referee to be calibrated
POOL_CELLS = 300_000  # records times classes; a larger pool costs much and gives each class little


class Verdict(Struct, frozen=True):
    """A label held against what was served for its record."""

    position: int  # how many records came before its record
    label: int
    served: int
    twin: int
    confidence: float
    audit: bool
    weight: float


class Learner(Struct):
    classes: Classes = field(default_factory=Classes)
    known: int = 0  # how many of the classes have had a label take effect
    positive: tuple[str, float] | None = None  # the positive class's canonical spelling, and its threshold
    waiting: list[Window] = []  # labels that have come, and take effect at the next update
    labelled: Window = field(default_factory=Window)
    pool: Pool = field(default_factory=Pool)
    latest: Array = field(default_factory=lambda: np.empty((0, 0), np.float32))  # probabilities just served
    swings: Swings = field(default_factory=Swings)
    selection: Selection = field(default_factory=Selection)
    evidence: Evidence = field(default_factory=Evidence)
    panel: Panel = field(default_factory=Panel)
    kernel: Seat | None = None
    rulings: Rulings = field(default_factory=Rulings)
    benched: list[str] = []
    model: Model = field(default_factory=Model)
    schedule: Schedule = field(default_factory=Schedule)
    shaken: bool = False  # the panel no longer fits the windows: a round cannot wait
    updated_at: int = 0  # records read when labels last took effect
    diagnosis: Diagnosis = field(default_factory=Diagnosis)
    labels: int = 0
    rounds: int = 0
    pseudo_labels: dict[str, int] = {}
    failures: dict[str, int] = {}

    def configure(self, learning: LearningSettings, output: OutputSettings) -> None:
        """Take the settings that this start brings."""
        for teacher in learning.river.values():
            river.build(teacher)  # so that a wrong name stops the start, not a round
        before, merged = (self.positive, self.classes.names), self.classes.rename(learning.rename)
        if learning.frozen:
            self.rulings.served = structs.replace(self.rulings.served, tilt=0.0)
            self.model = structs.replace(self.model, shift=np.zeros_like(self.model.shift))
        self.positive = None
        if output.positive is not None:
            self.positive = canonical(self.classes.renamed(output.positive)), output.threshold
        if merged:
            self.labelled, self.waiting = renumbered(joined([self.labelled, *self.waiting]), self.classes.merged), []
            self.known, self.evidence, self.selection = len(self.classes.names), Evidence(), Selection()
            self.adopt(*self.round(self.round_at, learning)())
        elif self.known and (self.positive, self.classes.names) != before:
            self._publish(steps=0)

    def see(self, digest: ScoredBatch, position: int) -> None:
        self.selection.see(digest.served, position)
        self.pool.add(digest.records, position)
        self.latest = digest.probabilities[-LATEST:]
        if self.latest.shape[1] > 1 and digest.served["label"][-LATEST:].min() >= 0:
            self.swings.see(self.latest, self.model.shift, position + len(digest.served))
            shift = self.swings.shift(self.rulings.served.tilt, len(self.model.classes))
            self.model = structs.replace(self.model, shift=shift)

    def receive(self, examples: Sequence[JoinedLabel]) -> list[Verdict]:
        """Take labels whose positions are known. They take effect at the next update."""
        verdicts = []
        for _, group in groupby(examples, lambda example: id(example.records)):
            notes, rows = [], []
            for example in group:
                label, served = self.classes.number(example.label), example.served or (-1, -1, 0.0)
                assert label is not None and example.position is not None
                if merged := self.classes.merged:
                    served = merged.get(served[0], served[0]), merged.get(served[1], served[1]), served[2]
                if served[0] >= 0 and not example.corrects:
                    verdicts.append(Verdict(example.position, label, *served, example.audit, example.weight))
                notes.append((example.position, label, example.weight, example.corrects, example.audit, *served[::2]))
                rows.append(example.row)
            self.waiting.append(Window(example.records.take(np.array(rows)), np.array(notes, NOTE)))
            self.schedule.count(self.waiting[-1].notes)
        self.labels += len(examples)
        return verdicts

    def patience(self) -> int:
        """How many more labels may wait for an update: the more are known, the less each one changes."""
        held = len(self.labelled)
        return max(held // 64, (held - 400) // 16) - sum(map(len, self.waiting))

    def overdue(self, at: int) -> bool:
        return at - self.updated_at >= max(256, at // 16)

    def rest(self) -> None:
        """The stream leaves time to spare, so a round is worth it for fewer labels."""
        self.schedule.idle = True

    def update(self, at: int, frozen: bool) -> None:
        """Let the waiting labels judge the panel, then take effect."""
        if not self.waiting:
            return
        new, self.waiting, self.updated_at = joined(self.waiting), [], at
        self.selection.receive(new.notes)
        judged = new.take(np.flatnonzero(new.notes["label"] < self.known)[-EVIDENCE:])
        self.known, seated = max(self.known, int(new.notes["label"].max()) + 1), len(self.panel.priors)
        self.shaken |= self.known - seated > seated**1.5 / 100  # Among many, the kernel ridge serves a new class.
        if len(judged) and self.seats:
            self.evidence = self.evidence.extended(self._hear(judged), self.known)
        self.labelled = trimmed(corrected(joined([self.labelled, new])))
        if not frozen:
            self._refit_kernel()
            self._publish(steps=1)

    def round_due(self, at: int) -> bool:
        return bool(len(self.labelled) or self.waiting) and (self.shaken or self.schedule.due(at, self.known))

    @property
    def round_at(self) -> int:
        """Records read when the last round began."""
        return self.schedule.at

    def round(self, at: int, settings: LearningSettings) -> Round:
        self.schedule, self.shaken = self.schedule.after_round(at, len(self.labelled), self.shaken), False
        self.selection.refresh()
        pool, typical = self.pool.frozen()
        if (step := len(pool) // max(512, POOL_CELLS // self.known) + 1) > 1:
            pool, typical = pool.take(slice(None, None, step)), typical[::step]
        priors, trust = estimate_mix(self.labelled.notes, self.selection, self.known)
        return Round(self.labelled, pool, typical, priors, trust, self.benched, self.panel, self.evidence, settings)

    def adopt(self, panel: Panel, diagnosis: Diagnosis) -> None:
        if {*panel.core} < {*self.panel.core}:
            self.evidence = self.evidence.narrowed(panel.core)
        self.panel, self.diagnosis, self.rounds = panel, diagnosis, self.rounds + 1
        taught = Counter({view_name(view): count for view, count in panel.pseudo_labels.items()})
        self.pseudo_labels = dict(taught + Counter(self.pseudo_labels))
        self.failures = dict(Counter(panel.failed) + Counter(self.failures))
        self._refit_kernel()
        self.rulings.weigh_views(panel.seats, self._fair_evidence())
        self._publish(steps=2)

    def bench(self, views: list[str]) -> None:
        """From now on exactly these views have no say. They keep a label of their own, and their peers teach them."""
        self.benched, self.shaken = sorted(views), True
        self._publish(steps=2)

    def edit(self, edit: Callable[[Records, Array], Records]) -> None:
        """Rewrite the views of the records in the windows. `edit` is given records and their positions."""
        self.waiting = [window.edited(edit) for window in self.waiting]
        self.labelled = self.labelled.edited(edit)
        self.pool.edit(edit)
        self.shaken = True

    def forget(self, since: int, classes: Sequence[int] | None = None) -> None:
        """Drop the labels of the records before this position: of these classes, or of all."""
        labelled = joined([self.labelled, *self.waiting])
        old = labelled.notes["position"] < since
        if classes is not None:
            old &= np.isin(labelled.notes["label"], classes)
        self.labelled, self.waiting = labelled.take(np.flatnonzero(~old)), []
        self.known = max(self.known, int(self.labelled.notes["label"].max(initial=-1)) + 1)
        self.evidence, self.rulings, self.shaken = Evidence(), Rulings(), True
        if classes is None:
            self.pool.start = min(since, self.updated_at - 512)

    @property
    def seats(self) -> list[Seat]:
        return [*self.panel.seats, *([self.kernel] if self.kernel else [])]

    def _hear(self, judged: Window) -> Evidence:
        logits = opinions(self.seats, featurise(self.panel.maps, judged.records), self.known)
        swings = self.swings.at(judged.notes["position"], self.known)
        companions = self.latest[:: max(1, len(self.latest) // (COMPANIONS * len(judged)))]
        return Evidence(judged.notes, logits, swings, score(self.model, judged.records).probabilities, companions)

    def _fair_evidence(self) -> Evidence:
        """Labels of mistakes alone would speak against every member that agrees with what was served."""
        return self.evidence.audited() if self.selection.only_mistakes else self.evidence

    def _refit_kernel(self) -> None:
        self.kernel, kernel = None, self.panel.kernel
        latest = self.labelled.take(anchors(self.labelled.notes))
        if kernel and all(view in latest.records.views for view in kernel.views):
            features = featurise({view: self.panel.maps[view] for view in kernel.views}, latest.records)
            if having(features, kernel.views).any():
                space, head = kernel_ridge(kernel, features, latest.notes, self.known)
                self.kernel = Seat(space, [Member("kernel", None, head)])

    def _publish(self, steps: int) -> None:
        away = {*self.benched, *self.panel.gone}
        serving = [member for seat in self.seats if away.isdisjoint(seat.space.views) for member in seat.members]
        if has_rare_class(self.labelled.notes, self.panel.priors):
            serving = [member for member in serving if member.learner in CALIBRATED] or serving
        self.rulings.weigh_panel(serving, self._fair_evidence(), steps)
        k = self.known
        names, offsets = self.classes.names[:k], pad_classes(self.panel.offsets, k)
        positive = self.classes.numbers.get(self.positive[0], k) if self.positive else k
        self.model = Model(
            version=self.model.version + 1,
            classes=names,
            log_priors=np.log(pad_classes(self.panel.priors, k) + 1e-4) - offsets,
            bias=np.where([name is None for name in names], np.float32(MERGED), offsets + self.rulings.biases(k)),
            shift=self.swings.shift(self.rulings.served.tilt, k),
            novelty=novelty(self.labelled.notes),
            decision=(positive, self.positive[1]) if self.positive and positive < k else None,
            maps=self.panel.maps,
            blocks=self.rulings.blocks(self.seats, k),
            core=self.panel.core,
            overlap=self.rulings.overlap,
            benched=self.benched,
        )

    def status(self) -> LearningStatus:
        return LearningStatus(
            model=self.model.version,
            classes=self.model.classes,
            priors=pad_classes(self.panel.priors, self.known)[: len(self.model.classes)].tolist(),
            labels_learned=self.labels,
            labels_held=len(self.labelled),
            pool_held=len(self.pool),
            skewed=self.selection.skewed,
            rounds=self.rounds,
            failures=self.failures,
            weights=self.rulings.shares(),
            pseudo_labels=self.pseudo_labels,
            pseudo_label_precision={view_name(view): p for view, p in self.diagnosis.precision.items()},
            risk=self.diagnosis.risk,
            gamma=self.diagnosis.gamma,
            independence=self.diagnosis.independence,
        )
