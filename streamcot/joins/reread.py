"""Fetching the records of late labels from the source: at once in a replay, and on the side in a live stream."""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future

import numpy as np

from streamcot.errors import Unavailable
from streamcot.events.batch import PLACE, Array, Batch, JoinedLabel, Records
from streamcot.joins.labels import NOWHERE, Joined, LabelJoin
from streamcot.joins.late import Late

log = logging.getLogger(__name__)

AT_ONCE = 500
"""Late labels that a live stream learns between two batches: few enough that no answer waits for long."""
REREAD_BYTES = 32 << 20
"""Of decoded records in one read."""
RETRY_SECONDS = 1.0
QUIET_SECONDS = 60.0
"""Failures that follow each other more closely are one outage, and are logged once."""

NOTHING = Batch([], np.empty(0, PLACE), Records())


class Rereader:
    def __init__(self, join: LabelJoin, read: Callable[[Array], Batch], thread: Executor | None) -> None:
        self.thread = thread  # Without one, each batch waits for its labels' records.
        self._join, self._read, self._queue = join, read, join.queue
        self._job: tuple[list[Late], Future[Batch]] | None = None
        self._retry_at = float("-inf")

    @property
    def room(self) -> int:
        """How many records one read may hold, if each is as large as any so far."""
        return max(1, REREAD_BYTES // (self._join.state.largest or 1 << 19))

    def arrived(self) -> bool:
        """Whether `join` has work to do even for an empty batch."""
        if self.thread is None:
            return bool(self._queue)
        self._ask(self.thread)
        return self._job is not None and self._job[1].done()

    def join(self, batch: Batch) -> list[JoinedLabel]:
        """The labels that can be learned with this batch, in order."""
        if self.thread is None:
            queued = self._queued() if self._queue else []
            joined = self._join.match(batch.records, batch.labels, batch.places)
            return queued + self._join.rejoin(joined, self._fetch(_late(joined)))
        fetched = self._collect()
        self._ask(self.thread)
        joined = self._join.match(batch.records, batch.labels, batch.places, AT_ONCE + len(batch.records))
        self._join.defer(_late(joined))
        return fetched + [label for _, label in joined if isinstance(label, JoinedLabel)]

    def _queued(self) -> list[JoinedLabel]:
        """Some of those that a live run has left."""
        asked = self._queue.front(min(AT_ONCE, self.room))
        return self._rejoin(asked, self._fetch(asked))

    def _ask(self, thread: Executor) -> None:
        if self._queue and self._job is None and time.monotonic() >= self._retry_at:
            asked = self._queue.front(min(AT_ONCE, self.room))
            self._job = asked, thread.submit(self._fetch, asked)

    def _collect(self) -> list[JoinedLabel]:
        if self._job is None or not self._job[1].done():
            return []
        (asked, future), self._job = self._job, None
        try:
            return self._rejoin(asked, future.result())
        except Unavailable as outage:
            if self._retry_at < time.monotonic() - QUIET_SECONDS:
                log.warning("%d late labels wait: %s", len(self._queue), outage)
            self._retry_at = time.monotonic() + RETRY_SECONDS
            return []

    def _rejoin(self, asked: list[Late], records: Batch) -> list[JoinedLabel]:
        self._queue.pop()
        return self._join.rejoin([(0, late) for late in asked], records)

    def _fetch(self, labels: Sequence[Late]) -> Batch:
        places = sorted({late.entry.place for late in labels} - {NOWHERE})
        return self._read(np.array(places, PLACE)) if places else NOTHING


def _late(joined: Sequence[Joined]) -> list[Late]:
    return [label for _, label in joined if isinstance(label, Late)]
