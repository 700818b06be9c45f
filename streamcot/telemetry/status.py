"""All that the page shows, as plain values: the body of `/status.json`. docs/metrics.md lists its fields."""

import time
from collections import defaultdict
from typing import Any

from msgspec import structs

from streamcot.events.description import ViewDescription
from streamcot.events.identity import canonical
from streamcot.monitoring.status import ViewStatus
from streamcot.telemetry.frame import Frame
from streamcot.telemetry.history import Episode, History
from streamcot.telemetry.problems import HOUR, STALL_SECONDS, STALLED, accuracy_fallen
from streamcot.telemetry.reading import Reading
from streamcot.telemetry.recorder import Recorder
from streamcot.telemetry.runbook import runbook

TAKEN_FOR = 3  # classes listed, of those that a class is mistaken for

Plain = dict[str, Any]


def status(recorder: Recorder, title: str, running: bool = True) -> Plain:
    frame, history, now = recorder.frame, recorder.history, time.time()
    if frame is None:
        return {"title": title, "state": "starting", "now": now, "problems": []}
    reading = frame.reading
    history = history.with_problems(frame, now if running else frame.time).with_point(frame)
    harmed = accuracy_fallen(reading, history.usual_accuracy())
    return {
        "title": title,
        "state": _state(history),
        "role": reading.role or "both",
        "now": now,
        "time": frame.time,
        "model": reading.status.learning.model,
        "problems": [_episode(episode, now, harmed) for episode in reversed(history.standing)],
        "past": [_episode(episode, now) for episode in reversed(history.past)],
        "accuracy": _accuracy(reading, history),
        "messages": _messages(frame),
        "labels": _labels(frame),
        "views": _views(reading),
        "classes": _classes(frame),
        "methods": reading.status.learning.weights,
        "history": {
            "by": "time" if history.live else "records",
            "time": [moment.time for moment in history.moments],
            "records": [moment.records for moment in history.moments],
            **history.figures,
            "views": history.views,
        },
    }


def _state(history: History) -> str:
    cause = next((episode.problem.cause for episode in history.standing if episode.problem.alert == STALLED), None)
    return {None: "serving", "none": "stalled", "starting": "starting"}.get(cause, "waiting")


def _episode(episode: Episode, now: float, harmed: bool = False) -> Plain:
    fields, problem = structs.asdict(episode), episode.problem
    fields |= structs.asdict(fields.pop("problem"))
    del fields["since"]
    young = now - (episode.start.time or now) < STALL_SECONDS
    expected = problem.cause == "held" or (problem.cause in ("starting", "relearning") and young)
    severity = "critical" if harmed and problem.alarm else "info" if expected else runbook()[problem.alert].severity
    return fields | {"severity": severity}


def _accuracy(reading: Reading, history: History) -> Plain:
    monitoring = reading.status.monitoring
    before = [e.accuracy_before for e in history.standing if e.accuracy_before is not None and e.problem.alarm]
    return {
        "estimated": monitoring.estimated_accuracy,
        "interval": monitoring.estimated_interval,
        "before": max(before, default=None),
        "usual": history.usual_accuracy(),
        "labelled": monitoring.accuracy,
        "balanced": monitoring.balanced_accuracy,
        "twin": monitoring.twin_accuracy,
    }


def _messages(frame: Frame) -> Plain:
    reading = frame.reading
    return {
        "read": reading.messages,
        "outcomes": reading.outcomes,
        "records": frame.done["records", ""],
        "predictions": reading.predictions,
        "lag": reading.lag,
        "dead_letters": {kind: count for kind, count in reading.rejects.items() if kind != "tombstone"},
        "missed": reading.missed,
    }


def _labels(frame: Frame) -> Plain:
    reading = frame.reading
    return {
        "read": reading.labels,
        "read_last_hour": frame.rise("labels", HOUR),
        "learned": frame.done["labels", ""],
        "repeated": reading.labels_repeated,
        "waiting": reading.labels_waiting,
        "queued": reading.labels_queued,
        "held": reading.labels_maturing,
        "defaulted": reading.labels_defaulted,
        "unjoined": reading.unjoined,
        "queries": reading.queries,
    }


def _views(reading: Reading) -> list[Plain]:
    """The monitor knows a view only after its first check, and the description only once this process has read it."""
    learning, watched = reading.status.learning, reading.status.monitoring.views
    read = {view.name: view for view in reversed(reading.input.views)}

    def row(name: str) -> Plain:
        view = watched.get(name) or ViewStatus(read[name].present, None, None, False)
        return structs.asdict(view) | {
            "name": name,
            "state": _view_state(view),
            "read": [_shape(shape) for shape in reading.input.views if shape.name == name],
            "pseudo_labels": learning.pseudo_labels.get(name, 0),
            "pseudo_label_precision": learning.pseudo_label_precision.get(name),
        }

    return [row(name) for name in watched | read]


def _view_state(view: ViewStatus) -> str:
    if not view.present:
        return "absent"
    return "benched" if view.benched else "partly benched" if view.weight < 0.95 else "serving"


def _shape(view: ViewDescription) -> Plain:
    columns = [{"name": column.name, "read_as": column.read_as, "missing": column.missing} for column in view.columns]
    return {"read_as": view.read_as, "missing": view.missing, "columns": columns, "rare_columns": view.rare_columns}


def _classes(frame: Frame) -> list[Plain]:
    """Every class, the one whose records make up most of the errors first. Shares are weighted, and counts are not."""
    status = frame.reading.status
    names = {number: canonical(name) for number, name in enumerate(status.learning.classes) if name is not None}
    cells: defaultdict[int, list[tuple[int, int, float]]] = defaultdict(list)
    predicted, mistakes = defaultdict[int, float](float), 0.0
    for label, served, count, weight in status.monitoring.confusion:
        if label in names and served in names:
            cells[label].append((served, count, weight))
            predicted[served] += weight
            mistakes += weight * (served != label)

    def row(label: int) -> Plain:
        wrong = sorted((cell for cell in cells[label] if cell[0] != label), key=lambda cell: -cell[1])
        right, found = next(((count, weight) for served, count, weight in cells[label] if served == label), (0, 0.0))
        missed = sum(weight for _, _, weight in wrong)
        return {
            "name": names[label],
            "served": frame.served.get(names[label], 0),
            "labels": sum(count for _, count, _ in cells[label]),
            "right": right,
            "errors": (_share(missed, mistakes) or 0) if cells[label] else None,
            "recall": _share(found, found + missed),
            "precision": _share(found, predicted[label]),
            "taken_for": [(names[served], count) for served, count, _ in wrong[:TAKEN_FOR]],
        }

    return sorted(map(row, names), key=lambda row: (-(row["errors"] or 0), -row["labels"], -row["served"]))


def _share(part: float, whole: float) -> float | None:
    return round(part / whole, 4) if whole else None
