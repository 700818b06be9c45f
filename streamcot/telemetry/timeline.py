"""A bounded history of the figures that the page draws."""

from msgspec import Struct, structs

from streamcot.engine import Status
from streamcot.monitoring.status import MonitorStatus

MAX_POINTS = 1000  # about one for each pixel of the chart
SPAN_SECONDS = 86_400  # past this, old points go in place of detail


class Point(Struct, frozen=True):
    records: int
    time: float
    monitoring: MonitorStatus


class Timeline:
    """Points at least `stride` records apart. The stride doubles as the stream grows, so they cost ever less."""

    def __init__(self) -> None:
        self.points: tuple[Point, ...] = ()
        self.stride = 1

    def due(self, records: int) -> bool:
        return not self.points or records >= self.points[-1].records + self.stride

    def add(self, status: Status, time: float) -> None:
        figures = structs.replace(status.monitoring, alarms=[], precision={}, recall={})
        points = (*self.points, Point(status.records, time, figures))
        if len(points) > MAX_POINTS and time - points[0].time > SPAN_SECONDS:
            points = points[1:]
        elif len(points) > MAX_POINTS:
            points = points[::2]
            self.stride = (points[-1].records - points[0].records) // (len(points) - 1)
        self.points = points
