"""The page, for the daemon's port and for `replay --report`. It needs no network."""

import time
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from string import Template

import msgspec

from streamcot.monitoring.alarms import Alarm
from streamcot.telemetry.chart import Episode, figure
from streamcot.telemetry.reading import Reading
from streamcot.telemetry.recorder import Recorder
from streamcot.telemetry.timeline import Point

WORST_CLASSES = 6


def render(recorder: Recorder, title: str, live: bool = False) -> str:
    """A live page reloads itself, and fetches the library from its server. Any other holds all that it needs."""
    points, alarms, frame = recorder.timeline.points, recorder.alarms, recorder.frame
    if frame is None:
        return _notice("Starting.")
    reading = frame.reading
    if reading.role == "scorer":
        model = reading.status.learning.model
        return _notice(f"{_state(reading)}. This scorer has model {model}; the learner's page has accuracy and alarms.")
    points = (*points, Point(reading.status.records, frame.time, reading.status.monitoring))
    episodes = _episodes(alarms, reading.status.monitoring.alarms)
    return Template(files(__package__).joinpath("page.html").read_text(encoding="utf-8")).substitute(
        title=escape(title),
        subtitle=f"{_state(reading)} · {_date(points[0].time)} to {_date(frame.time)} UTC"
        if live
        else "accuracy, agreement and drift",
        tiles=_tiles(reading),
        alarms=_alarms(episodes),
        cautions=_cautions(reading),
        views=_views(reading),
        classes=_classes(reading),
        learners=_learners(reading),
        library='<script src="plotly.js"></script>' if live else f"<script>{library()}</script>",
        figure=msgspec.json.encode(figure(points, episodes), enc_hook=float).decode().replace("<", "\\u003c"),
        live=str(live).lower(),
    )


def library() -> str:
    from plotly.offline import get_plotlyjs

    return get_plotlyjs()


def _notice(html: str) -> str:
    return f'<!doctype html><meta http-equiv="refresh" content="2"><title>streamcot</title>{html}'


def _episodes(changes: Sequence[Alarm], standing: Sequence[Alarm]) -> list[Episode]:
    """Pair each alarm with its clearing. One that stands may have been raised before the changes that are kept."""
    episodes: list[Episode] = [(alarm, None) for alarm in standing]
    raised = {}
    for alarm in changes:
        if alarm.state == "raised":
            raised[alarm.kind, alarm.view] = alarm
        elif start := raised.pop((alarm.kind, alarm.view), None):
            episodes.append((start, alarm.at))
    return sorted(episodes, key=lambda episode: episode[0].at)


def _state(reading: Reading) -> str:
    if reading.waiting:
        return f'<b class="bad">Waiting: {reading.waiting}</b>'
    return f'<b class="good">Serving</b>, {sum(reading.lag.values()):,} messages behind'


def _tiles(reading: Reading) -> str:
    learning, monitoring = reading.status.learning, reading.status.monitoring
    interval, benched = monitoring.estimated_interval, sum(view.benched for view in monitoring.views.values())
    tiles = [
        ("Records", f"{reading.status.records:,}", f"{reading.dead_letters:,} bad messages since the start"),
        (
            "Labels learned",
            f"{learning.labels_learned:,}",
            f"{len(reading.classes):,} classes, {sum(reading.unjoined.values()):,} not joined",
        ),
        ("Estimated accuracy", _share(monitoring.estimated_accuracy), " to ".join(map(_share, interval or ()))),
        ("Accuracy on labels", _share(monitoring.accuracy), f"labels-only twin: {_share(monitoring.twin_accuracy)}"),
        (
            "Alarms standing",
            f'<span class="{"bad" if monitoring.alarms else "good"}">{len(monitoring.alarms)}</span>',
            f"{benched} of {len(monitoring.views)} views benched",
        ),
    ]
    return "".join(f"<div><dt>{name}</dt><dd><big>{value}</big>{note}</dd></div>" for name, value, note in tiles)


def _cautions(reading: Reading) -> str:
    cautions = []
    if reading.status.records and not reading.classes:
        cautions.append("No label has been learned, so no prediction has one. The `label` setting names their field.")
    if len(reading.classes) == 1:
        cautions.append(
            f"Every label so far is {reading.classes[0]}, so every record is predicted to be that. "
            "If only positives are ever labelled, set labels.default."
        )
    if reading.status.learning.skewed:
        cautions.append("The latest labels are no random sample. To measure accuracy, mark random ones as audits.")
    return "".join(f'<section class="bad">{escape(caution)}</section>' for caution in cautions)


def _alarms(episodes: Sequence[Episode]) -> str:
    rows = [
        (
            str(number),
            alarm.kind,
            alarm.view or "–",
            f"{alarm.at:,}" + (f"\n{_date(alarm.time)}" if alarm.time else ""),
            "stands" if end is None else f"{end:,}",
            _account(alarm),
        )
        for number, (alarm, end) in enumerate(episodes, 1)
    ]
    return _table(("#", "kind", "view", "raised at", "cleared at", "what happened"), rows)


def _account(alarm: Alarm) -> str:
    said = all(column in alarm.message for column in alarm.columns)
    return alarm.message if said else f"{alarm.message}\nMoved most: {', '.join(alarm.columns)}"


def _views(reading: Reading) -> str:
    learning = reading.status.learning
    rows = [
        (
            name,
            "benched" if view.benched else "serving",
            _share(view.present),
            f"{learning.pseudo_labels.get(name, 0):,}",
            _share(learning.pseudo_label_precision.get(name)),
        )
        for name, view in reading.status.monitoring.views.items()
    ]
    return _table(("view", "state", "present", "pseudo-labels", "of them right"), rows)


def _classes(reading: Reading) -> str:
    monitoring = reading.status.monitoring
    worst = sorted(monitoring.recall.items(), key=lambda item: item[1])[:WORST_CLASSES]
    rows = [(name, _share(recall), _share(monitoring.precision.get(name))) for name, recall in worst]
    return _table(("class", "recall", "precision"), rows)


def _learners(reading: Reading) -> str:
    weights = sorted(reading.status.learning.weights.items(), key=lambda item: -item[1])
    return _table(("learner", "referee's weight"), [(name, _share(weight)) for name, weight in weights])


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Every cell is plain text."""

    def row(tag: str, cells: Iterable[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return (
        f"<table>{row('th', headings)}{''.join(row('td', cells) for cells in rows)}</table>" if rows else "<p>None.</p>"
    )


def _share(value: float | None) -> str:
    return "–" if value is None else f"{value:.1%}"


def _date(seconds: float) -> str:
    try:
        return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(seconds))
    except (OverflowError, OSError, ValueError):  # An event time can be any number.
        return f"{seconds:g}"
