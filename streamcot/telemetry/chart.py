"""The page's chart, as a Plotly figure: three rows over the records read, with the alarms marked."""

from collections.abc import Sequence
from html import escape
from itertools import cycle
from typing import Any

from streamcot.monitoring.alarms import Alarm
from streamcot.telemetry.timeline import Point

Episode = tuple[Alarm, int | None]  # an alarm as raised, and where it cleared
Part = dict[str, Any]

SERVED, TWIN, ALARM = "#1f5fbf", "#7b8494", "#d1342f"
VIEWS = ("#0e9488", "#d97706", "#7c4dcc", "#c2408f", "#5c8a1e", "#2b9fd9", "#8a5a3c", "#444b57")
BARE = {"showgrid": False, "zeroline": False}
ROWS = {
    "y": ("Accuracy", 0.6, 1.0),
    "y2": ("Agreement with the other views", 0.3, 0.51),
    "y3": ("Input drift", 0, 0.21),
}


def figure(points: Sequence[Point], episodes: Sequence[Episode]) -> Part:
    first, last = points[0].records, points[-1].records
    spans = [(number, max(alarm.at, first), end or last) for number, (alarm, end) in enumerate(episodes, 1)]
    spans = [span for span in spans if span[1] <= span[2]]
    lines = [*_accuracy(points), *_views(points)]
    layout = {
        "height": 600,
        "margin": {"l": 48, "r": 170, "t": 30, "b": 44},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#39404d"},
        "hovermode": "x unified",
        "hoverlabel": {"namelength": 40},
        "xaxis": {"anchor": "y3", "title": {"text": "records read"}, "hoverformat": ",d"} | BARE,
        "yaxis": _axis("y") | _shares("y", lines),
        "yaxis2": _axis("y2") | _shares("y2", lines),
        "yaxis3": _axis("y3") | {"hoverformat": ".2f", "rangemode": "tozero"},
        "legend": {"x": 1.01, "y": ROWS["y"][2], "yanchor": "top"},
        "legend2": {"x": 1.01, "y": ROWS["y2"][2], "yanchor": "top", "title": {"text": "View (dotted: benched)"}},
        "shapes": [*(shape for _, start, end in spans for shape in _shade(start, end)), _threshold()],
        "annotations": [*(_heading(text, top) for text, _, top in ROWS.values()), *_flags(spans, last - first)],
    }
    return {"data": lines, "layout": layout}


def _accuracy(points: Sequence[Point]) -> list[Part]:
    x, figures = [point.records for point in points], [point.monitoring for point in points]
    known = [(at, *f.estimated_interval) for at, f in zip(x, figures, strict=True) if f.estimated_interval]
    outline = [(at, low) for at, low, _ in known] + [(at, high) for at, _, high in reversed(known)]
    band = _line("its interval", [at for at, _ in outline], [y for _, y in outline], SERVED, width=0)
    return [
        band | {"fill": "toself", "fillcolor": SERVED + "1f", "hoverinfo": "skip", "legendrank": 1001},
        _line("served, on labels", x, [f.accuracy for f in figures], SERVED),
        _line("labels-only twin", x, [f.twin_accuracy for f in figures], TWIN),
        _line("served, estimated", x, [f.estimated_accuracy for f in figures], SERVED, width=1, dash="dash"),
    ]


def _views(points: Sequence[Point]) -> list[Part]:
    x, lines = [point.records for point in points], []
    for name, colour in zip(dict.fromkeys(name for p in points for name in p.monitoring.views), cycle(VIEWS)):
        views = [point.monitoring.views.get(name) for point in points]
        benched = [bool(view and view.benched) for view in views]
        rows: dict[str, list[float | None]] = {
            "y2": [None if view is None or view.disagreement is None else 1 - view.disagreement for view in views],
            "y3": [view.drift if view else None for view in views],
        }
        # Plotly reads a little HTML in names.
        label, group = escape(name[:24], quote=False), {"legend": "legend2", "legendgroup": name, "showlegend": False}
        for axis, y in rows.items():
            serving = [None if out else value for value, out in zip(y, benched, strict=True)]
            # The dotted line runs all the way, and shows where the solid one leaves a gap.
            row = group | {"yaxis": axis}
            lines.append(_line(label, x, y, colour, width=1.5, dash="dot") | row)
            lines.append(_line(label, x, serving, colour) | row | {"showlegend": axis == "y2", "hoverinfo": "skip"})
    return lines


def _line(
    name: str, x: list[int], y: Sequence[float | None], colour: str, width: float = 2, dash: str = "solid"
) -> Part:
    y = [value and round(float(value), 4) for value in y]
    return {"name": name, "x": x, "y": y, "mode": "lines", "line": {"color": colour, "width": width, "dash": dash}}


def _axis(row: str) -> Part:
    return {"domain": ROWS[row][1:], "gridcolor": "#e9ecf1", "zeroline": False, "fixedrange": True}


def _shares(row: str, lines: list[Part]) -> Part:
    lowest = min((y for line in lines if line.get("yaxis", "y") == row for y in line["y"] if y is not None), default=0)
    return {"tickformat": ".0%", "hoverformat": ".1%", "range": (min(lowest, 0.9) - 0.02, 1.02)}


def _heading(text: str, top: float) -> Part:
    place = {"xref": "paper", "yref": "paper", "x": 0, "y": top, "xanchor": "left", "yanchor": "bottom"}
    return place | {"text": f"<b>{text}</b>", "showarrow": False, "font": {"size": 13}, "bgcolor": "white"}


def _shade(start: int, end: int) -> list[Part]:
    place = {"yref": "paper", "x0": start, "y0": 0, "y1": 1, "layer": "below"}
    return [
        place | {"type": "rect", "x1": end, "fillcolor": ALARM + "12", "line": {"width": 0}},
        place | {"type": "line", "x1": start, "line": {"color": ALARM, "width": 1}},
    ]


def _threshold() -> Part:
    place = {"xref": "paper", "yref": "y3", "x0": 0, "x1": 1, "y0": 1, "y1": 1}
    label = {"text": "alarm level", "textposition": "end", "yanchor": "top", "font": {"size": 10, "color": TWIN}}
    return place | {"type": "line", "line": {"color": TWIN, "width": 1, "dash": "dash"}, "label": label}


def _flags(spans: list[tuple[int, int, int]], width: int) -> list[Part]:
    """Number the alarms as the table does. Those too close to tell apart share a flag."""
    groups: list[tuple[int, list[int]]] = []
    for number, start, _ in spans:
        if not groups or start - groups[-1][0] > width / 25:
            groups.append((start, []))
        groups[-1][1].append(number)
    style = {"yref": "paper", "y": 1, "yanchor": "top", "xanchor": "left", "showarrow": False, "bgcolor": ALARM}
    return [
        style | {"x": x, "text": f"{ns[0]}–{ns[-1]}" if ns[1:] else f" {ns[0]} ", "font": {"color": "white"}}
        for x, ns in groups
    ]
