"""The one loop behind `replay`, `demo` and `run`.

Its order is what makes a crash harmless: every send is acknowledged, then the offsets are committed, and only then
is a snapshot taken. A start resumes at the lower of those two marks, so each record is learned from once and answered
at least once.
"""

import logging
import time
from abc import ABC, abstractmethod
from collections import Counter
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from msgspec.structs import replace

from streamcot.connector import Aborted, Sink, Source, Start
from streamcot.engine import Status
from streamcot.events.batch import Batch
from streamcot.joins.labels import Counts
from streamcot.joins.reread import NOTHING
from streamcot.joins.trial import Trial
from streamcot.overlap import Overlap
from streamcot.patience import GaveUp, Patience
from streamcot.pipeline import Pipeline, Result, State
from streamcot.settings.changes import note_changes, shaping
from streamcot.settings.root import Settings
from streamcot.state import store
from streamcot.state.index import Index
from streamcot.state.keeper import Keeper
from streamcot.state.snapshot import pack
from streamcot.telemetry.reading import Reading
from streamcot.telemetry.recorder import Recorder
from streamcot.threads import Inline

log = logging.getLogger(__name__)

IDLE_SECONDS = 0.2
"""A poll returns with the first message, so this bounds only how long a stop or a finished round goes unnoticed."""
REREAD_SECONDS = 0.02
"""The same, while late labels' records are on their way."""
BACKLOG = 1000
"""With more unread messages than this, the stream is not being answered as it comes."""


class Loop(ABC):
    """Reads, answers, sends and commits, and keeps nothing."""

    role: Literal["scorer", "learner"] | None = None

    def __init__(self, settings: Settings, source: Source, sink: Sink, recorder: Recorder) -> None:
        self.settings, self.source, self.sink, self.recorder = settings, source, sink, recorder
        self._patiently = Patience(self._publish)
        self._serving = False
        self._predictions, self._rejects, self._queries = 0, Counter[str](), Counter[str]()

    def stop(self) -> None:
        """Ask the loop to save and end. A signal handler or any thread may call this."""
        self._patiently.stop()

    def run(self) -> Reading:
        """Serve until the source ends or a stop is asked for."""
        with closing(self.source), closing(self.sink):
            while True:
                try:
                    self._serve()
                    break
                except (Aborted, GaveUp) as trouble:
                    if self._patiently.stopping:
                        log.warning("%s; stopping, and the next start goes on from what was last saved", trouble)
                        break
                    log.warning("%s; going back to what was last saved", trouble)
                    self._serving = False
                    self._patiently.pause(str(trouble))
            self._publish()
            return self._read()

    @abstractmethod
    def _start(self) -> None: ...

    @abstractmethod
    def _handle(self, batch: Batch) -> None: ...

    @abstractmethod
    def _status(self) -> Status: ...

    def _serve(self) -> None:
        self._publish()
        self._start()
        self._commit_at, self._serving = time.monotonic() + self.sink.commit_interval, True
        self._publish()
        while not self._patiently.stopping and (batch := self._poll()) is not None:
            self._handle(batch)
            self._keep_up()
        self._commit()

    def _poll(self) -> Batch | None:
        return self._patiently(self.source.poll, min(IDLE_SECONDS, self.sink.commit_interval))

    def _send(self, result: Result) -> None:
        if result.ids:
            self._patiently(self.sink.predictions, result.ids, result.places, result.answers)
            self._predictions += len(result.ids)
        if result.alarms:
            self._patiently(self.sink.alarms, result.alarms)
        if result.queries:
            self._patiently(self.sink.queries, result.queries)
            self._queries.update(query.reason for query in result.queries)
        if result.rejects:
            self._patiently(self.sink.rejects, result.rejects)
            self._rejects.update(reject.kind for reject in result.rejects)

    def _keep_up(self) -> None:
        """Do whatever is due between two batches."""
        if time.monotonic() >= self._commit_at:
            self._commit()
            self._commit_at = time.monotonic() + self.sink.commit_interval

    def _commit(self) -> None:
        self._patiently(self.sink.commit, self.source.marks())

    def _publish(self) -> None:
        self.recorder.publish(self._read())

    def _read(self) -> Reading:
        return Reading(
            status=self._status(),
            role=self.role,
            predictions=self._predictions,
            queries=dict(self._queries),
            rejects=dict(self._rejects),
            missed=self.source.missed,
            lag=dict(self.source.lag()),
            waiting=self._patiently.cause or (None if self._serving else "starting"),
        )


