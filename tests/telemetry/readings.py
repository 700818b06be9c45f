"""Readings with every figure filled in."""

from msgspec.structs import replace

from streamcot.engine import Status
from streamcot.learning.status import LearningStatus, Risk
from streamcot.monitoring.alarms import Alarm, Shift
from streamcot.monitoring.status import MonitorStatus, ViewStatus
from streamcot.telemetry.reading import Reading
from streamcot.telemetry.recorder import Recorder

BLANK = Reading(status=Status(0, LearningStatus(), MonitorStatus()))


def alarm(at, state="raised", view="image", kind="input"):
    message = f"{view} moved. It is benched." if state == "raised" else f"{view} is back."
    shifts = [Shift("[3]", 20.0, 68.0)]
    return Alarm(at, kind, view, state, 1_700_000_000.0, 2.5, ["[3]"], message, shifts, action="It is benched.")


def reading(records=5000, view="image", classes=("shoes", 7), standing=(), **counts):
    learning = LearningStatus(
        model=17,
        classes=list(classes),
        priors=[1 / len(classes)] * len(classes),
        labels_learned=90,
        labels_held=80,
        pool_held=2000,
        rounds=12,
        failures={"kernel": 1},
        weights={"kernel": 0.25, view: 0.75},
        pseudo_labels={view: 700},
        pseudo_label_precision={view: 0.95},
        risk=Risk(0.2, 0.004, 0.19, 0.003, [0.5] * len(classes)),
        gamma=0.6,
        independence=0.8,
    )
    monitoring = MonitorStatus(
        views={"title": ViewStatus(1.0, 0.1, 0.2, False), view: ViewStatus(0.9, 0.4, 2.5, bool(standing))},
        alarms=list(standing),
        accuracy=0.9,
        twin_accuracy=0.8,
        estimated_accuracy=0.88,
        estimated_interval=(0.85, 0.91),
        balanced_accuracy=0.87,
        precision={str(label): 0.93 for label in classes},
        recall={str(label): 0.84 for label in classes},
    )
    return Reading(status=Status(records, learning, monitoring), **counts)


def changed(reading, part, **fields):
    """The reading with other figures of its "learning" or "monitoring"."""
    status = reading.status
    return replace(reading, status=replace(status, **{part: replace(getattr(status, part), **fields)}))


def recorded(reading, alarms=(), seconds=None):
    recorder = Recorder(live=True)
    recorder.publish(BLANK)
    recorder.observe(lambda: reading, reading.status.records, alarms, seconds)
    recorder.publish(reading)
    return recorder
