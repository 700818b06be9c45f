"""What is known of each id: a log in which an id's newest entry counts.

The log's tail is in memory. The rest is on disk, in segments that are sorted by key and never changed. A snapshot
holds the tail and names the segments, so the two cannot disagree. No lookup depends on where the segments were cut.
"""

import logging
import mmap
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future
from pathlib import Path

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import PLACE, SERVED, Array
from streamcot.state.files import sync

log = logging.getLogger(__name__)

ENTRY = np.dtype([("position", "i8"), ("place", PLACE), ("served", SERVED), ("stripped", "u4"), ("label", "u4")])
"""How many records came before this one, where it is, what was answered, the views it lost, and its label's hash."""

ENTRY_BYTES = 8 + ENTRY.itemsize  # with its key

_OPAQUE = np.dtype((np.void, ENTRY.itemsize))  # Entries are copied many times faster whole than field by field.
_ALL = slice(None)

TAIL = 1 << 15
"""The entries that make a segment: few enough to scan for each batch of labels."""
FAN_IN = 8
LARGEST = 1 << 22
"""Merging stops at this many entries, so that old ones can be dropped in steps of a useful size."""
SLICE = 1 << 16
"""A merge takes one range of keys at a time, with about this many entries, so that its memory does not grow."""


class Segment(Struct, frozen=True):
    """A file of `count` sorted keys and then their entries; those of one key are oldest first."""

    number: int
    count: int
    newest: int  # the highest position in it


class IndexState(Struct, frozen=True):
    segments: list[Segment] = []  # oldest first
    keys: Array = field(default_factory=lambda: np.empty(0, np.uint64))  # (n,) the tail, in the order it came
    entries: Array = field(default_factory=lambda: np.empty(0, ENTRY))  # (n,)