class Daemon(Loop):
    """Learns too. `live` puts rounds, snapshots and second reads on other threads, so that none holds up an answer."""

    def __init__(
        self,
        settings: Settings,
        source: Source,
        sink: Sink,
        recorder: Recorder,
        live: bool = False,
        trial: Trial | None = None,
    ) -> None:
        super().__init__(settings, source, sink, recorder)
        self.resumed = False  # whether it went on with the input of its snapshot
        self._live, self._trial = live, trial
        self._labels, self._fallbacks = Counts(), 0

    @property
    def views(self) -> list[str]:
        return self._pipeline.views

    def run(self) -> Reading:
        with ExitStack() as stack:
            self._directory = self.settings.state or Path(stack.enter_context(TemporaryDirectory(prefix="streamcot-")))
            stack.enter_context(store.locked(self._directory))
            return super().run()

    def _serve(self) -> None:
        worker = ThreadPoolExecutor(1, "worker") if self._live else None
        reader = ThreadPoolExecutor(1, "reader") if self._live else None
        try:
            self._restore(worker, reader)
            super()._serve()
            self._patiently(self._keeper.settle, True)
            if self._unsaved:
                self._snapshot(wait=True)
        finally:
            for thread in filter(None, (worker, reader)):
                thread.shutdown(cancel_futures=True)

    def _restore(self, worker: Executor | None, reader: Executor | None) -> None:
        saved, fallbacks = store.load(self._directory, State)
        self._fallbacks += fallbacks
        state = saved or State()
        index = Index(self._directory / "index", state.index, worker or Inline())
        reread = self.source.reread if reader else partial(self._patiently, self.source.reread)
        self._pipeline = Pipeline(self.settings, state, index, self._labels, reread, worker, reader, self._trial)
        self._keeper = Keeper(self._directory, index, worker or Inline())
        self._committed, self._written = state.marks, state.written
        if saved:
            log.info("starting from the state in %s, after %d records", self._directory, state.engine.records)
            note_changes(saved.settings, self.settings)

    def _start(self) -> None:
        saved, start = self._committed, self._open()
        self.resumed, self._overlap, self._committed = start.resumed, Overlap(start), self.source.marks()
        self._snapshot_at = time.monotonic() + self.settings.snapshot_seconds
        self._uncommitted = self._unsaved = False
        if self._live and self._committed != saved:
            # Or a crash before the first snapshot would start at the commits made since, and skip their labels.
            self._snapshot(wait=True)

    def _open(self) -> Start:
        start = self._patiently(self.source.start, self._committed)
        self._patiently(self.sink.start, self._written if start.resumed else {})
        return start

    def _poll(self) -> Batch | None:
        rereader = self._pipeline.rereader
        if rereader.swamped:
            time.sleep(REREAD_SECONDS)
            return NOTHING
        timeout = min(REREAD_SECONDS if rereader.busy else IDLE_SECONDS, self.sink.commit_interval)
        return self._patiently(self.source.poll, timeout, not self._pipeline.join.crowded)

    def _handle(self, batch: Batch) -> None:
        pipeline, began = self._pipeline, time.perf_counter()
        idle, alarms = not (batch.ids or batch.labels or batch.rejects), []
        if not idle or pipeline.rereader.arrived():
            pipeline.engine.behind = self._live and sum(self.source.lag().values()) > BACKLOG
            old, new = self._overlap.split(batch)
            if old.ids or old.rejects:
                self._send(pipeline.answer(old))
            self._send(result := pipeline.step(new))
            self._uncommitted = self._unsaved = True
            alarms = result.alarms
        if idle and self._live:
            pipeline.engine.rest()
        seconds = time.perf_counter() - began if batch.ids else None
        self.recorder.observe(self._read, pipeline.engine.state.records, alarms, seconds)

    def _send(self, result: Result) -> None:
        super()._send(self._overlap.unanswered(result))

    def _keep_up(self) -> None:
        self._patiently(self._pipeline.join.tidy)
        self._patiently(self._keeper.settle)
        if time.monotonic() >= self._snapshot_at and self._unsaved and not self._keeper.busy:
            self._commit()
            self._snapshot()
        super()._keep_up()

    def _commit(self) -> None:
        marks = self.source.marks()
        if self._uncommitted or marks != self._committed:
            self._written = self._patiently(self.sink.commit, marks)
            self._committed, self._uncommitted = marks, False
        self._overlap.advance(marks)

    def _snapshot(self, wait: bool = False) -> None:
        """Save the state, of which all has just been committed."""
        if self.settings.state:
            place = {"marks": self._committed, "written": self._written}
            self._keeper.begin(pack(replace(self._pipeline.state(), **place, settings=shaping(self.settings))))
            self._patiently(self._keeper.settle, wait)
        else:
            self._pipeline.join.index.prune(())
        self._snapshot_at, self._unsaved = time.monotonic() + self.settings.snapshot_seconds, False

    def _status(self) -> Status:
        return self._pipeline.engine.status()

    def _read(self) -> Reading:
        return replace(
            super()._read(),
            labels=self._labels.read,
            labels_waiting=self._pipeline.join.waiting,
            labels_repeated=self._labels.repeated,
            labels_defaulted=self._labels.defaulted,
            labels_maturing=self._pipeline.maturing,
            unjoined=dict(self._labels.unjoined),
            snapshot_time=self._keeper.saved_at,
            snapshot_seconds=self._keeper.seconds,
            snapshot_failures=self._keeper.failures,
            snapshot_fallbacks=self._fallbacks,
        )
