"""The loop that learns, behind `replay`, `demo` and `run`.

Its order is what makes a crash harmless: every send is acknowledged, then the offsets are committed, and only then
is a snapshot taken. A start resumes at the lower of those two marks, so each record is learned from once and answered
at least once.
"""

import logging
import time
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from streamcot.engine import Reported, Status
from streamcot.events.batch import Array, Batch
from streamcot.joins.labels import Counts
from streamcot.joins.ranking import Ranked
from streamcot.joins.trial import Trial
from streamcot.monitoring.alarms import Alarm
from streamcot.runtime import accepting
from streamcot.runtime.accounts import outcomes
from streamcot.runtime.connector import Sink, Source, Start
from streamcot.runtime.loop import IDLE_SECONDS, Loop
from streamcot.runtime.overlap import Overlap, in_order
from streamcot.runtime.pipeline import Pipeline, Result, State
from streamcot.runtime.threads import Inline
from streamcot.settings.changes import note_changes, proven, same_mapping
from streamcot.settings.root import Settings
from streamcot.state import store
from streamcot.state.disk import Forecaster
from streamcot.state.index import Index
from streamcot.state.keeper import Keeper
from streamcot.state.snapshot import pack
from streamcot.telemetry.reading import Reading
from streamcot.telemetry.recorder import Recorder

log = logging.getLogger(__name__)

REREAD_SECONDS = 0.02
"""The longest poll while late labels' records are on their way."""
ACCEPT_SECONDS = 0.5
BACKLOG = 1000
"""With more unread messages than this, the stream is not being answered as it comes, until none are left."""
MISMATCH = 0.9
"""If a larger share of the latest labels finds no record, their ids are probably not the records'."""


