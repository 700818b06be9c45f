"""What is wrong now, in words. Each problem follows an alert's rule, without its delay, and names its runbook entry."""

import re
from collections.abc import Iterator

from msgspec import Struct

from streamcot.events.values import shown
from streamcot.monitoring.alarms import Alarm
from streamcot.telemetry.frame import Frame
from streamcot.telemetry.reading import Reading

STALL_SECONDS = 30  # The loop turns several times a second, and a client's call may block for a few.
STUCK_SECONDS = 300  # It turns even through an outage, so by then a restart is in order.
MINUTE, HOUR = 60, 3600

STALLED = "StreamcotStalled"
ALARMS = {  # by kind: the alert, and the title with a view and without
    "input": ("StreamcotViewMoved", 'View "{}" has moved', "The inputs have moved"),
    "missing": ("StreamcotViewMissing", 'View "{}" is often missing', "Views are missing"),
    "agreement": ("StreamcotViewsDisagree", 'View "{}" disagrees with the others', "The views disagree"),
    "prior": ("StreamcotClassMixShifted", "", "The mix of classes has shifted"),
    "error": ("StreamcotAccuracyDown", "", "Labels show more errors than usual"),
}
WAITS = {
    "starting": "Starting",
    "relearning": "Relearning from messages that were answered before",
    "transaction": "Waiting for an open transaction upstream",
    "broker": "Waiting for the broker",
    "partitions": "Waiting for its partitions",
    "disk": "Waiting for disk space",
    "registry": "Waiting for the schema registry",
}


class Problem(Struct, frozen=True):
    alert: str
    title: str
    detail: str = ""
    view: str | None = None
    cause: str | None = None  # one of its runbook entry's
    since: float | None = None  # if it is known to have begun before it was noticed
    alarm: Alarm | None = None


def of_alarm(alarm: Alarm, absent: bool = False) -> Problem:
    alert, with_view, without = ALARMS[alarm.kind]
    if absent and alarm.kind == "missing":
        with_view = 'View "{}" is absent from every recent record'
    title = without if alarm.view is None else (with_view or without).format(alarm.view)
    cause = "entities" if alarm.entities else None
    return Problem(alert, title + for_entities(alarm), alarm.finding, alarm.view, cause, alarm=alarm)


def for_entities(alarm: Alarm) -> str:
    return f" for {', '.join(map(shown, alarm.entities))}" if alarm.entities else ""


def standing(frame: Frame, now: float, usual_accuracy: float | None) -> list[Problem]:
    """Of those that begin together, the last is shown first."""
    learning = [*_labels(frame), *_model(frame.reading, usual_accuracy)] if frame.reading.role != "scorer" else []
    return [*_storage(frame), *_messages(frame), *learning, *_serving(frame, now)]


def accuracy_fallen(reading: Reading, usual: float | None) -> bool:
    estimate, interval = reading.status.monitoring.estimated_accuracy, reading.status.monitoring.estimated_interval
    return bool(usual and estimate is not None and interval and max(estimate + 0.1, interval[1]) < usual)


def _serving(frame: Frame, now: float) -> Iterator[Problem]:
    waiting, lag = frame.reading.waiting, sum(frame.reading.lag.values())
    ten_minutes_old = frame.minutes and frame.time - frame.minutes[0][0] >= 10 * MINUTE
    rise = frame.rise("lag", 10 * MINUTE) if ten_minutes_old else 0
    if waiting and now - frame.time <= STUCK_SECONDS:
        yield Problem(STALLED, WAITS[waiting], cause=waiting)
    elif now - frame.progressed > STALL_SECONDS:
        detail = "Its loop has stopped turning." if now - frame.time > STALL_SECONDS else "It reads no message."
        yield Problem(STALLED, "Stalled", detail, cause="none", since=frame.progressed)
    elif rise > 0 and lag > max(1000, frame.rise("predictions", MINUTE)):
        detail = f"{lag:,} messages are unread, {rise:,} more than 10 minutes ago."
        yield Problem("StreamcotLagGrowing", "Falling behind", detail)


