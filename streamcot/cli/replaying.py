"""`streamcot replay`."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

from streamcot_connectors.files import FileSink, FileSource

from streamcot.cli.signals import stopping
from streamcot.daemon import Daemon
from streamcot.errors import UserError
from streamcot.joins.trial import Trial
from streamcot.settings.root import Settings
from streamcot.telemetry.logs import start_logging
from streamcot.telemetry.reading import Reading
from streamcot.telemetry.recorder import Recorder

REPORT_BATCH = 100
"""The page gains a point only between batches, so a short file needs small ones."""

_UNJOINED = {
    "no_record": "with no record",
    "overflow": "dropped while waiting for their records",
    "gone": "whose record could not be read again",
    "class_limit": "past the limit on classes",
}


def play(
    file: str, settings: Settings, predictions: str | None, alarms: str | None, report: Path | None, trial: Trial | None
) -> int:
    """Returns the exit status."""
    start_logging(structured=False, level="warning")
    if trial and settings.state:
        raise UserError("--label-share and --label-delay make an experiment from scratch; leave out --state")
    _check_outputs(file, {"--predictions": predictions, "--alarms": alarms, "--report": report})
    began = time.monotonic()
    source = FileSource(file, settings, REPORT_BATCH if report else None)
    recorder = Recorder(history=report is not None)
    daemon = Daemon(settings, source, FileSink(source, settings, predictions, alarms), recorder, trial=trial)
    with stopping(daemon.stop) as signals:
        reading = daemon.run()
    lines = [*_summary(reading, recorder, time.monotonic() - began), *(_scores(trial) if trial else [])]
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
    for name, text in lines:
        print(f"{name:9} {text}", file=sys.stderr if "-" in (predictions, alarms) else sys.stdout)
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


def _summary(reading: Reading, recorder: Recorder, seconds: float) -> Iterator[tuple[str, str]]:
    learning, monitoring = reading.status.learning, reading.status.monitoring
    yield "records", f"{reading.predictions:,} in {seconds:.1f} s"
    yield "views", ", ".join(monitoring.views) or "none"
    fates = {
        "repeated": reading.labels_repeated,
        "still waiting for their records": reading.labels_waiting,
        **{_UNJOINED[reason]: count for reason, count in reading.unjoined.items()},
    }
    yield "labels", ", ".join([f"{reading.labels:,}", *(f"{n:,} {fate}" for fate, n in fates.items() if n)])
    learned = f"{len(learning.classes):,}, from {learning.labels_learned:,} labels learned"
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
    if reading.rejects:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in sorted(reading.rejects.items()))
        yield "problems", f"{sum(reading.rejects.values()):,} ({kinds})"


def _scores(trial: Trial) -> Iterator[tuple[str, str]]:
    if trial.hidden:
        error, twin = trial.errors / trial.hidden, trial.twin_errors / trial.hidden
        yield "error", f"{error:.4f} on {trial.hidden:,} hidden labels, {twin:.4f} for the labels-only twin"
