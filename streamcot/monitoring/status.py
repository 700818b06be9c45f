"""What the monitor shows of itself. A figure is None, or not listed, until there is evidence for it."""

from msgspec import Struct

from streamcot.monitoring.alarms import Alarm


class ViewStatus(Struct, frozen=True):
    present: float  # the share of recent records that have it
    disagreement: float | None  # the share of recent records on which it differs from its peers
    drift: float | None  # how far its inputs moved, where 1 raises the alarm
    benched: bool
    weight: float = 1.0  # its mean weight in the latest predictions
    benched_records: int = 0  # in how many records it has had no weight, in all


class MonitorStatus(Struct, frozen=True):
    views: dict[str, ViewStatus] = {}  # by name
    alarms: list[Alarm] = []  # those that stand
    accuracy: float | None = None  # of what was served, on recent labels
    twin_accuracy: float | None = None
    estimated_accuracy: float | None = None  # of the last 1,000 predictions
    estimated_interval: tuple[float, float] | None = None
    balanced_accuracy: float | None = None
    precision: dict[str, float] = {}  # by class
    recall: dict[str, float] = {}
    confusion: list[tuple[int, int, int, float]] = []  # (true class, served class, labels, their summed weight)
    time: float | None = None  # the event time of the latest check
    accuracy_labels: int = 0  # that `accuracy` is measured on
