"""The page, as one file that needs no network: page/page.html with its style, its script and the status put in."""

from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from importlib.resources import files
from string import Template

import msgspec

from streamcot.telemetry.problems import without_backticks
from streamcot.telemetry.recorder import Recorder
from streamcot.telemetry.runbook import runbook
from streamcot.telemetry.status import Plain, status

SCRIPTS = ("dom.js", "format.js", "panel.js", "chart.js", "tables.js", "page.js")  # joined, so they share one scope


def render(recorder: Recorder, title: str, summary: Sequence[tuple[str, str]] = (), partial: bool = False) -> str:
    """The report of a run that has ended. `summary` is what the terminal said of it."""
    ending = {
        "state": "partial" if partial else "finished",
        "summary": [(name, without_backticks(_sound(text))) for name, text in summary],
    }
    return page(status(recorder, _sound(title), running=False) | ending, polls=False)


def page(shown: Plain, polls: bool) -> str:
    script = "\n".join(map(_part, SCRIPTS))
    data = encode({"status": shown, "runbook": runbook(), "polls": polls}).decode()
    return Template(_part("page.html")).substitute(
        style=_part("page.css"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        data=data.replace("<", "\\u003c"),  # so that no name can end the element that holds it
    )


def encode(plain: Plain) -> bytes:
    return msgspec.json.encode(plain, enc_hook=float)


def _part(name: str) -> str:
    return (files(__package__) / "page" / name).read_text(encoding="utf-8")


def _sound(text: str) -> str:
    """A file's name may hold bytes that are not UTF-8."""
    return text.encode(errors="replace").decode()
