"""Alarms, as they are written to the log and the alarms topic."""

from typing import Literal

from msgspec import Struct, field, structs

Kind = Literal["input", "missing", "agreement", "prior", "error"]


class Shift(Struct, frozen=True):
    """How a column or a class moved, in the user's units."""

    column: str
    before: float | None
    after: float | None
    unit: Literal["mean", "spread", "share", "missing"] = "mean"  # the last two are shares of records


class Alarm(Struct, frozen=True):
    at: int  # records read when it changed state
    kind: Kind
    view: str | None
    state: Literal["raised", "cleared"]
    time: float | None  # the event time, in Unix seconds
    effect: float
    columns: list[str]  # the columns, terms or classes that moved most
    message: str  # what was found, or why it cleared
    shifts: list[Shift] = []
    entities: list[str] = []  # those that moved
    action: str = ""  # what was done about it


class Moment(Struct, frozen=True):
    """A point in the stream. Spans are judged in records and, where events have times, in time as well."""

    at: int = 0  # records read
    time: float | None = None

    def seconds_since(self, then: "Moment") -> float | None:
        return None if self.time is None or then.time is None else self.time - then.time

    def outlasts(self, then: "Moment", records: int, seconds: float) -> bool:
        elapsed = self.seconds_since(then)
        return self.at - then.at >= records and (elapsed is None or elapsed >= seconds)


class Finding(Struct, frozen=True):
    effect: float
    message: str
    columns: list[str] = []


class Board(Struct):
    """The alarms that stand, at most one for each kind and view, and the changes not yet handed out."""

    now: Moment = field(default_factory=Moment)
    standing: list[Alarm] = []
    changes: list[Alarm] = []

    def find(self, kind: Kind, view: str | None = None) -> Alarm | None:
        return next((alarm for alarm in self.standing if (alarm.kind, alarm.view) == (kind, view)), None)

    def sound(self, kind: Kind, view: str | None, finding: Finding) -> None:
        if not self.find(kind, view):
            effect = round(float(finding.effect), 3)
            alarm = Alarm(self.now.at, kind, view, "raised", self.now.time, effect, finding.columns, finding.message)
            self.standing = [*self.standing, alarm]
            self.changes.append(alarm)

    def clear(self, kind: Kind, view: str | None, message: str) -> None:
        if raised := self.find(kind, view):
            self.standing = [alarm for alarm in self.standing if alarm is not raised]
            cleared = structs.replace(raised, at=self.now.at, time=self.now.time, state="cleared", message=message)
            self.changes.append(cleared)

    def news(self) -> list[Alarm]:
        changes, self.changes = self.changes, []
        return changes


def listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
