"""`streamcot replay`."""

import time
from collections.abc import Iterator
from pathlib import Path

from streamcot_connectors.files import FileSink, FileSource

from streamcot.cli.signals import stopping
from streamcot.cli.summary import UNJOINED, Line, counted, problems, show
from streamcot.daemon import Daemon
from streamcot.errors import UserError
from streamcot.joins.trial import Trial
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
    began = time.monotonic()
    source = FileSource(file, settings, REPORT_BATCH if report else None)
    recorder = Recorder(history=report is not None)
    daemon = Daemon(settings, source, FileSink(source, settings, predictions, alarms, queries), recorder, trial=trial)
    with stopping(daemon.stop) as signals:
        reading = daemon.run()
    lines = [
        *_summary(reading, daemon.views, recorder, time.monotonic() - began),
        *(_scores(trial) if trial else []),
    ]
    if settings.state:
        lines.append(("state", f"{settings.state}, after {reading.status.records:,} records in all"))
    if daemon.resumed:
        lines.append(("resumed", "where the last replay of this file stopped; the counts above are of what was left"))
    if signals:
        lines.append(("stopped", "before the end" + ("; the same command goes on from here" if settings.state else "")))
    if report:
        from streamcot.telemetry.report import render

        report.write_text(render(recorder, title=Path(file).name), encoding="utf-8")
        lines.append(("report", str(report)))
    show(lines, aside="-" in (predictions, alarms, queries))
    faulty = reading.rejects.keys() - {"tombstone"} or "class_limit" in reading.unjoined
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


def _summary(reading: Reading, views: list[str], recorder: Recorder, seconds: float) -> Iterator[Line]:
    learning, monitoring = reading.status.learning, reading.status.monitoring
    yield "records", f"{reading.predictions:,} in {seconds:.1f} s"
    yield "views", ", ".join(views) or "none"
    fates = {
        "repeated": reading.labels_repeated,
        "still waiting for their records": reading.labels_waiting,
        "held until labels.default_after has passed": reading.labels_maturing,
        **{UNJOINED[reason]: count for reason, count in reading.unjoined.items()},
    }
    yield "labels", counted(f"{reading.labels:,}", fates)
    if reading.queries:
        yield (
            "queries",
            counted(f"{sum(reading.queries.values()):,}", {f"for {r}": n for r, n in sorted(reading.queries.items())}),
        )
    learned = (
        f"{len(learning.classes) - learning.classes.count(None):,}, from {learning.labels_learned:,} labels learned"
    )
    learned = counted(learned, {"by default": reading.labels_defaulted})
    yield "classes", learned if learning.classes else "none, so no prediction has a label"
    figures = {
        "on recent labels": monitoring.accuracy,
        "for the labels-only twin": monitoring.twin_accuracy,
        "estimated on the last 1,000 records": monitoring.estimated_accuracy,
    }
    if known := [f"{figure:.3f} {what}" for what, figure in figures.items() if figure is not None]:
        yield "accuracy", ", ".join(known)
    raised = sum(recorder.frame.raised.values()) if recorder.frame else 0
    standing = ", ".join(alarm.kind + (f" on {alarm.view}" if alarm.view else "") for alarm in monitoring.alarms)
    yield "alarms", f"{raised:,} raised" + (f"; standing: {standing}" if standing else "")
    yield from problems(reading.rejects)


def _scores(trial: Trial) -> Iterator[Line]:
    if trial.hidden:
        error, twin = trial.errors / trial.hidden, trial.twin_errors / trial.hidden
        yield "error", f"{error:.4f} on {trial.hidden:,} hidden labels, {twin:.4f} for the labels-only twin"
