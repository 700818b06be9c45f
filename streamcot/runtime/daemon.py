"""The loop that learns, behind `replay`, `demo` and `run`.

Its order is what makes a crash harmless: every send is acknowledged, then the offsets are committed, and only then
is a snapshot taken. A start resumes at the lower of those two marks, so each record is learned from once and answered
at least once.
"""

import logging
import time
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from streamcot.engine import Reported, Status
from streamcot.events.batch import Batch
from streamcot.joins.labels import Counts
from streamcot.joins.reread import NOTHING
from streamcot.joins.trial import Trial
from streamcot.runtime.connector import Sink, Source, Start
from streamcot.runtime.loop import IDLE_SECONDS, Loop
from streamcot.runtime.overlap import Overlap
from streamcot.runtime.pipeline import Pipeline, Result, State
from streamcot.runtime.threads import Inline
from streamcot.settings.changes import note_changes, shaping
from streamcot.settings.root import Settings
from streamcot.state import store
from streamcot.state.index import Index
from streamcot.state.keeper import Keeper
from streamcot.state.snapshot import pack
from streamcot.telemetry.reading import Reading
from streamcot.telemetry.recorder import Recorder

log = logging.getLogger(__name__)

REREAD_SECONDS = 0.02
"""The longest poll while late labels' records are on their way."""
BACKLOG = 1000
"""With more unread messages than this, the stream is not being answered as it comes."""


class Daemon(Loop):
    """`live` puts rounds, snapshots and second reads on other threads, so that none holds up an answer."""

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
            self._retry(self._keeper.settle, True)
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
        reread = self.source.reread if reader else partial(self._retry, self.source.reread)
        self._pipeline = Pipeline(self.settings, state, index, self._labels, reread, worker, reader, self._trial)
        self._keeper = Keeper(self._directory, index, worker or Inline())
        self._committed, self._written = state.marks, state.written
        if saved:
            log.info("starting from the state in %s, after %d records", self._directory, state.engine.records)
            note_changes(saved.settings, self.settings)

    def _start(self) -> None:
        start = self._open()
        self.resumed, self._overlap = start.resumed, Overlap(start)
        saved, self._committed = self._committed, self.source.marks()
        self._snapshot_at = time.monotonic() + self.settings.snapshot_seconds
        self._uncommitted = self._unsaved = False
        if self._live and self._committed != saved:
            # Or a crash before the first snapshot would start at the commits made since, and skip their labels.
            self._snapshot(wait=True)

    def _open(self) -> Start:
        start = self._retry(self.source.start, self._committed)
        self._retry(self.sink.start, self._written if start.resumed else {})
        return start

    def _poll(self) -> Batch | None:
        rereader = self._pipeline.rereader
        if rereader.swamped:
            time.sleep(REREAD_SECONDS)
            return NOTHING
        timeout = min(REREAD_SECONDS if rereader.busy else IDLE_SECONDS, self.sink.commit_interval)
        return self._retry(self.source.poll, timeout, not self._pipeline.join.crowded)

    def _handle(self, batch: Batch) -> None:
        pipeline, began = self._pipeline, time.perf_counter()
        idle = not (batch.ids or batch.labels or batch.rejects)
        alarms = []
        if not idle or pipeline.rereader.arrived():
            pipeline.engine.behind = self._live and sum(self.source.lag().values()) > BACKLOG
            old, new = self._overlap.split(batch)
            if old.ids or old.rejects:
                self._send(pipeline.answer(old))
            result = pipeline.step(new, self._reported(batch))
            self._send(result)
            self._uncommitted = self._unsaved = True
            alarms = result.alarms
        if idle and self._live:
            pipeline.engine.rest()
        seconds = time.perf_counter() - began if batch.ids else None
        self.recorder.observe(self._read, pipeline.engine.state.records, alarms, seconds)

    def _reported(self, batch: Batch) -> Reported | None:
        """What scorers made of a batch, in a fleet."""
        return None

    def _send(self, result: Result) -> None:
        super()._send(self._overlap.unanswered(result))

    def _keep_up(self) -> None:
        self._retry(self._pipeline.join.tidy)
        self._retry(self._keeper.settle)
        if time.monotonic() >= self._snapshot_at and self._unsaved and not self._keeper.busy:
            self._commit()
            self._snapshot()
        super()._keep_up()

    def _commit(self) -> None:
        marks = self.source.marks()
        if self._uncommitted or marks != self._committed:
            self._written = self._retry(self.sink.commit, marks)
            self._committed, self._uncommitted = marks, False
        self._overlap.advance(marks)

    def _snapshot(self, wait: bool = False) -> None:
        """Save the state, of which all has just been committed."""
        if self.settings.state:
            place = {"marks": self._committed, "written": self._written}
            self._keeper.begin(pack(replace(self._pipeline.state(), **place, settings=shaping(self.settings))))
            self._retry(self._keeper.settle, wait)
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
