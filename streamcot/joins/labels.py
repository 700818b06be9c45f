"""Labels meet their records, whichever comes first.

A label belongs to the latest record before it that has its id, or else to the next. The outcome depends only on
the order of events: not on how they were cut into batches, nor on which records are still in memory.
"""

import math
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from heapq import merge

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from streamcot.events.batch import PLACE, Array, Batch, JoinedLabel, Label, LabelEvent, Records, records_of
from streamcot.events.identity import canonical
from streamcot.joins import stripped
from streamcot.joins.early import Early, Waiting
from streamcot.joins.fingerprints import fingerprints
from streamcot.joins.late import Chunk, Entry, Late, LateQueue
from streamcot.joins.recent import Recent, largest
from streamcot.settings.labels import LabelSettings
from streamcot.state.index import ENTRY, Index, sift

NOWHERE = (-1, 0)  # the place of views that came with their label
_UNANSWERED = (-1, -1, 0.0)


Joined = tuple[int, JoinedLabel | Late]
"""A label that has a record, after so many of the batch's records."""


class JoinState(Struct):
    position: int = 0  # records seen
    early: dict[int, Early] = {}  # by key, oldest first
    late: list[Chunk] = []  # those whose records are to be read again
    skipped: list[tuple[int, int]] = []  # positions, from and to, that the engine lost by going back to a snapshot
    era: int = 0  # how often it has gone back; a label sent again after that is no repeat
    largest: int = 0  # the bytes of the largest record so far


class Counts(Struct):
    read: int = 0
    repeated: int = 0
    defaulted: int = 0  # default labels learned
    unjoined: Counter = field(default_factory=Counter)  # by reason


