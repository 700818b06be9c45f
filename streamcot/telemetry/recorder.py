"""The loop's one way in to telemetry. It keeps what the metrics and the page show, and imports neither."""

import logging
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence

from msgspec import Struct

from streamcot.engine import Status
from streamcot.monitoring.alarms import Alarm
from streamcot.telemetry.reading import Reading
from streamcot.telemetry.timeline import Timeline

log = logging.getLogger(__name__)

FRESH_SECONDS = 0.25  # how old a reading may get while the loop turns
MAX_ALARMS = 200  # changes of state kept for the page
LATENCY_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, float("inf"))


class Frame(Struct, frozen=True):
    """All that a scrape shows. It is replaced whole, so its figures always belong to one moment."""

    reading: Reading
    time: float
    done: Counter[tuple[str, str]]  # what the engine has done in this process, as in `_counts`
    raised: dict[tuple[str, str], int]  # alarms, by kind and view
    batches: list[int]  # for each of LATENCY_BOUNDS: how many took at most that long, and longer than the one before
    batch_seconds: float


class Recorder:
    """The loop's thread calls it; any thread may read `frame`, `alarms` and `timeline.points`."""

    def __init__(self, history: bool = True) -> None:
        self.frame: Frame | None = None
        self.alarms: tuple[Alarm, ...] = ()
        self.timeline = Timeline()
        self._history = history
        self._raised: Counter[tuple[str, str]] = Counter()
        self._batches = [0] * len(LATENCY_BOUNDS)
        self._batch_seconds = 0.0
        self._stale_at = 0.0

    def observe(
        self, read: Callable[[], Reading], records: int, alarms: Sequence[Alarm] = (), seconds: float | None = None
    ) -> None:
        """Take in a batch, or an idle poll. `read` is called only when a reading is due."""
        if seconds is not None:
            self._batches[bisect_left(LATENCY_BOUNDS, seconds)] += 1
            self._batch_seconds += seconds
        for alarm in alarms:
            self._announce(alarm)
        if alarms or time.monotonic() >= self._stale_at or (self._history and self.timeline.due(records)):
            self.publish(read())

    def publish(self, reading: Reading) -> None:
        # The engine's counts go on from a snapshot, and go back with one. Prometheus would read either as a burst.
        last = self.frame
        done = last.done + (_counts(reading.status) - _counts(last.reading.status)) if last else Counter()
        self.frame = Frame(reading, time.time(), done, dict(self._raised), list(self._batches), self._batch_seconds)
        self._stale_at = time.monotonic() + FRESH_SECONDS
        if self._history and self.timeline.due(reading.status.records):
            self.timeline.add(reading.status, self.frame.time)

    def _announce(self, alarm: Alarm) -> None:
        raised = alarm.state == "raised"
        self._raised[alarm.kind, alarm.view or ""] += raised
        self.alarms = (*self.alarms, alarm)[-MAX_ALARMS:]
        level = logging.WARNING if raised else logging.INFO
        log.log(
            level,
            "%s alarm %s at record %d: %s",
            alarm.kind,
            alarm.state,
            alarm.at,
            alarm.message,
            extra={"alarm": alarm},
        )


def _counts(status: Status) -> Counter[tuple[str, str]]:
    learning = status.learning
    counts = {("records", ""): status.records, ("labels", ""): learning.labels_learned, ("rounds", ""): learning.rounds}
    counts |= {("pseudo_labels", view): count for view, count in learning.pseudo_labels.items()}
    return Counter(counts | {("failures", learner): count for learner, count in learning.failures.items()})
