"""Alarms, as they are written to the log and the alarms topic."""

from typing import Literal

from msgspec import Struct

Kind = Literal["input", "missing", "agreement", "prior", "error"]


class Alarm(Struct, frozen=True):
    at: int  # records read when it changed state
    kind: Kind
    view: str | None
    state: Literal["raised", "cleared"]
    time: float | None  # the event time, in Unix seconds
    effect: float
    columns: list[str]  # the columns, terms or classes that moved most
    message: str