class Index:
    def __init__(self, directory: Path, state: IndexState, worker: Executor) -> None:
        directory.mkdir(exist_ok=True)
        self._directory, self._worker = directory, worker
        self._segments = [segment for segment in state.segments if self._is_whole(segment)]
        numbers = [*self._on_disk(), *(segment.number for segment in state.segments)]
        self._last_number = max(numbers, default=0)
        self._keys, self._entries, self._count = state.keys, state.entries.view(_OPAQUE), len(state.keys)
        self._merge: tuple[list[Segment], Segment, Future[None]] | None = None

    @property
    def state(self) -> IndexState:
        # The filled part of the tail is never written again, so it needs no copy.
        return IndexState(list(self._segments), self._keys[: self._count], self._entries[: self._count].view(ENTRY))

    @property
    def nbytes(self) -> int:
        """On disk."""
        return ENTRY_BYTES * sum(segment.count for segment in self._segments)

    def append(self, keys: Array, entries: Array) -> None:
        start, end = self._count, self._count + len(keys)
        if end > len(self._keys):
            room = max(end, 2 * TAIL) - start
            self._keys = np.concatenate([self._keys[:start], np.empty(room, np.uint64)])
            self._entries = np.concatenate([self._entries[:start], np.empty(room, _OPAQUE)])
        self._keys[start:end], self._entries[start:end], self._count = keys, entries.view(_OPAQUE), end

    def find(self, keys: Iterable[int]) -> dict[int, tuple]:
        """The newest entry of each key that has one, as a tuple of ENTRY's fields."""
        wanted = np.sort(np.fromiter(keys, np.uint64))
        found: dict[int, tuple] = {}
        if not len(wanted):
            return found
        for held, entries in self._newest_first(wanted):
            last = np.searchsorted(held, wanted, side="right") - 1
            hit = held[last] == wanted if len(held) else np.zeros(len(wanted), bool)
            found.update(zip(wanted[hit].tolist(), entries[last[hit]].view(ENTRY).tolist(), strict=True))
            if not len(wanted := wanted[~hit]):
                break
        return found

    def labelled(self, keys: Iterable[int]) -> set[int]:
        """Those of the keys that have had a label, in any of their entries."""
        wanted, found = np.unique(np.fromiter(keys, np.uint64)), set()
        for held, entries in self._newest_first(wanted) if len(wanted) else ():
            starts, stops = (np.searchsorted(held, wanted, side) for side in ("left", "right"))
            for row in np.flatnonzero(stops > starts).tolist():
                if entries[starts[row] : stops[row]].view(ENTRY)["label"].any():
                    found.add(int(wanted[row]))
        return found

    def tidy(self, oldest: int, horizon: int) -> None:
        """Move a full tail to disk, merge small segments, and forget those wholly before position `oldest`.

        If the disk is full this raises with nothing lost, and can be called again.
        """
        if self._count >= TAIL:
            keys, entries = self._keys[: self._count], self._entries[: self._count]
            segment = self._new_segment(self._count, int(entries.view(ENTRY)["position"].max()))
            _write(self._path(segment.number), segment.count, [_by_key(keys, entries)])
            self._segments.append(segment)
            self._keys, self._entries, self._count = keys[:0], entries[:0], 0
        if self._merge is None:
            self._segments = [segment for segment in self._segments if segment.newest >= oldest]
            self._start_merge(min(LARGEST, horizon // 4))
        if self._merge and self._merge[2].done():
            (parts, merged, outcome), self._merge = self._merge, None
            outcome.result()
            first = self._segments.index(parts[0])
            self._segments[first : first + len(parts)] = [merged]

    def sync(self, segments: Iterable[Segment]) -> None:
        """Make segments durable, before a snapshot names them. Any thread may call this."""
        for segment in segments:
            sync(self._path(segment.number))
        sync(self._directory)

    def prune(self, named: Iterable[Segment]) -> None:
        """Delete the files that are neither in use nor named by a snapshot."""
        needed = [*named, *self._segments, *([self._merge[1]] if self._merge else [])]
        for number in self._on_disk() - {segment.number for segment in needed}:
            self._path(number).unlink()

    def _newest_first(self, wanted: Array) -> Iterator[tuple[Array, Array]]:
        rows = sift(self._keys[: self._count], wanted)
        yield _by_key(self._keys[rows], self._entries[rows])
        for segment in reversed(self._segments):
            yield self._open(segment)

    def _start_merge(self, largest: int) -> None:
        """Merge the first run of FAN_IN segments of about one size."""
        for first in range(len(self._segments) - FAN_IN + 1):
            parts = self._segments[first : first + FAN_IN]
            counts = [part.count for part in parts]
            if sum(counts) <= largest and max(counts) < 4 * min(counts):
                merged = self._new_segment(sum(counts), max(part.newest for part in parts))
                job = self._worker.submit(_write, self._path(merged.number), merged.count, self._merged(parts))
                self._merge = parts, merged, job
                return

    def _merged(self, parts: list[Segment]) -> Iterator[tuple[Array, Array]]:
        slices = sum(part.count for part in parts) // SLICE + 1
        edges = np.array([2**64 * step // slices for step in range(1, slices)], np.uint64)
        cuts = [[0, *np.searchsorted(self._open(part)[0], edges), part.count] for part in parts]
        for step in range(slices):
            pieces = [self._open(part, slice(*cut[step : step + 2])) for part, cut in zip(parts, cuts, strict=True)]
            keys, entries = zip(*pieces, strict=True)
            yield _by_key(np.concatenate(keys), np.concatenate(entries))

    def _open(self, segment: Segment, rows: slice = _ALL) -> tuple[Array, Array]:
        """Mapped only while the arrays live, so that the pages that were touched do not pile up in the process."""
        with self._path(segment.number).open("rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        keys = np.frombuffer(mapped, np.uint64, segment.count)
        return keys[rows], np.frombuffer(mapped, _OPAQUE, segment.count, keys.nbytes)[rows]

    def _is_whole(self, segment: Segment) -> bool:
        path = self._path(segment.number)
        if path.exists() and path.stat().st_size == segment.count * ENTRY_BYTES:
            return True
        log.warning("%s is missing or torn; labels for up to %d records cannot be joined", path, segment.count)
        return False

    def _new_segment(self, count: int, newest: int) -> Segment:
        self._last_number += 1
        return Segment(self._last_number, count, newest)

    def _path(self, number: int) -> Path:
        return self._directory / f"{number:06}.segment"

    def _on_disk(self) -> set[int]:
        return {int(path.stem) for path in self._directory.glob("*.segment") if path.stem.isdigit()}


def sift(keys: Array, wanted: Array) -> Array:
    """The rows whose keys may be among those wanted, going by their low bits. It costs far less than a sort."""
    sieve = np.zeros(1 << 16, bool)
    sieve[wanted.astype(np.uint16)] = True
    return np.flatnonzero(sieve.take(keys.astype(np.uint16)))


def _by_key(keys: Array, entries: Array) -> tuple[Array, Array]:
    """A stable sort is several times slower than a plain one and then putting the few repeated keys back in order."""
    order = np.argsort(keys)
    keys = keys.take(order)
    tied = np.zeros(len(keys), bool)
    tied[1:] = keys[1:] == keys[:-1]
    tied[:-1] |= tied[1:]
    order[tied] = order[tied][np.lexsort((order[tied], keys[tied]))]
    return keys, entries.take(order)


def _write(path: Path, count: int, pieces: Iterable[tuple[Array, Array]]) -> None:
    done = 0
    try:
        with path.open("wb") as file:
            for keys, entries in pieces:
                file.seek(done * 8)
                file.write(keys.data)
                file.seek(count * 8 + done * ENTRY.itemsize)
                file.write(entries.data)
                done += len(keys)
    except OSError:
        path.unlink(missing_ok=True)
        raise
