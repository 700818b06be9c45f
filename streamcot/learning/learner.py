"""The learner: owns the windows and the panel, decides when to learn, and publishes models."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array, Example, Records, view_name
from streamcot.features.spaces import having
from streamcot.learning.classes import Classes
from streamcot.learning.diagnostics import Diagnosis
from streamcot.learning.kernel import ANCHORS, kernel_ridge
from streamcot.learning.panel import LABELS_ONLY, Member, Panel, Seat, fold, opinions, widened
from streamcot.learning.referee import COMPANIONS, Evidence, weigh
from streamcot.learning.rounds import Round
from streamcot.learning.selection import Selection
from streamcot.learning.status import LearningStatus
from streamcot.learning.windows import NOTE, Pool, Window, corrected, joined, trimmed
from streamcot.scoring.model import Model, featurise
from streamcot.scoring.scorer import Digest, score
from streamcot.settings.learning import LearningSettings, OutputSettings

GROWTH = 0.15
RECORDS = 1500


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
    waiting: list[Window] = []  # labels that have come, and take effect at the next update
    labelled: Window = field(default_factory=Window)
    pool: Pool = field(default_factory=Pool)
    latest: Array = field(default_factory=lambda: np.empty((0, 0), np.float32))  # probabilities just served
    evidence: Evidence = field(default_factory=Evidence)
    selection: Selection = field(default_factory=Selection)
    panel: Panel = field(default_factory=Panel)
    kernel: Seat | None = None
    weights: dict[str, float] = {}  # by member, for the served model
    twin_weights: dict[str, float] = {}
    own_weights: dict[str, float] = {}  # for each view on its own
    benched: list[str] = []
    model: Model = field(default_factory=Model)
    diagnosis: Diagnosis = field(default_factory=Diagnosis)
    labels: int = 0
    rounds: int = 0
    pseudo_labels: dict[str, int] = {}
    failures: dict[str, int] = {}
    updated_at: int = 0  # records read when labels last took effect
    labels_at_round: int = 0
    round_at: int = 0  # records read when the last round began
    shaken_at: int = 0  # and when the last one began that could not wait
    shaken: bool = False  # the panel no longer fits the windows: a round cannot wait

    def configure(self, learning: LearningSettings, output: OutputSettings) -> None:
        """Take the settings that this start brings."""

    def see(self, digest: Digest, position: int) -> None:
        self.selection.see(digest.served, position)
        self.pool.add(digest.records, position)
        self.latest = digest.probabilities[-64:]

    def receive(self, examples: Sequence[Example]) -> list[Verdict]:
        """Take labels whose positions are known. They take effect at the next update."""
        verdicts = []
        for _, group in groupby(examples, lambda example: id(example.records)):
            notes, rows = [], []
            for example in group:
                label, served = self.classes.number(example.label), example.served or (-1, -1, 0.0)
                assert label is not None and example.position is not None
                if served[0] >= 0 and not example.corrects:
                    verdicts.append(Verdict(example.position, label, *served, example.audit, example.weight))
                notes.append((example.position, label, example.weight, example.corrects, example.audit, *served[::2]))
                rows.append(example.row)
            self.waiting.append(Window(example.records.take(np.array(rows)), np.array(notes, NOTE)))
        self.labels += len(examples)
        return verdicts

    def patience(self) -> int:
        """How many more labels may wait for an update: the more are known, the less each one changes."""
        return len(self.labelled) // 64 - sum(map(len, self.waiting))

    def overdue(self, at: int) -> bool:
        return at - self.updated_at >= max(256, at // 64)

    def update(self, at: int, frozen: bool) -> None:
        """Let the waiting labels judge the panel, then take effect."""
        if not self.waiting:
            return
        new, self.waiting, self.updated_at = joined(self.waiting), [], at
        self.selection.receive(new.notes)
        judged = new.take(np.flatnonzero(new.notes["label"] < self.known))
        if new.notes["label"].max() >= self.known:
            self.known, self.shaken = int(new.notes["label"].max()) + 1, True
        if len(judged) and self.seats:
            logits = opinions(self.seats, featurise(self.panel.maps, judged.records), self.known)
            served = score(self.model, judged.records).probabilities
            companions = self.latest[:: max(1, len(self.latest) // (COMPANIONS * len(judged)))]
            self.evidence = self.evidence.extended(Evidence(judged.notes, logits, served, companions), self.known)
        self.labelled = trimmed(corrected(joined([self.labelled, new])))
        if not frozen:
            self._refit_kernel()
            self._publish(steps=1)

    def round_due(self, at: int) -> bool:
        if not len(self.labelled) and not self.waiting:
            return False
        grown = self.labels - self.labels_at_round >= GROWTH * min(self.labels_at_round, len(self.labelled)) + 0.5
        return self.shaken or grown or at - self.round_at >= max(RECORDS, (at - self.shaken_at) // 8)

    def round(self, at: int, settings: LearningSettings) -> Round:
        self.shaken_at = at if self.shaken else self.shaken_at
        self.shaken, self.labels_at_round, self.round_at = False, self.labels, at
        self.selection.refresh()
        pool, typical = self.pool.frozen()
        return Round(self.labelled, pool, typical, self.known, self.benched, self.evidence, settings)

    def adopt(self, panel: Panel, diagnosis: Diagnosis) -> None:
        self.panel, self.diagnosis, self.rounds = panel, diagnosis, self.rounds + 1
        taught = Counter({view_name(view): count for view, count in panel.pseudo_labels.items()})
        self.pseudo_labels = dict(taught + Counter(self.pseudo_labels))
        self.failures = dict(Counter(panel.failed) + Counter(self.failures))
        self._refit_kernel()
        self.own_weights = {
            name: weight
            for seat in panel.seats
            if seat.view is not None
            for name, weight in weigh(seat.members, self.evidence, self.own_weights, steps=2).items()
        }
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

    def forget(self, since: int) -> None:
        """Drop the labels of the records before this position."""
        labelled = joined([self.labelled, *self.waiting])
        self.labelled, self.waiting = labelled.take(np.flatnonzero(labelled.notes["position"] >= since)), []
        self.known = max(self.known, int(self.labelled.notes["label"].max(initial=-1)) + 1)
        self.evidence, self.shaken = Evidence(), True

    @property
    def seats(self) -> list[Seat]:
        return [*self.panel.seats, *([self.kernel] if self.kernel else [])]

    def _refit_kernel(self) -> None:
        self.kernel, kernel = None, self.panel.kernel
        latest = self.labelled.take(slice(-ANCHORS, None))
        if kernel and all(view in latest.records.views for view in kernel.views):
            features = featurise({view: self.panel.maps[view] for view in kernel.views}, latest.records)
            if having(features, kernel.views).any():
                space, head = kernel_ridge(kernel, features, latest.notes, self.known)
                self.kernel = Seat(space, [Member("kernel", None, head)])

    def _publish(self, steps: int) -> None:
        serving = [m for seat in self.seats if not {*seat.space.views} & {*self.benched} for m in seat.members]
        self.weights = weigh(serving, self.evidence, self.weights, steps)
        twins = [member for member in serving if member.learner in LABELS_ONLY]
        self.twin_weights = weigh(twins, self.evidence, self.twin_weights, steps)
        weightings = [self.weights, self.twin_weights, self.own_weights]
        self.model = Model(
            version=self.model.version + 1,
            classes=self.classes.names[: self.known],
            log_priors=np.log(widened(self.panel.priors, self.known) + 1e-4),
            maps=self.panel.maps,
            blocks=[fold(seat, weightings[: 2 if seat.view is None else 3], self.known) for seat in self.seats],
            core=self.panel.core,
            benched=self.benched,
        )

    def status(self) -> LearningStatus:
        weights: Counter[str] = Counter()
        for name, weight in self.weights.items():
            weights[name.partition("/")[0]] += weight / sum(self.weights.values())
        return LearningStatus(
            model=self.model.version,
            classes=self.model.classes,
            priors=widened(self.panel.priors, self.known)[: len(self.model.classes)].tolist(),
            labels_learned=self.labels,
            labels_held=len(self.labelled),
            pool_held=len(self.pool),
            skewed=self.selection.skewed,
            rounds=self.rounds,
            failures=self.failures,
            weights=dict(weights),
            pseudo_labels=self.pseudo_labels,
            pseudo_label_precision={view_name(view): p for view, p in self.diagnosis.precision.items()},
            risk=self.diagnosis.risk,
            gamma=self.diagnosis.gamma,
            independence=self.diagnosis.independence,
        )
