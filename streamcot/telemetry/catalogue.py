"""Every metric, declared once. The collector and the reference page in the docs both come from here."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

from streamcot.events.identity import canonical
from streamcot.labelling.queries import Reason
from streamcot.learning.status import LearningStatus
from streamcot.monitoring.alarms import Kind
from streamcot.monitoring.status import MonitorStatus
from streamcot.telemetry.frame import Frame
from streamcot.telemetry.reading import Cause, Outcome, Reading, Unjoined
from streamcot.telemetry.recorder import OTHER

# Classes and view names come from the data, so a mistake upstream must not flood Prometheus.
MAX_SERIES = 500
MAX_LABEL_LENGTH = 200


@dataclass(frozen=True)
class Metric:
    """`read` gives a number, or numbers by the values of `labels`. None leaves a series out."""

    name: str  # after `streamcot_`
    help: str
    read: Callable[["Figures"], Any]
    labels: tuple[str, ...] = ()

    @property
    def type(self) -> Literal["counter", "histogram", "gauge"]:
        if self.name.endswith("_total"):
            return "counter"
        return "histogram" if self.name.endswith("_latency_seconds") else "gauge"


class Figures:
    """Short names for the parts of a frame."""

    def __init__(self, frame: Frame) -> None:
        self.frame, self.done = frame, frame.done
        self.loop: Reading = frame.reading
        self.learning: LearningStatus = frame.reading.status.learning
        self.monitor: MonitorStatus = frame.reading.status.monitoring

    def by_view(self, figure: str) -> dict[str, Any]:
        return {name: getattr(view, figure) for name, view in self.monitor.views.items()}

    def by_class(self, figures: list[float]) -> dict[Any, float]:
        return {name: figure for name, figure in zip(self.learning.classes, figures, strict=False) if name is not None}

    def served(self) -> Counter[str]:
        """Classes get their series in the order in which they were first served, so that none ever loses it."""
        series = Counter[str]()
        for name in dict.fromkeys(["", *self.frame.served, *map(canonical, self.loop.classes)]):
            label = name[:MAX_LABEL_LENGTH] if len(series) < MAX_SERIES - 1 else OTHER
            series[label] += self.frame.served.get(name, 0)
        return series

    def risks(self, suffix: str = "") -> dict[str, float]:
        risk = self.learning.risk
        return {name: getattr(risk, name + suffix) for name in ("supervised", "rewritten")} if risk else {}

    def effects(self) -> dict[tuple[str, str], float]:
        return {(alarm.kind, alarm.view or ""): alarm.effect for alarm in self.monitor.alarms}

    def no_alarms(self) -> dict[tuple[str, str], int]:
        """A zero for every alarm that could be raised."""
        possible = [(kind, "") for kind in get_args(Kind)]
        possible += [(kind, view) for view in self.monitor.views for kind in ("input", "missing", "agreement")]
        return dict.fromkeys(possible, 0)


def _from_zero(words: Any, counts: Mapping[Any, int]) -> dict[str, int]:
    """List every counter from the start, or `increase` would miss its first step."""
    return dict.fromkeys(get_args(words), 0) | dict(counts)


VIEW, CLASS, ALARM = ("view",), ("class",), ("kind", "view")
WORKING = "Is it working?"
"""The one section that a scorer has figures for."""

# fmt: off
SECTIONS = {
    WORKING: [
        Metric("role", "1 for the process's role: `scorer`, `learner` or `both`.",
               lambda f: {f.loop.role or "both": 1}, ("role",)),
        Metric("model_version", "The version being served, as in each prediction; on a learner, the latest.",
               lambda f: f.learning.model),
        Metric("messages_read_total", "Messages read, of every kind.", lambda f: f.loop.messages),
        Metric("messages_total", "Messages read, by what became of each.",
               lambda f: _from_zero(Outcome, f.loop.outcomes), ("outcome",)),
        Metric("records_total", "Records read; on a learner, those that its scorers reported.",
               lambda f: f.done["records", ""]),
        Metric("position_records", "Records read over the life of the state, as in an alarm's `at`.",
               lambda f: f.loop.status.records),
        Metric("predictions_total", "Predictions sent.", lambda f: f.loop.predictions),
        Metric("served_total", "Predictions by class: empty for a null label, and `(other)` past the first 499.",
               Figures.served, CLASS),
        Metric("consumer_lag_messages", "Messages not yet read.", lambda f: f.loop.lag, ("topic",)),
        Metric("batch_latency_seconds", "Time from reading a batch to sending its predictions.",
               lambda f: (f.frame.batches, f.frame.batch_seconds)),
        Metric("waiting", "1 while the daemon cannot serve, by cause.",
               lambda f: {cause: cause == f.loop.waiting for cause in get_args(Cause)}, ("cause",)),
        Metric("heartbeat_timestamp_seconds", "When the main loop last ran, busy or idle.", lambda f: f.frame.time),
        Metric("dead_letters_total", "Messages that could not be used, or not whole.",
               lambda f: f.loop.dead_letters),
        Metric("rejects_total", "Dead letters and tombstones, by kind.",
               lambda f: f.loop.rejects, ("kind",)),
        Metric("input_warnings", "Columns, classes or ids that may not be read as they were meant.",
               lambda f: len(f.loop.input.warnings)),
        Metric("missed_messages_total", "Messages that aged out of their topic unread.", lambda f: f.loop.missed),
        Metric("disk_needed_bytes", "What the label index will still grow by under `labels.default`.",
               lambda f: f.loop.disk_needed),
        Metric("disk_free_bytes", "Free disk space for the label index.", lambda f: f.loop.disk_free),
        Metric("snapshot_timestamp_seconds", "When the last snapshot was safely on disk.",
               lambda f: f.loop.snapshot_time),
        Metric("snapshot_duration_seconds", "Time to write the last snapshot.", lambda f: f.loop.snapshot_seconds),
        Metric("snapshot_failures_total", "Snapshots that could not be written.", lambda f: f.loop.snapshot_failures),
        Metric("snapshot_fallbacks", "Damaged snapshots passed over at the start.",
               lambda f: f.loop.snapshot_fallbacks),
    ],
    "Are labels coming?": [
        Metric("labels_total", "Labels read.", lambda f: f.loop.labels),
        Metric("labels_learned_total", "Labels learned from.", lambda f: f.done["labels", ""]),
        Metric("labels_repeated_total", "Labels that were already known.", lambda f: f.loop.labels_repeated),
        Metric("labels_unjoined_total", "Labels that could not be joined to a record and learned, by reason.",
               lambda f: _from_zero(Unjoined, f.loop.unjoined), ("reason",)),
        Metric("labels_waiting", "Labels that wait for their records.", lambda f: f.loop.labels_waiting),
        Metric("labels_queued", "Late labels whose records are being read again.", lambda f: f.loop.labels_queued),
        Metric("labels_unmatched_ratio", "Share of the latest 200 separate labels that found no record.",
               lambda f: f.loop.labels_unmatched),
        Metric("labels_defaulted_total", "Default labels learned, for records that got no label in time.",
               lambda f: f.loop.labels_defaulted),
        Metric("labels_maturing", "Labels held until the first default labels are due.",
               lambda f: f.loop.labels_maturing),
        Metric("labels_skewed", "1 while the latest labels are plainly no random sample of the records.",
               lambda f: f.learning.skewed),
        Metric("queries_total", "Label queries sent, by reason.",
               lambda f: _from_zero(Reason, f.loop.queries), ("reason",)),
        Metric("classes", "Classes seen in labels.", lambda f: len(f.loop.classes)),
        Metric("class_prior_ratio", "The estimated share of each class.",
               lambda f: f.by_class(f.learning.priors), CLASS),
        Metric("only_class", "1 for the class that every label has had, while there is no other.",
               lambda f: {f.loop.classes[0]: 1} if len(f.loop.classes) == 1 else {}, CLASS),
    ],
    "Is it right?": [
        Metric("accuracy_ratio", "Accuracy of what was served, on recent labels.", lambda f: f.monitor.accuracy),
        Metric("twin_accuracy_ratio", "Accuracy of the labels-only twin, on the same labels.",
               lambda f: f.monitor.twin_accuracy),
        Metric("estimated_accuracy_ratio", "Estimated accuracy of the last 1,000 predictions, labelled or not.",
               lambda f: f.monitor.estimated_accuracy),
        Metric("estimated_accuracy_bound_ratio", "The estimated accuracy's 95% interval.",
               lambda f: dict(zip(("lower", "upper"), f.monitor.estimated_interval or (), strict=False)), ("bound",)),
        Metric("balanced_accuracy_ratio", "Mean recall over the classes.", lambda f: f.monitor.balanced_accuracy),
        Metric("precision_ratio", "Share of a class's predictions that were right.",
               lambda f: f.monitor.precision, CLASS),
        Metric("recall_ratio", "Share of a class's records that were found.", lambda f: f.monitor.recall, CLASS),
    ],
    "What changed?": [
        Metric("alarm", "1 while an alarm stands. The view is empty where none can be blamed.",
               lambda f: f.no_alarms() | dict.fromkeys(f.effects(), 1), ALARM),
        Metric("alarm_effect", "The size of the change that raised a standing alarm, as in its `effect`.",
               Figures.effects, ALARM),
        Metric("alarms_raised_total", "Alarms raised, also those that cleared between two scrapes.",
               lambda f: f.no_alarms() | f.frame.raised, ALARM),
        Metric("view_drift", "How far a view's inputs have moved, where 1 raises the alarm.",
               lambda f: f.by_view("drift"), VIEW),
        Metric("view_disagreement_ratio", "Share of recent records on which a view differs from its peers.",
               lambda f: f.by_view("disagreement"), VIEW),
        Metric("view_present_ratio", "Share of recent records that have the view.",
               lambda f: f.by_view("present"), VIEW),
        Metric("view_weight_ratio", "A view's mean weight in the latest predictions: 1 in full, 0 while benched.",
               lambda f: f.by_view("weight"), VIEW),
        Metric("view_benched", "1 while a view is left out of predictions.", lambda f: f.by_view("benched"), VIEW),
    ],
    "Is co-training helping?": [
        Metric("pseudo_labels_total", "Pseudo-labels that a view was taught by its peers.",
               lambda f: {view: f.done["pseudo_labels", view] for view in f.monitor.views}, VIEW),
        Metric("pseudo_label_precision_ratio", "Share of pseudo-labels that were right, on labels not yet learned.",
               lambda f: f.learning.pseudo_label_precision, VIEW),
        Metric("referee_weight_ratio", "Each method's share of the served model.",
               lambda f: f.learning.weights, ("learner",)),
        Metric("risk", "The served model's Brier risk: from labels alone, and rewritten with unlabelled records.",
               Figures.risks, ("estimator",)),
        Metric("risk_variance", "The variance of each risk estimate.",
               lambda f: f.risks("_variance"), ("estimator",)),
        Metric("risk_coefficient", "The rewritten risk's coefficient b for each class.",
               lambda f: f.learning.risk and f.by_class(f.learning.risk.coefficients), CLASS),
        Metric("gamma", "The co-training benefit term: unlabelled share × agreement × independence. An index only.",
               lambda f: f.learning.gamma),
        Metric("independence_ratio", "One minus the dependence of the views' errors, given the class.",
               lambda f: f.learning.independence),
        Metric("rounds_total", "Full refits.", lambda f: f.done["rounds", ""]),
        Metric("learner_failures_total", "Refits in which a method failed.",
               lambda f: {name: f.done["failures", name] for name in f.learning.weights | f.learning.failures},
               ("learner",)),
        Metric("window_records", "Records held to learn from.",
               lambda f: {"labelled": f.learning.labels_held, "unlabelled": f.learning.pool_held}, ("window",)),
    ],
}
# fmt: on
