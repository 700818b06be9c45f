"""Fetching the records of late labels from the source: at once in a replay, and on the side in a live stream."""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future

import numpy as np

from streamcot.errors import Unavailable
from streamcot.events.batch import PLACE, Array, Batch, JoinedLabel, Records
from streamcot.joins.labels import MOST_WAITING, NOWHERE, Joined, LabelJoin, Late

log = logging.getLogger(__name__)

AT_ONCE = 2_000
"""Records in one read on the side."""
RETRY_SECONDS = 1.0
QUIET_SECONDS = 60.0
"""Failures that follow each other more closely are one outage, and are logged once."""

NOTHING = Batch([], np.empty(0, PLACE), Records())


class Rereader:
    def __init__(self, join: LabelJoin, read: Callable[[Array], Batch], thread: Executor | None) -> None:
        self._join, self._read, self._thread = join, read, thread
        self._queue = join.state.late  # Part of the snapshot, so that a crash loses none of them.
        self._job: tuple[int, Future[Batch]] | None = None  # how many of the queue it is for
        self._retry_at = float("-inf")

    @property
    def busy(self) -> bool:
        return bool(self._queue)

    def arrived(self) -> bool:
        """Whether `complete` has work to do even for an empty batch."""
        if self._thread is None:
            return self.busy
        self._ask(self._thread)
        return self._job is not None and self._job[1].done()

    def complete(self, joined: Sequence[Joined]) -> list[JoinedLabel]:
        """The examples that can be learned with this batch, in order."""
        if self._thread is None:
            joined = [*((0, late) for late in self._queue), *joined]
            examples = self._join.rejoin(joined, self._fetch([late for _, late in joined if isinstance(late, Late)]))
            self._queue.clear()
            return examples
        self._queue += [late for _, late in joined if isinstance(late, Late)]
        fetched = self._collect()
        self._ask(self._thread)
        return fetched + [example for _, example in joined if isinstance(example, JoinedLabel)]

    @property
    def swamped(self) -> bool:
        """So many labels are queued that no more should be read."""
        return len(self._queue) > MOST_WAITING

    def _ask(self, thread: Executor) -> None:
        if self._queue and self._job is None and time.monotonic() >= self._retry_at:
            asked = self._queue[:AT_ONCE]
            self._job = len(asked), thread.submit(self._fetch, asked)

    def _collect(self) -> list[JoinedLabel]:
        if self._job is None or not self._job[1].done():
            return []
        (count, future), self._job = self._job, None
        try:
            examples = self._join.rejoin([(0, late) for late in self._queue[:count]], future.result())
        except Unavailable as outage:
            if self._retry_at < time.monotonic() - QUIET_SECONDS:
                log.warning("%d late labels wait: %s", len(self._queue), outage)
            self._retry_at = time.monotonic() + RETRY_SECONDS
            return []
        del self._queue[:count]
        return examples

    def _fetch(self, labels: Sequence[Late]) -> Batch:
        places = sorted({late.entry.place for late in labels} - {NOWHERE})
        return self._read(np.array(places, PLACE)) if places else NOTHING
