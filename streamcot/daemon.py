"""The one loop behind `replay`, `demo` and `run`.

Its order is what makes a crash harmless: every send is acknowledged, then the offsets are committed, and only then
is a snapshot taken. A start resumes at the lower of those two marks, so each record is learned from once and answered
at least once.
"""

import errno
import logging
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from msgspec.structs import replace

from streamcot import overlap
from streamcot.connector import Aborted, Sink, Source, Start, Unavailable
from streamcot.events.batch import Batch
from streamcot.joins.labels import Counts
from streamcot.joins.reread import NOTHING
from streamcot.joins.trial import Trial
from streamcot.pipeline import Pipeline, Result, State
from streamcot.settings.changes import note_changes, shaping
from streamcot.settings.root import Settings
from streamcot.state import store
from streamcot.state.index import Index
from streamcot.state.keeper import Keeper
from streamcot.state.snapshot import pack
from streamcot.telemetry.reading import Cause, Reading
from streamcot.telemetry.recorder import Recorder
from streamcot.threads import Inline

log = logging.getLogger(__name__)

IDLE_SECONDS = 0.2  # A poll returns with the first message; this bounds only how long a stop goes unnoticed.
RETRY_SECONDS = 0.5
GRACE_SECONDS = 5.0  # how long a stop waits for an outage to end
REMIND_SECONDS = 60.0

T = TypeVar("T")


class _GaveUp(Exception):
    """Told to stop while unable to go on."""