class Daemon(Loop):
    """`live` puts refits, snapshots and second reads on other threads, so that none holds up an answer."""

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
        self._forecaster = Forecaster(settings)
        self._relearning = self._mismatched = False
        self._behind = True  # until it has caught up
        self._accept_at = 0.0
        self._unmapped = 0  # dead letters that lacked the mapped fields, when labels last found their records

    def stop(self) -> None:
        super().stop()
        if pipeline := getattr(self, "_pipeline", None):
            pipeline.engine.behind = False  # The batch in hand then waits for no more refits.

    def run(self) -> Reading:
        with ExitStack() as stack:
            if self.settings.state:
                self._directory = self.settings.state
                stack.enter_context(store.locked(self._directory))
                if self.recorder.history.live:
                    stack.enter_context(self.recorder.kept_in(self._directory))
            else:
                self._directory = Path(stack.enter_context(TemporaryDirectory(prefix="streamcot-")))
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
        self._threads, self._saved_settings = (worker, reader), saved.settings if saved else None
        self._pipeline = Pipeline(self.settings, state, index, self._labels, self._reread, worker, reader, self._trial)
        self._keeper = Keeper(self._directory, index, worker or Inline())
        self._committed, self._written = state.marks, state.written
        if saved:
            counts = state.engine.records, state.engine.learner.labels
            log.info("starting from the state in %s, after %d records and %d labels", self._directory, *counts)
            note_changes(saved.settings, self.settings)

    def _start(self) -> None:
        start = self._open()
        self.resumed, self._overlap = start.resumed, Overlap(start, self._pipeline.join)
        if self._saved_settings is None and (answered := self._retry(self.source.rewind)):
            self._relearning = True
            log.warning(
                "%s holds no state, but the group has answered messages before. Learning again from the %d that the "
                "topics still hold, without answering them; new records wait until then",
                self._directory,
                answered,
            )
        if self._relearning:  # No answer is due meanwhile, and the first one after it is to have the whole model.
            self._pipeline.use(None, None)
        saved, self._committed = self._committed, self.source.marks()
        self._snapshot_at = time.monotonic() + self.settings.snapshot_seconds
        self._uncommitted = self._unsaved = False
        if self._live and self._committed != saved:
            # Or a crash before the first snapshot would start at the commits made since, and skip their labels.
            self._snapshot(wait=True)

    def ranked(self) -> Ranked | None:
        return self._pipeline.ranked()

    def _open(self) -> Start:
        return self._open_ends(self._committed, self._written, not same_mapping(self._saved_settings, self.settings))

    def _poll(self) -> Batch | None:
        join = self._pipeline.join
        timeout = min(REREAD_SECONDS if join.queue else IDLE_SECONDS, self.sink.commit_interval)
        too_many = join.queue.crowded or (join.crowded and self.source.backlog() > 0)
        return self._retry(self.source.poll, timeout, not too_many)

    def _reread(self, places: Array) -> Batch:
        if self._pipeline.rereader.thread:
            return self.source.reread(places)
        return self._retry(self.source.reread, places)

    def _handle(self, batch: Batch) -> None:
        pipeline, began, answered = self._pipeline, time.perf_counter(), self._predictions
        idle = not (batch.ids or batch.labels or batch.ranges or batch.rejects)
        alarms, joined = list[Alarm](), set[tuple[int, int]]()
        backlog = self.source.backlog()
        pipeline.engine.behind = not self._retry.stopping and (self._behind or backlog + len(batch.ids) > BACKLOG)
        self._behind = pipeline.engine.behind and backlog > 0
        if not idle or pipeline.rereader.arrived():
            for part in pipeline.parts(batch):
                old, new = self._overlap.split(part)
                earlier = pipeline.answer(old) if old.ids else None
                result = pipeline.step(new, self._reported(new))
                self._send(in_order(part, earlier, result) if earlier else result)
                alarms += result.alarms
                joined.update(label.place for label in new.labels)
            self._uncommitted = self._unsaved = True
        if idle and self._live:
            pipeline.engine.rest()
        self._account(batch, outcomes(batch, self._predictions - answered, joined, self._overlap.answered))
        seconds = time.perf_counter() - began if batch.ids else None
        self.recorder.observe(self._read, pipeline.engine.state.records, [] if self._relearning else alarms, seconds)
        if self._relearning and self.source.held_up != "relearning":
            self._finish_relearning()

    def _finish_relearning(self) -> None:
        self._pipeline.engine.rest()
        self._pipeline.use(*self._threads)
        self._relearning, status = False, self._status()
        log.warning("learned again from %d records and %d labels", status.records, status.learning.labels_learned)

    def _reported(self, batch: Batch) -> Reported | None:
        """What scorers made of a batch, in a fleet."""
        return None

    def _send(self, result: Result) -> None:
        super()._send(self._unanswered(result))

    def _unanswered(self, result: Result) -> Result:
        unanswered = self._overlap.unanswered(result)
        return replace(unanswered, alarms=[], queries=[]) if self._relearning and not unanswered.ids else unanswered

    def _accept(self) -> None:
        """Act on any `streamcot accept`."""
        engine, self._accept_at = self._pipeline.engine, time.monotonic() + ACCEPT_SECONDS
        if alarms := accepting.serve(self._directory, engine):
            self._retry(self.sink.alarms, alarms)
            self.recorder.observe(self._read, engine.state.records, alarms)
            self._uncommitted, self._unsaved, self._snapshot_at = True, True, 0

    def _keep_up(self) -> None:
        if self._live and time.monotonic() >= self._accept_at:
            self._accept()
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
        if self._live:
            self._look_ahead()

    def _look_ahead(self) -> None:
        """Log the troubles that would otherwise show only when it is too late."""
        join = self._pipeline.join
        self._forecaster.see(join.position, self._pipeline.time, join.index.nbytes)
        unmatched = join.early.unmatched or 0
        if unmatched > MISMATCH and not self._mismatched and join.position and not any(self.source.lag().values()):
            advice = "check that `id` gives the same value for both"
            if count := self._rejects["fields"] - self._unmapped:
                advice = f"{count:,} messages are dead letters with no view, so check that `views` names the fields"
            log.warning("the latest labels match no record; %s", advice)
            self._mismatched = True
        if join.early.unmatched is not None and unmatched <= 0.5:
            self._mismatched, self._unmapped = False, self._rejects["fields"]

    def _snapshot(self, wait: bool = False) -> None:
        """Save the state, of which all has just been committed."""
        if self.settings.state:
            place = {"marks": self._committed, "written": self._written}
            records = bool(self._outcomes["answered"] or self._outcomes["answered_before"])
            settings = proven(self.settings, self._saved_settings or {}, records, bool(self._labels.read))
            self._keeper.begin(pack(replace(self._pipeline.state(), **place, settings=settings)))
            self._retry(self._keeper.settle, wait)
        else:
            self._pipeline.join.index.prune(())
        self._snapshot_at, self._unsaved = time.monotonic() + self.settings.snapshot_seconds, False

    def _status(self) -> Status:
        return self._pipeline.engine.status()

    def _read(self) -> Reading:
        reading = super()._read()
        return replace(
            reading,
            waiting=reading.waiting or ("relearning" if self._relearning else None),
            labels=self._labels.read,
            labels_waiting=self._pipeline.waiting,
            labels_queued=len(self._pipeline.join.queue),
            labels_unmatched=self._pipeline.join.early.unmatched,
            labels_repeated=self._labels.repeated,
            labels_defaulted=self._labels.defaulted,
            labels_maturing=self._pipeline.maturing,
            unjoined=dict(self._labels.unjoined),
            disk_needed=self._forecaster.needed,
            disk_free=self._forecaster.free,
            snapshot_time=self._keeper.saved_at,
            snapshot_seconds=self._keeper.seconds,
            snapshot_failures=self._keeper.failures,
            snapshot_fallbacks=self._fallbacks,
        )
