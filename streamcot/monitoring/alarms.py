"""Alarms, as they are written to the log and the alarms topic."""

import logging
from typing import Literal

from msgspec import Struct, field, structs

log = logging.getLogger(__name__)

Kind = Literal["input", "missing", "agreement", "prior", "error"]
NAMED = 5  # columns, classes or entities in one alarm
REPEAT_RECORDS, REPEAT_SECONDS = 3000, 300.0  # between two alarms that name no view, whichever passes first
FEWEST_RECORDS = 256  # between them even so
NO_ACTION = "Nothing was changed."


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
    message: str  # what was found and then `action`, or why it cleared
    shifts: list[Shift] = []
    entities: list[str] = []  # those that moved
    action: str = ""  # what was done about it

    @property
    def finding(self) -> str:
        """The message without the action."""
        return self.message.removesuffix(self.action).rstrip()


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
    shifts: list[Shift] = []
    entities: list[str] = []


class AlarmSet(Struct):
    """The alarms that stand, at most one for each kind and view, and the changes not yet handed out."""

    now: Moment = field(default_factory=Moment)
    standing: list[Alarm] = []
    changes: list[Alarm] = []
    general: Moment | None = None  # when the last alarm was raised that names no view

    @property
    def may_repeat(self) -> bool:
        """Whether another alarm without a view may be raised. One change in the stream shows in several detectors."""
        if self.general is None:
            return True
        records, seconds = self.now.at - self.general.at, self.now.seconds_since(self.general) or 0
        return records >= REPEAT_RECORDS or (seconds >= REPEAT_SECONDS and records > FEWEST_RECORDS)

    def find(self, kind: Kind, view: str | None = None) -> Alarm | None:
        return next((alarm for alarm in self.standing if (alarm.kind, alarm.view) == (kind, view)), None)

    def raise_(self, kind: Kind, view: str | None, found: Finding) -> None:
        """Raise an alarm, or raise it again for a further change."""
        earlier, effect = self.find(kind, view), round(float(found.effect), 3)
        action = earlier.action if earlier and earlier.action else NO_ACTION
        details = found.columns, f"{found.message} {action}", found.shifts, found.entities, action
        alarm = Alarm(self.now.at, kind, view, "raised", self.now.time, effect, *details)
        self.standing = [*(other for other in self.standing if other is not earlier), alarm]
        self.changes.append(alarm)
        self.general = self.general if view else self.now

    def update(self, kind: Kind, view: str | None, finding: str | None = None, action: str | None = None) -> None:
        """Keep a standing alarm's words current. An action that comes after the alarm was handed out is logged."""
        if old := self.find(kind, view):
            action = action or old.action
            new = structs.replace(old, message=f"{finding or old.finding} {action}".rstrip(), action=action)
            if action != old.action and old not in self.changes:
                log.warning("%s alarm at record %d: %s", kind, self.now.at, action)
            self.standing, self.changes = (
                [new if a == old else a for a in each] for each in (self.standing, self.changes)
            )

    def refresh(self, alarm: Alarm, found: Finding) -> None:
        """Give a standing alarm the figures that it has come to since it was raised."""
        new = structs.replace(alarm, effect=round(float(found.effect), 3), shifts=found.shifts)
        self.standing = [new if other is alarm else other for other in self.standing]

    def clear(self, kind: Kind, view: str | None, why: str) -> None:
        if raised := self.find(kind, view):
            self.standing = [alarm for alarm in self.standing if alarm is not raised]
            self.changes.append(
                structs.replace(raised, at=self.now.at, time=self.now.time, state="cleared", message=why)
            )

    def take_changes(self) -> list[Alarm]:
        changes, self.changes = self.changes, []
        return changes


def listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
