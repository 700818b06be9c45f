"""`streamcot replay`."""

import time
from collections.abc import Iterator
from pathlib import Path

from streamcot_connectors.files import FileSink, FileSource

from streamcot.cli.signals import stopping
from streamcot.cli.summary import Line, classes, counted, problems, show, unjoined
from streamcot.engine import Status
from streamcot.errors import UserError
from streamcot.events.description import Description
from streamcot.events.identity import canonical
from streamcot.joins.trial import Trial
from streamcot.runtime.daemon import Daemon
from streamcot.settings.root import Settings
from streamcot.telemetry.logs import start_logging
from streamcot.telemetry.reading import Reading
from streamcot.telemetry.recorder import Recorder

REPORT_BATCH = 100
"""The page gains a point only between batches, so a short file needs small ones."""
NO_BUDGET = "queries need a budget; set labels.ask_share or labels.ask_per_day"


def play(
    file: str,
    settings: Settings,
    predictions: str | None,
    alarms: str | None,
    queries: str | None,
    report: Path | None,
    trial: Trial | None,
) -> int:
    """Returns the exit status."""
    start_logging(structured=False, level="warning")
    if trial and settings.state:
        raise UserError(
            "--label-share, --label-delay and --labeller make an experiment from scratch; leave out --state"
        )
    if queries and not settings.labels.asks:
        raise UserError(NO_BUDGET)
    _check_outputs(file, {"--predictions": predictions, "--alarms": alarms, "--queries": queries, "--report": report})
    began, is_new = time.monotonic(), settings.state and not settings.state.exists()
    source = FileSource(file, settings, REPORT_BATCH if report else None)
    recorder = Recorder(history=report is not None)
    daemon = Daemon(settings, source, FileSink(source, settings, predictions, alarms, queries), recorder, trial=trial)
    with stopping(daemon.stop) as signals:
        reading = daemon.run()
    lines = [
        ("records", f"{reading.predictions:,} in {time.monotonic() - began:.1f} s"),
        ("views", ", ".join(daemon.views) or "none"),
        *_labels(reading, settings),
        *_accuracy(reading, settings),
        _alarms(reading.status, recorder),
        *problems(reading.rejects),
        *_scores(trial),
    ]
    if settings.state:
        history = "newly made" if is_new else f"after {reading.status.records:,} records in all"
        lines.append(("state", f"{settings.state}, {history}"))
    if daemon.resumed:
        lines.append(("resumed", "where the last replay of this file stopped; the counts above are of what was left"))
    if signals:
        lines.append(("stopped", "before the end" + ("; the same command goes on from here" if settings.state else "")))
    if report:
        from streamcot.telemetry.report import render

        report.write_text(render(recorder, Path(file).name, lines, partial=bool(signals)), encoding="utf-8")
        lines.append(("report", str(report)))
    show(lines, aside="-" in (predictions, alarms, queries))
    faulty = reading.dead_letters or "class_limit" in reading.unjoined
    return 128 + signals[0] if signals else int(bool(faulty))


def _check_outputs(file: str, outputs: dict[str, str | Path | None]) -> None:
    """Before any is opened, and before an hour's work that could not be written."""
    taken = {Path(file).resolve(): "the input"} if file != "-" else {}
    for flag, name in outputs.items():
        if name is None or name == "-":
            continue
        path = Path(name)
        if path.is_dir() or not path.parent.is_dir():
            raise UserError(f"{flag} {name}: name a file in a directory that exists")
        if (path.is_file() or not path.exists()) and (other := taken.setdefault(path.resolve(), flag)) != flag:
            raise UserError(f"{flag} {name} would overwrite {other}; name another file")


def _labels(reading: Reading, settings: Settings) -> Iterator[Line]:
    fates = {
        "repeated": reading.labels_repeated,
        "still waiting for their records": reading.labels_waiting,
        "held until labels.default_after has passed": reading.labels_maturing,
        **unjoined(reading.unjoined),
    }
    if reading.labels or reading.classes:
        yield "labels", counted(f"{reading.labels:,}", fates)
    else:
        yield "labels", f'none under "{settings.label}"; name their field in the `label` setting'
    if reading.queries:
        reasons = {f"for {reason}": count for reason, count in sorted(reading.queries.items())}
        yield "queries", counted(f"{sum(reasons.values()):,}", reasons)
    yield classes(len(reading.classes), reading.status.learning.labels_learned, reading.labels_defaulted, Description())


def _accuracy(reading: Reading, settings: Settings) -> Iterator[Line]:
    status, monitoring = reading.status, reading.status.monitoring
    figures = {
        "on recent labels": monitoring.accuracy,
        "for the labels-only twin": monitoring.twin_accuracy,
        f"estimated on the last {min(status.records, 1000):,} records": monitoring.estimated_accuracy,
    }
    if known := _known(figures):
        yield "accuracy", known
    if (positive := settings.output.positive) is not None:  # It tends to be rare, and then accuracy says little.
        spelling = canonical(settings.learning.rename.get(canonical(positive), positive))
        name = next((str(label) for label in reading.classes if canonical(label) == spelling), "")
        if known := _known({"recall": monitoring.recall.get(name), "precision": monitoring.precision.get(name)}):
            yield "positive", f"{spelling}: {known}, on recent labels"


def _known(figures: dict[str, float | None]) -> str:
    return ", ".join(f"{figure:.3f} {what}" for what, figure in figures.items() if figure is not None)


def _alarms(status: Status, recorder: Recorder) -> Line:
    raised = sum(recorder.frame.raised.values()) if recorder.frame else 0
    standing = ", ".join(alarm.kind + (f" on {alarm.view}" if alarm.view else "") for alarm in status.monitoring.alarms)
    return "alarms", f"{raised:,} raised" + (f"; standing: {standing}" if standing else "")


def _scores(trial: Trial | None) -> Iterator[Line]:
    if trial and trial.hidden:
        error, twin = trial.errors / trial.hidden, trial.twin_errors / trial.hidden
        yield "error", f"{error:.4f} on {trial.hidden:,} hidden labels, {twin:.4f} for the labels-only twin"
