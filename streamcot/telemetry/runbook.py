"""The advice for each alert, which the page and docs/runbook.md share."""

from functools import cache
from importlib.resources import files
from typing import Literal

import msgspec

Severity = Literal["critical", "warning", "info"]


class Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    severity: Severity
    when: str  # the alert fires
    done: str  # by the daemon
    check: str
    causes: dict[str, str] = {}  # what to check for each cause, in place of `check`


@cache
def runbook() -> dict[str, Entry]:
    """By the alert's name."""
    return msgspec.toml.decode(files(__package__).joinpath("runbook.toml").read_bytes(), type=dict[str, Entry])