def _messages(frame: Frame) -> Iterator[Problem]:
    if warnings := frame.reading.input.warnings:
        detail = "\n".join(without_backticks(warning.message) for warning in warnings)
        yield Problem("StreamcotInputAmbiguous", "Some input may not be read as it was meant", detail)
    if count := frame.rise("dead_letters", 15 * MINUTE):
        yield Problem("StreamcotDeadLetters", f"{_counted(count, 'message')} could not be used")
    if count := frame.rise("missed", HOUR):
        yield Problem("StreamcotMessagesMissed", f"{_counted(count, 'message')} aged out unread")


def _storage(frame: Frame) -> Iterator[Problem]:
    needed, free = frame.reading.disk_needed, frame.reading.disk_free
    if needed and free is not None and needed > free:
        detail = f"The label index will grow by {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free."
        yield Problem("StreamcotDiskTooSmall", "The disk will fill up", detail)
    if count := frame.rise("snapshot_failures", 10 * MINUTE):
        yield Problem("StreamcotSnapshotsFailing", f"{_counted(count, 'snapshot')} could not be written")
    if count := frame.rise("snapshot_fallbacks", HOUR):
        yield Problem("StreamcotSnapshotDamaged", f"The start passed over {_counted(count, 'damaged snapshot')}")


def _model(reading: Reading, usual: float | None) -> Iterator[Problem]:
    monitoring = reading.status.monitoring
    for alarm in monitoring.alarms:
        yield of_alarm(alarm, absent=alarm.view in monitoring.views and not monitoring.views[alarm.view].present)
    for name, view in monitoring.views.items():
        if view.benched and all(alarm.view != name for alarm in monitoring.alarms):
            yield Problem("StreamcotViewBenched", f'View "{name}" is benched', view=name)
    if accuracy_fallen(reading, usual) and not monitoring.alarms:  # An alarm shows the fall as its effect.
        yield Problem("StreamcotAccuracyDown", "The estimated accuracy has fallen")


def _labels(frame: Frame) -> Iterator[Problem]:
    reading, learning = frame.reading, frame.reading.status.learning
    if learning.labels_learned and len(reading.classes) == 1 and learning.labels_held >= 20:
        yield Problem("StreamcotOneClass", f'Every label so far is "{reading.classes[0]}"')
    elif reading.status.records and not learning.labels_learned:
        cause, detail = _why_no_model(reading)
        yield Problem("StreamcotNoModel", "No label has been learned, so predictions have none", detail, cause=cause)
    unjoined, labels = frame.rise("unjoined", HOUR), frame.rise("labels", HOUR)
    if unjoined >= max(10, labels / 5):
        reason = max(reading.unjoined, key=lambda reason: (reason != "before_default", reading.unjoined[reason]))
        yield Problem("StreamcotLabelsUnjoined", f"{unjoined:,} labels could not be joined and learned", cause=reason)
    if reading.status.records and (unmatched := reading.labels_unmatched or 0) > 0.9:
        yield Problem("StreamcotLabelsUnmatched", f"{unmatched:.0%} of the latest labels match no record")
    if learning.skewed:
        yield Problem("StreamcotLabelsSkewed", "The latest labels are no random sample")


def _why_no_model(reading: Reading) -> tuple[str, str]:
    read = f"{_counted(reading.labels, 'label')} read"
    if reading.labels_maturing:
        return "held", f"{read}, {reading.labels_maturing:,} held until the first default labels are due."
    if reading.labels_waiting or reading.unjoined:
        waiting, unjoined = reading.labels_waiting, sum(reading.unjoined.values())
        return "unjoined", f"{read}, {waiting:,} still waiting for their records, {unjoined:,} not joined."
    return "none", f"{read}."


def without_backticks(message: str) -> str:
    """Messages for a terminal set names of settings in them. What is in double quotes is the user's, and stays."""
    return re.sub(r'("(?:\\.|[^"\\])*")|`', r"\1", message)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
