"""What every role does: read, answer, send and commit, waiting out whatever is in the way."""

import logging
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Literal

from streamcot.engine import Status
from streamcot.events.batch import Array, Batch
from streamcot.events.profile import Profile
from streamcot.runtime.connector import Aborted, Mark, Sink, Source, Start
from streamcot.runtime.pipeline import Result
from streamcot.runtime.retry import GaveUp, Retry
from streamcot.settings.root import Settings
from streamcot.telemetry.reading import Outcome, Reading
from streamcot.telemetry.recorder import Recorder

log = logging.getLogger(__name__)

IDLE_SECONDS = 0.2
"""A poll returns with the first message, so this bounds only how long a stop or a finished refit goes unnoticed."""


class Loop(ABC):
    """It keeps nothing: a subclass has the model and any state."""

    role: Literal["scorer", "learner"] | None = None

    def __init__(self, settings: Settings, source: Source, sink: Sink, recorder: Recorder) -> None:
        self.settings, self.source, self.sink, self.recorder = settings, source, sink, recorder
        self.profile = self._new_profile()
        self._retry = Retry(self._publish)
        self._serving = self._verified = False
        self._predictions, self._rejects, self._queries = 0, Counter[str](), Counter[str]()
        self._messages, self._outcomes = 0, Counter[Outcome]()

    def stop(self) -> None:
        """Ask the loop to save and end. A signal handler or any thread may call this."""
        self._retry.stop()

    def run(self) -> Reading:
        """Serve until the source ends or a stop is asked for."""
        with closing(self.source), closing(self.sink):
            while True:
                try:
                    self._serve()
                    break
                except (Aborted, GaveUp) as trouble:
                    if self._retry.stopping:
                        log.warning("%s; stopping, and the next start goes on from what was last saved", trouble)
                        break
                    log.warning("%s; going back to what was last saved", trouble)
                    self._serving = False
                    self.profile = self._new_profile()  # Or what is read again would pass for repeated ids.
                    self._retry.pause(str(trouble))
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
        self._committed_at, self._serving = time.monotonic(), True
        self._publish()
        while not self._retry.stopping and (batch := self._poll()) is not None:
            self.profile.see(batch, self._sampled(batch))
            self._handle(batch)
            self._keep_up()
        if self._retry.stopping:
            log.info("stopping")
        self.profile.finish()
        self._commit()

    def _open_ends(self, marks: Sequence[Mark], written: Mapping[str, int], new_mapping: bool) -> Start:
        start = self._retry(self.source.start, marks)
        if not self._verified:
            self._retry(self.source.verify, new_mapping)
            self._verified = True
        self._retry(self.sink.start, written if start.resumed else {})
        return start

    def _poll(self) -> Batch | None:
        return self._retry(self.source.poll, min(IDLE_SECONDS, self.sink.commit_interval))

    def _new_profile(self) -> Profile:
        return Profile(self.settings, self.settings.learning.rename)

    def _sampled(self, batch: Batch) -> Array | None:
        """Which records have come whole, if not all."""
        return None

    def _send(self, result: Result) -> None:
        if result.ids:
            self._retry(self.sink.predictions, result.ids, result.places, result.predictions)
            self._predictions += len(result.ids)
            self.recorder.count_served(result.predictions)
        if result.alarms:
            self._retry(self.sink.alarms, result.alarms)
        if result.queries:
            self._retry(self.sink.queries, result.queries)
            self._queries.update(query.reason for query in result.queries)
        if result.rejects:
            self._retry(self.sink.rejects, result.rejects)
            self._rejects.update(reject.kind for reject in result.rejects)

    def _account(self, batch: Batch, outcomes: Mapping[Outcome, int]) -> None:
        self._messages += batch.messages
        self._outcomes.update(outcomes)

    def _keep_up(self) -> None:
        """Do whatever is due between two batches."""
        if time.monotonic() >= self._committed_at + self.sink.commit_interval:  # A sink that is full shortens it.
            self._commit()
            self._committed_at = time.monotonic()

    def _commit(self) -> None:
        self._retry(self.sink.commit, self.source.marks())

    def _publish(self) -> None:
        self.recorder.publish(self._read())

    def _read(self) -> Reading:
        return Reading(
            status=self._status(),
            role=self.role,
            input=self.profile.description,
            messages=self._messages + self.source.absorbed.total(),
            outcomes=dict(self._outcomes + self.source.absorbed),
            predictions=self._predictions,
            queries=dict(self._queries),
            rejects=dict(self._rejects),
            missed=self.source.missed,
            lag=dict(self.source.lag()),
            waiting=self._retry.cause or (self.source.held_up if self._serving else "starting"),
        )