class LabelJoin:
    """For each batch, call `match`, have the records answered, and then call `remember`."""

    def __init__(self, settings: LabelSettings, state: JoinState, index: Index, counts: Counts) -> None:
        self.settings, self.state, self.index, self.counts = settings, state, index, counts
        self.sampled = False  # whether most records come without their views, and so must be read again for a label
        self._kept_from = math.inf  # records from this position on are joined, however far back they are
        self.early, self.queue = Waiting(state.early, state.position), LateQueue(list(state.late))
        self._recent = Recent()
        self._labelled: dict[int, Entry] = {}  # by key: what labels changed about records of earlier batches
        self._marked: dict[int, int] = {}  # by row: the hashes of the labels of this batch's records
        self._places = np.empty(0, PLACE)  # of this batch's records
        self._unanswered: list[Entry] = []  # those of them that are to be read again
        self._deferred: Sequence[Late] = ()
        self._room = math.inf  # for labels that are joined from memory, in this batch

    def frozen(self) -> JoinState:
        return replace(self.state, early=dict(self.early.labels), late=list(self.queue.chunks))

    @property
    def position(self) -> int:
        """That of the next record, as the engine counts them."""
        return self.state.position - sum(end - start for start, end in self.state.skipped)

    def keep_from(self, position: int) -> None:
        """Stretch the horizon back to the record with this position."""
        self._kept_from = position

    @property
    def waiting(self) -> int:
        return len(self.early.labels)

    @property
    def crowded(self) -> bool:
        return self.early.crowded(self.state.position)

    def match(
        self, records: Records, labels: Sequence[LabelEvent], places: Array, room: float = math.inf
    ) -> list[Joined]:
        """The labels that now have a record, in order. Past `room`, those of earlier batches are all `Late`."""
        self.counts.read += len(labels)
        self._labelled, self._marked, self._places, self._unanswered = {}, {}, places, []
        self._room = room
        events = list(self._events(records, labels))
        known = self._look_up(events)
        rows: dict[int, int] = {}  # by key: its latest record so far in this batch
        joined: list[Joined] = []
        for after, key, event in events:
            found: JoinedLabel | Late | None = None
            if event is None:
                self._expire(self.state.position + after)
                rows[key] = after - 1
                if early := self.early.claim(key, self.state.position + after):
                    found = self._join_in_batch(records, rows[key], early, after)
            elif key in rows and self._in_reach(self.state.position + rows[key], self.state.position + after):
                if event.place != places[rows[key]].item():
                    self.early.matched()
                found = self._join_in_batch(records, rows[key], event, after)
            else:
                found = self._join_to_earlier(known, event)
            if found:
                joined.append((after, found))
        self._expire(self.state.position + len(records))
        return joined

    def defer(self, labels: Sequence[Late]) -> None:
        """Have `remember` queue these, once it is known what was served for their records."""
        self._deferred = labels

    def unrepeated(self, labels: Sequence[JoinedLabel]) -> list[JoinedLabel]:
        """Without those that came before with a record of the same id and views. Call it before `remember`."""
        if not labels:
            return []
        keys, first, kept, noted = fingerprints(records_of(labels)).tolist(), self.state.position, [], {}
        known = {key: Entry(*entry) for key, entry in self.index.find(keys).items()}
        for key, label in zip(keys, labels, strict=True):
            before, entry = known.get(key), Entry(first + label.after, NOWHERE, _UNANSWERED, 0, self._hash(label.label))
            if before and before.label == entry.label and entry.position - before.position <= self.settings.horizon:
                self.counts.repeated += 1
            else:
                known[key] = noted[key] = entry
                kept.append(label)
        self._append(noted)
        return kept

    def remember(self, decoded: Records, records: Records, places: Array, served: Array) -> None:
        """Index a batch. `decoded` is what a second read will give, and `records` what was left of it to answer."""
        self._append(self._labelled)  # These go first, so that a newer record with the same id is found instead.
        if len(records):
            self._append_records(decoded, records, places, served)
        if self._deferred:
            self._count("overflow", self.queue.add(self._deferred))
            self._deferred = ()

    def tidy(self) -> None:
        oldest = min(self.state.position - self.settings.horizon, self._kept_from)
        self.index.tidy(int(oldest), self.settings.horizon)

    def rejoin(self, joined: Sequence[Joined], reread: Batch) -> list[JoinedLabel]:
        """Complete late labels with their records. The id is checked too: another message may be at that place."""
        found = zip(reread.places.tolist(), reread.records.keys.tolist(), strict=True)
        rows = {place_and_key: row for row, place_and_key in enumerate(found)}
        labels = []
        for after, late in joined:
            if isinstance(late, JoinedLabel):
                labels.append(late)
            elif (row := rows.get((late.entry.place, late.key))) is not None:
                labels.append(self._with_record(*stripped.strip(reread.records, row, late.entry.stripped), late, after))
            else:
                self.counts.unjoined["gone"] += 1
        return labels

    def _append(self, entries: dict[int, Entry]) -> None:
        if entries:
            self.index.append(np.fromiter(entries, np.uint64), np.array([e.row() for e in entries.values()], ENTRY))

    def _append_records(self, decoded: Records, records: Records, places: Array, served: Array) -> None:
        entries = np.zeros(len(records), ENTRY)
        entries["position"] = np.arange(self.state.position, self.state.position + len(records))
        entries["place"], entries["served"], entries["stripped"] = places, served, stripped.masks(decoded, records)
        entries["label"][list(self._marked)] = list(self._marked.values())
        for entry in self._unanswered:
            _, _, entry.served, entry.stripped, _ = entries[entry.position - self.state.position].item()
        self.index.append(records.keys, entries)
        self._recent.add(self.state.position, records)
        self.state.position += len(records)
        self.state.largest = max(self.state.largest, largest(decoded))

    def _events(self, records: Records, labels: Sequence[LabelEvent]) -> Iterator[tuple[int, int, LabelEvent | None]]:
        """(after, key, label) for the labels, and with None for the records that any label may concern, in order."""
        if not labels and not self.early.labels:
            return iter(())
        named, early = {label.key for label in labels}, self.early.labels
        rows = np.arange(len(records)) if early else sift(records.keys, np.fromiter(named, np.uint64))
        candidates = zip(rows.tolist(), records.keys[rows].tolist(), strict=True)
        arrivals = [(row + 1, key, None) for row, key in candidates if key in named or key in early]
        return merge(arrivals, [(label.after, label.key, label) for label in labels], key=lambda event: event[0])

    def _look_up(self, events: Sequence[tuple[int, int, LabelEvent | None]]) -> dict[int, Entry]:
        firsts = {key: label for _, key, label in reversed(events)}
        found = self.index.find(key for key, label in firsts.items() if label is not None)
        return {key: Entry(*entry) for key, entry in found.items()}

    def _join_in_batch(
        self, records: Records, row: int, label: LabelEvent | Early, after: int
    ) -> JoinedLabel | Late | None:
        before, self._marked[row] = self._marked.get(row, 0), self._hash(label.label)
        if before == self._marked[row]:
            self.counts.repeated += 1
            return None
        if self._is_hollow(records, row):
            entry = Entry(self.state.position + row, self._places[row].item(), _UNANSWERED, 0, self._marked[row])
            self._unanswered.append(entry)
            return Late(int(records.keys[row]), entry, label.label, label.audit, bool(before))
        position = self._engine_position(self.state.position + row)
        return JoinedLabel(records, row, label.label, after, position, None, label.audit, bool(before))

    def _join_to_earlier(self, known: dict[int, Entry], label: LabelEvent) -> JoinedLabel | Late | None:
        now = self.state.position + label.after
        entry = known.get(label.key)
        if entry is None or not self._in_reach(entry.position, now):
            if label.record is None:
                self._wait(label, now)
                return None
            entry = known[label.key] = Entry(now - 1, NOWHERE, _UNANSWERED, 0, 0)
        self.early.matched()
        before, entry.label = entry.label, self._hash(label.label)
        if before == entry.label:
            self.counts.repeated += 1
            return None
        self._labelled[label.key] = entry
        late = Late(label.key, entry, label.label, label.audit, bool(before))
        if label.record is not None:
            return self._with_record(label.record, 0, late, label.after)
        self._room -= 1
        if self._room < 0 or entry.place == NOWHERE or (before and self.queue and self._room < math.inf):
            return late  # A correction must not overtake the label that it replaces.
        held = self._recent.get(entry.position)
        return self._with_record(*held, late, label.after) if held and not self._is_hollow(*held) else late

    def _in_reach(self, position: int, now: int) -> bool:
        return now - position - 1 <= self.settings.horizon or position >= self._kept_from

    def _is_hollow(self, records: Records, row: int) -> bool:
        return self.sampled and not any(rows.present[row] for rows in records.views.values())

    def _with_record(self, records: Records, row: int, late: Late, after: int) -> JoinedLabel:
        position = None if late.entry.place == NOWHERE else self._engine_position(late.entry.position)
        served = None if position is None else late.entry.served
        return JoinedLabel(records, row, late.label, after, position, served, late.audit, late.corrects)

    def _wait(self, label: LabelEvent, now: int) -> None:
        self._expire(now)
        replaced, dropped = self.early.add(label.key, Early(label.label, label.audit, now))
        self.counts.repeated += replaced
        self._count("overflow", dropped)

    def _expire(self, now: int) -> None:
        self._count("no_record", self.early.expire(now - self.settings.wait))

    def _count(self, reason: str, count: int) -> None:
        if count:
            self.counts.unjoined[reason] += count

    def _hash(self, label: Label) -> int:
        """Never 0, which means no label."""
        return zlib.crc32(canonical(label).encode(errors="surrogatepass"), self.state.era) or 1

    def _engine_position(self, position: int) -> int | None:
        lost = 0
        for start, end in self.state.skipped:
            if start <= position < end:
                return None
            lost += end - start if end <= position else 0
        return position - lost


def gone_back(newest: JoinState, older: JoinState) -> JoinState:
    """The join for an engine that goes back to `older` while the stream goes on from `newest`."""
    early = {key: label for key, label in older.early.items() if key in newest.early}
    skipped = [*older.skipped, (older.position, newest.position)]
    return replace(newest, early=early, late=older.late, skipped=skipped, era=newest.era + 1)
