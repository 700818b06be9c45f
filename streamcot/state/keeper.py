"""Taking snapshots without holding up the stream, and clearing away the index files that none of them needs."""

import logging
import time
from collections import deque
from concurrent.futures import Executor, Future
from pathlib import Path

from streamcot.state import store
from streamcot.state.index import Index, Segment
from streamcot.state.snapshot import Packed

log = logging.getLogger(__name__)


class Keeper:
    def __init__(self, directory: Path, index: Index, worker: Executor) -> None:
        self.saved_at: float | None = None
        self.seconds: float | None = None
        self.failures = 0
        self._directory, self._index, self._worker = directory, index, worker
        self._named = deque([index.state.segments], maxlen=2)  # by the newest snapshot, and by the one to fall back to
        self._unsaved: tuple[Packed, list[Segment]] | None = None
        self._job: Future[float] | None = None

    @property
    def busy(self) -> bool:
        return self._unsaved is not None

    def begin(self, packed: Packed) -> None:
        self._unsaved = packed, self._index.state.segments
        self._job = self._worker.submit(self._write, *self._unsaved)

    def settle(self, wait: bool = False) -> None:
        """Take note of a write that has ended. If it failed this raises, and the next call tries it again."""
        if self._unsaved is None or (self._job and not wait and not self._job.done()):
            return
        job, self._job = self._job, None
        try:
            # A write that has not begun may be queued behind a long refit.
            self.seconds = job.result() if job and not job.cancel() else self._write(*self._unsaved)
        except OSError:
            self.failures += 1
            raise
        self._named.append(self._unsaved[1])
        self._unsaved, self.saved_at = None, time.time()
        self._index.prune(segment for segments in self._named for segment in segments)

    def _write(self, packed: Packed, segments: list[Segment]) -> float:
        began = time.monotonic()
        self._index.sync(set(segments) - set(self._named[-1]))
        log.debug("wrote snapshot %d", store.save(self._directory, packed))
        return time.monotonic() - began