class Daemon:
    """`live` puts rounds, snapshots and second reads on threads of their own, so that nothing holds up an answer."""

    def __init__(
        self,
        settings: Settings,
        source: Source,
        sink: Sink,
        recorder: Recorder,
        live: bool = False,
        trial: Trial | None = None,
    ) -> None:
        self.settings, self.source, self.sink, self.recorder = settings, source, sink, recorder
        self.start = Start()
        self._live, self._trial = live, trial
        self._stop_by: float | None = None
        self._waiting: Cause | None = "starting"
        self._labels, self._rejects = Counts(), Counter[str]()
        self._predictions = self._fallbacks = 0

    def stop(self) -> None:
        """Ask the loop to save and end. A signal handler or any thread may call this."""
        self._stop_by = self._stop_by or time.monotonic() + GRACE_SECONDS

    def run(self) -> Reading:
        with ExitStack() as stack:
            directory = self.settings.state or Path(stack.enter_context(TemporaryDirectory(prefix="streamcot-")))
            stack.enter_context(store.locked(directory))
            stack.callback(self.source.close)
            stack.callback(self.sink.close)
            try:
                while not self._attempt(directory):
                    self._waiting = "starting"
            except _GaveUp as outage:
                log.warning("stopping without a snapshot (%s); the next start goes on from the last one", outage)
            self.recorder.publish(reading := self._read())
            return reading

    def _attempt(self, directory: Path) -> bool:
        """Serve from the newest snapshot to the end, unless the output is withdrawn on the way."""
        worker = ThreadPoolExecutor(1, "worker") if self._live else None
        reader = ThreadPoolExecutor(1, "reader") if self._live else None
        try:
            self._restore(directory, worker, reader)
            while self._stop_by is None and self._turn():
                pass
            self._save()
        except Aborted as error:
            log.warning("%s; going back to the last snapshot", error)
            return False
        finally:
            for thread in filter(None, (worker, reader)):
                thread.shutdown(cancel_futures=True)
        return True

    def _restore(self, directory: Path, worker: Executor | None, reader: Executor | None) -> None:
        saved, fallbacks = store.load(directory, State)
        self._fallbacks += fallbacks
        state = saved or State()
        if saved:
            log.info("starting from the state in %s, after %d records", directory, state.engine.records)
            note_changes(saved.settings, self.settings)
        index = Index(directory / "index", state.index, worker or Inline())
        reread = self.source.reread if reader else partial(self._patiently, self.source.reread)
        self._pipeline = Pipeline(self.settings, state, index, self._labels, reread, worker, reader, self._trial)
        self._keeper = Keeper(directory, index, worker or Inline())
        self.start = self._patiently(self.source.start, state.marks)
        self._patiently(self.sink.start, state.written if self.start.resumed else {})
        self._answered, self._learned = self.start.answered, self.start.learned
        self._committed, self._written = self.source.marks(), state.written
        self._commit_at = time.monotonic() + self.sink.commit_interval
        self._snapshot_at = time.monotonic() + self.settings.snapshot_seconds
        self._uncommitted = self._unsaved = False
        if self._live and self._committed != state.marks:
            # Or a crash before the first snapshot would start at the commits made since, and skip their labels.
            self._snapshot(wait=True)
        self._waiting = None
        self.recorder.publish(self._read())

    def _turn(self) -> bool:
        """Handle what the source has. False at its end."""
        pipeline = self._pipeline
        timeout = min(IDLE_SECONDS / (10 if pipeline.rereader.busy else 1), self.sink.commit_interval)
        batch: Batch | None = NOTHING
        if pipeline.rereader.swamped:
            time.sleep(timeout)
        else:
            batch = self._patiently(self.source.poll, timeout, not pipeline.join.crowded)
        if batch is None:
            return False
        idle = not (batch.ids or batch.labels or batch.rejects)
        if not idle or pipeline.rereader.busy:
            self._handle(batch)
        if idle:
            if self._live:
                pipeline.engine.rest()
            self.recorder.observe(self._read, pipeline.engine.state.records)
        self._patiently(pipeline.join.tidy)
        self._patiently(self._keeper.settle)
        if time.monotonic() >= self._snapshot_at and self._unsaved and not self._keeper.busy:
            self._commit()
            self._snapshot()
        elif time.monotonic() >= self._commit_at:
            self._commit()
        return True

    def _handle(self, batch: Batch) -> None:
        began = time.perf_counter()
        if self._learned:
            old, batch = overlap.split(batch, self._learned)
            self._send(self._pipeline.answer(old))
        result = self._pipeline.step(batch)
        self._send(result)
        self._uncommitted = self._unsaved = True
        seconds = time.perf_counter() - began if batch.ids else None
        self.recorder.observe(self._read, self._pipeline.engine.state.records, result.alarms, seconds)

    def _send(self, result: Result) -> None:
        if self._answered:
            result = overlap.unanswered(result, self._answered)
        if result.ids:
            self._patiently(self.sink.predictions, result.ids, result.places, result.answers)
            self._predictions += len(result.ids)
        if result.alarms:
            self._patiently(self.sink.alarms, result.alarms)
        if result.rejects:
            self._patiently(self.sink.rejects, result.rejects)
            self._rejects.update(reject.kind for reject in result.rejects)

    def _commit(self) -> None:
        marks = self.source.marks()
        if self._uncommitted or marks != self._committed:
            self._written = self._patiently(self.sink.commit, marks)
            self._committed, self._uncommitted = marks, False
        self._answered = {lane: offset for lane, offset in self._answered.items() if marks[lane].offset < offset}
        # A mark that still equals the snapshot's may hide older messages to come; only one beyond it is proof.
        self._learned = {lane: offset for lane, offset in self._learned.items() if marks[lane].offset <= offset}
        self._commit_at = time.monotonic() + self.sink.commit_interval

    def _snapshot(self, wait: bool = False) -> None:
        """Save what has been committed."""
        if self.settings.state:
            state = self._pipeline.state()
            self._keeper.begin(
                pack(replace(state, marks=self._committed, written=self._written, settings=shaping(self.settings)))
            )
            self._patiently(self._keeper.settle, wait)
        else:
            self._pipeline.join.index.prune(())
        self._snapshot_at, self._unsaved = time.monotonic() + self.settings.snapshot_seconds, False

    def _save(self) -> None:
        self._commit()
        self._patiently(self._keeper.settle, True)
        if self._unsaved:
            self._snapshot(wait=True)

    def _patiently(self, call: Callable[..., T], *arguments: Any) -> T:
        """Make a call, over and over while an outage or a full disk is in its way, and say so meanwhile."""
        before, remind_at = self._waiting, 0.0
        while True:
            try:
                result = call(*arguments)
                break
            except Unavailable as outage:
                self._waiting, why = outage.cause, str(outage)
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
                self._waiting, why = (
                    "disk",
                    f"the disk is full; free some space for {error.filename or 'the state and output'}",
                )
            if self._stop_by and time.monotonic() > self._stop_by:
                raise _GaveUp(why)
            if time.monotonic() >= remind_at:
                log.warning("waiting: %s", why, extra={"cause": self._waiting})
                remind_at = time.monotonic() + REMIND_SECONDS
            self.recorder.publish(self._read())
            time.sleep(RETRY_SECONDS)
        if remind_at:
            log.info("going on")
            self._waiting = before
            self.recorder.publish(self._read())
        return result

    def _read(self) -> Reading:
        return Reading(
            status=self._pipeline.engine.status(),
            predictions=self._predictions,
            labels=self._labels.read,
            labels_waiting=self._pipeline.join.waiting,
            labels_repeated=self._labels.repeated,
            unjoined=dict(self._labels.unjoined),
            rejects=dict(self._rejects),
            missed=self.source.missed,
            lag=dict(self.source.lag()),
            waiting=self._waiting,
            snapshot_time=self._keeper.saved_at,
            snapshot_seconds=self._keeper.seconds,
            snapshot_failures=self._keeper.failures,
            snapshot_fallbacks=self._fallbacks,
        )
