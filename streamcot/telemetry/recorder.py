"""The loop's one way in to telemetry. It keeps what the metrics and the page show, and imports neither."""

import logging
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread

import msgspec
import numpy as np

from streamcot.engine import Status
from streamcot.events.identity import canonical
from streamcot.monitoring.alarms import Alarm
from streamcot.scoring.predictions import Predictions
from streamcot.state.files import write_whole
from streamcot.telemetry.frame import Frame, totals
from streamcot.telemetry.history import History
from streamcot.telemetry.reading import Reading

log = logging.getLogger(__name__)

FRESH_SECONDS = 0.25  # how old a reading may get while the loop turns
SAVE_SECONDS = 15  # how much of the page's history a crash may lose
LATENCY_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, float("inf"))
MAX_SERVED = 4000  # classes counted by name; they can come and go without end
OTHER = "(other)"


class Recorder:
    """The loop's thread calls it; any thread may read `frame` and `history`.

    A `live` history goes by the clock. Any other goes by the records read, so the same file gives the same chart.
    With no `history`, it keeps nothing that only a page or a scrape would show.
    """

    def __init__(self, history: bool = True, live: bool = False) -> None:
        self.frame: Frame | None = None
        self.history = History(live)
        self._remembers = history
        self._raised, self._served = Counter[tuple[str, str]](), Counter[str]()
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
        if alarms or time.monotonic() >= self._stale_at or self._point_due(records):
            self.publish(read(), alarms)

    def count_served(self, predictions: Predictions) -> None:
        if not self._remembers:
            return
        counts = np.bincount(predictions.served["label"] + 1)  # -1 is the null label
        for number in counts.nonzero()[0].tolist():
            label = predictions.classes[number - 1] if number else None
            name = "" if label is None else canonical(label)
            has_room = name in self._served or len(self._served) < MAX_SERVED
            self._served[name if has_room else OTHER] += int(counts[number])

    def publish(self, reading: Reading, alarms: Sequence[Alarm] = ()) -> None:
        last, frame, history = self.frame, self._frame(reading), self.history
        if history.live:
            history = history.with_gap(frame, restarted=last is None)
        if history.live or (self._remembers and alarms) or self._point_due(reading.status.records):
            history = history.with_problems(frame, frame.time, alarms).with_point(frame)
        self.frame, self.history = frame, history
        self._stale_at = time.monotonic() + FRESH_SECONDS

    @contextmanager
    def kept_in(self, directory: Path) -> Iterator[None]:
        """Go on from the history in a state directory, and save it there from a thread, and at the end."""
        path, done = directory / "history.json", Event()
        try:
            self.history = History.decode(path.read_bytes())
        except FileNotFoundError:
            pass
        except (OSError, ValueError) as error:
            log.warning("%s cannot be read (%s), so the page's history starts anew", path, error)

        def keep() -> None:
            ending = False
            while not ending:
                ending = done.wait(SAVE_SECONDS)
                _save(self.history, path)

        thread = Thread(target=keep, name="history")
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _point_due(self, records: int) -> bool:
        return self._remembers and not self.history.live and self.history.due(records)

    def _frame(self, reading: Reading) -> Frame:
        now, last, counts = time.time(), self.frame, totals(reading)
        minutes = last.minutes if last else ()
        if self.history.live and (not minutes or now - minutes[-1][0] >= 60):
            minutes = (*minutes[-60:], (now, counts))
        held_up = last and counts["lag"] and not last.reading.waiting and _messages(reading) == _messages(last.reading)
        return Frame(
            reading=reading,
            time=now,
            progressed=last.progressed if last and held_up else now,
            # The engine's counts go on from a snapshot, and go back with one. Prometheus would read either as a burst.
            done=last.done + (_counts(reading.status) - _counts(last.reading.status)) if last else Counter(),
            raised=dict(self._raised),
            served=dict(self._served),
            batches=list(self._batches),
            batch_seconds=self._batch_seconds,
            minutes=minutes,
        )

    def _announce(self, alarm: Alarm) -> None:
        raised = alarm.state == "raised"
        self._raised[alarm.kind, alarm.view or ""] += raised
        text = f"{alarm.kind} alarm {alarm.state} at record {alarm.at}: {alarm.message}"
        log.log(logging.WARNING if raised else logging.INFO, "%s", text, extra={"alarm": alarm})


def _save(history: History, path: Path) -> None:
    if not history.moments:  # It has never served, and a refused start leaves nothing behind.
        return
    try:
        write_whole(path, [msgspec.json.encode(history, enc_hook=float)])
    except OSError as error:
        log.warning("the page's history cannot be saved in %s: %s", path, error.strerror)


def _messages(reading: Reading) -> tuple[int, ...]:
    return reading.messages, reading.status.records, reading.labels


def _counts(status: Status) -> Counter[tuple[str, str]]:
    learning = status.learning
    counts = {("records", ""): status.records, ("labels", ""): learning.labels_learned, ("rounds", ""): learning.rounds}
    counts |= {("pseudo_labels", view): count for view, count in learning.pseudo_labels.items()}
    return Counter(counts | {("failures", learner): count for learner, count in learning.failures.items()})
