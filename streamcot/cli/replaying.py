"""`streamcot replay`."""

import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from streamcot_connectors.files import FileSink, FileSource

from streamcot.cli import summary
from streamcot.cli.signals import stopping
from streamcot.cli.states import with_saved
from streamcot.cli.summary import Line, counted, known
from streamcot.engine import Status
from streamcot.errors import UserError
from streamcot.events.identity import canonical
from streamcot.events.values import shown
from streamcot.joins.ranking import Ranked
from streamcot.joins.trial import Trial
from streamcot.runtime.daemon import Daemon
from streamcot.settings.root import Settings
from streamcot.state import store
from streamcot.telemetry.logs import start_logging
from streamcot.telemetry.problems import for_entities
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
    given, state = settings, settings.state
    settings = with_saved(settings, state)
    inherited = settings is not given
    if queries and not settings.labels.asks:
        raise UserError(NO_BUDGET)
    _check_outputs(file, {"--predictions": predictions, "--alarms": alarms, "--queries": queries, "--report": report})
    began, is_new = time.monotonic(), state and not state.exists()
    source = FileSource(file, settings, REPORT_BATCH if report else None)
    recorder = Recorder(history=report is not None)
    sink = FileSink(source, settings, predictions, alarms, queries)
    with ExitStack() as stack:
        if trial and state:
            copy = _copied(state, Path(stack.enter_context(TemporaryDirectory(prefix="streamcot-"))))
            settings = settings.model_copy(update={"state": copy})
        daemon = Daemon(settings, source, sink, recorder, trial=trial)
        signals = stack.enter_context(stopping(daemon.stop))
        reading = daemon.run()
    lines = [
        *summary.head(reading.predictions, began, reading.outcomes, reading.input, "answered"),
        *_labels(reading, settings),
        *_accuracy(reading, settings),
        *_ranking(daemon.ranked()),
        _alarms(reading.status, recorder),
        *_repairs(reading.status),
        *summary.problems(reading.rejects, reading.input),
        *_scores(trial),
    ]
    if state:
        history = "newly made" if is_new else f"after {reading.status.records:,} records in all"
        own = ", with its own settings" if inherited else ""
        lines.append(("state", f"{state}, {'left as it was' if trial else history}{own}"))
    if daemon.resumed:
        lines.append(("resumed", "where the last replay of this file stopped; the counts above are of what was left"))
    if signals:
        goes_on = "; the same command goes on from here" if state and not trial else ""
        lines.append(("stopped", f"before the end{goes_on}"))
    if report:
        from streamcot.telemetry.report import render

        listed = [line for line in lines if line[0] not in ("views", "warnings")]  # The page has its own of those.
        report.write_text(render(recorder, Path(file).name, listed, partial=bool(signals)), encoding="utf-8")
        lines.append(("report", str(report)))
    summary.show(lines, aside="-" in (predictions, alarms, queries))
    faulty = reading.dead_letters or "class_limit" in reading.unjoined
    return 128 + signals[0] if signals else int(bool(faulty))


def _copied(state: Path, scratch: Path) -> Path:
    """A trial hides labels, so it must not save its model over the user's."""
    if not state.is_dir() or not store.listed(state):
        raise UserError(f"there is no state in {state} for the trial to start from; `train` makes one")
    with store.locked(state):
        return Path(shutil.copytree(state, scratch / "state"))


def _check_outputs(file: str, outputs: dict[str, str | Path | None]) -> None:
    """Before any is opened, and before an hour's work that could not be written."""
    taken = {Path(file).resolve(): "the input"} if file != "-" else {}
    for flag, name in outputs.items():
        if name is None or name == "-":
            continue
        path = Path(name)
        if path.is_dir() or not path.parent.is_dir():
            raise UserError(f"{flag} {name}: name a file in a directory that exists")
        if Path(file).is_dir() and Path(file).resolve() in path.resolve().parents:
            raise UserError(f"{flag} {name} would become a part of the input; name a file outside {file}")
        if (path.is_file() or not path.exists()) and (other := taken.setdefault(path.resolve(), flag)) != flag:
            raise UserError(f"{flag} {name} would overwrite {other}; name another file")


def _labels(reading: Reading, settings: Settings) -> Iterator[Line]:
    fates = {
        "repeated": reading.labels_repeated,
        "still waiting for their records": reading.labels_waiting,
        "still to be read again": reading.labels_queued,
        "held until the first default labels are due": reading.labels_maturing,
        **summary.unjoined(reading.unjoined),
    }
    if reading.labels or reading.classes:
        yield "labels", counted(f"{reading.labels:,}", fates)
    else:
        why = summary.why_no_label(reading.outcomes.get("dead_letter", 0))
        yield "labels", f'none under "{settings.label}"; {why}'
    if reading.queries:
        reasons = {f"for {reason}": count for reason, count in sorted(reading.queries.items())}
        yield "queries", counted(f"{sum(reasons.values()):,}", reasons)
    learned = reading.status.learning.labels_learned
    yield summary.classes(len(reading.classes), learned, reading.labels_defaulted, reading.input)


def _accuracy(reading: Reading, settings: Settings) -> Iterator[Line]:
    status, monitoring = reading.status, reading.status.monitoring
    count = monitoring.accuracy_labels
    figures = {
        f"on {count:,} recent label{'s' * (count != 1)}": monitoring.accuracy,
        "for the labels-only twin": monitoring.twin_accuracy,
        f"estimated on the last {min(status.records, 1000):,} records": monitoring.estimated_accuracy,
    }
    if text := known(figures):
        yield "accuracy", text
    if (
        spelling := summary.positive_class(settings)
    ) is not None:  # It tends to be rare, and then accuracy says little.
        name = next((str(label) for label in reading.classes if canonical(label) == spelling), "")
        if text := known({"recall": monitoring.recall.get(name), "precision": monitoring.precision.get(name)}):
            yield "positive", f"{spelling}: {text}, on recent labels"


def _ranking(ranked: Ranked | None) -> Iterator[Line]:
    if ranked:
        figures = f"{ranked.average_precision:.3f} average precision, {ranked.roc_auc:.3f} ROC AUC"
        yield "ranking", f"{figures}, on {ranked.positives:,} positives in {ranked.records:,} records"


def _alarms(status: Status, recorder: Recorder) -> Line:
    raised = sum(recorder.frame.raised.values()) if recorder.frame else 0
    lines = [f"{raised:,} raised"]
    for alarm in status.monitoring.alarms:
        view = f" on {shown(alarm.view)}" if alarm.view else ""
        lines.append(f"standing: {alarm.kind}{view}{for_entities(alarm)}. {alarm.action}".strip())
    return "alarms", "\n".join(lines)


def _repairs(status: Status) -> Iterator[Line]:
    lines = []
    for name, view in status.monitoring.views.items():
        if view.benched:
            lines.append(f"{shown(name)} is benched, for {view.benched_records:,} records so far")
        elif view.present and round(view.weight, 2) < 1:
            lines.append(f"{shown(name)} has {view.weight:.0%} of its say")
        elif view.benched_records:
            lines.append(f"{shown(name)} was benched for {view.benched_records:,} records")
    if lines:
        yield "repair", "\n".join(lines)


def _scores(trial: Trial | None) -> Iterator[Line]:
    if trial and trial.hidden:
        error, twin = trial.errors / trial.hidden, trial.twin_errors / trial.hidden
        yield "error", f"{error:.4f} on {trial.hidden:,} hidden labels, {twin:.4f} for the labels-only twin"
