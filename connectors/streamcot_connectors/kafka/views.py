"""A source whose records have views on other topics.

The leading topic decides which records exist and their order. Its messages queue up, with the labels between them,
until the first has its views or has waited for them. The other topics are lookups, whose marks stay at the oldest
message that still waits.
"""

import logging
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from streamcot.events.batch import Array, Batch
from streamcot.joins.views import Lookup, Part
from streamcot.runtime.connector import Mark, Start
from streamcot.settings.root import Settings
from streamcot.state.partners import NONE, Partners
from streamcot_connectors.kafka.client import Message, Partition
from streamcot_connectors.kafka.decoding import Decoders
from streamcot_connectors.kafka.lanes import Lane, places_of
from streamcot_connectors.kafka.sample import ADVICE, require_alike, sample
from streamcot_connectors.kafka.session import Session, aborting
from streamcot_connectors.kafka.source import KafkaSource
from streamcot_connectors.kafka.watch import Survey

log = logging.getLogger(__name__)

QUEUE_BYTES = 16 << 20
"""Of records that wait. Those behind them wait on the brokers, and that time counts."""
LOOKUP_BYTES = 48 << 20
"""Of views that wait. When it is used up and a record's view is not among them, waits are cut short."""
OVERHEAD = 500
"""Python's, for each message that waits."""
LOOK_BACK = 100_000
"""Records before a restart whose views are known to be taken. The queue holds fewer."""


@dataclass
class Pair:
    """A partition of the leading topic, and the one of a view's topic that has the same number."""

    partition: Partition  # the view's
    leading: Lane
    lane: Lane
    lookup: Lookup
    partners: Partners


class JoiningSource(KafkaSource):
    def __init__(self, session: Session, settings: Settings, directory: Path) -> None:
        super().__init__(session, settings)
        self._names, self._directory = session.names, directory / "views"
        self._decoders, self._late_decoders = Decoders(settings), Decoders(settings)
        self._pairs: dict[int, list[Pair]] = {}  # by partition number
        self._queue: deque[tuple[int, Part]] = deque()  # with each one's lane
        self._alike = False
        self._warn_at = 100

    def start(self, marks: Sequence[Mark]) -> Start:
        self._pairs, self._queue, self._queued_bytes = {}, deque(), 0
        self._arrived: tuple[list[Message], Array] | None = None
        self._found: dict[str, dict[int, Message]] = {}
        self._stuck_on: Pair | None = None
        start = super().start(marks)
        if not self._alike:
            with aborting():
                require_alike(self._names, self._survey, sample(self._session.client, self._survey), self._decoders)
            self._alike = True
        self._tick(self._survey)
        return start

    def _assign(self, survey: Survey) -> None:
        """Lanes may be new."""
        super()._assign(survey)
        kept = {(pair.leading.number, pair.lane.number): pair for pair in self._all_pairs()}
        pairs = defaultdict(list)
        for partition, lane in self._lanes.items():
            leading = self._lanes.get((self._names.records, partition[1]))
            if leading and partition[0] in self._names.lookups:
                pair = kept.get((leading.number, lane.number)) or self._pair(partition, leading, lane)
                pairs[partition[1]].append(pair)
        self._pairs = dict(pairs)

    def _pair(self, partition: Partition, leading: Lane, lane: Lane) -> Pair:
        partners = Partners(self._directory / f"{leading.number}-{lane.number}")
        taken = partners.read(np.arange(max(0, leading.position - LOOK_BACK), leading.position))
        lookup = Lookup(self._settings.view_wait, set(taken[taken >= lane.position].tolist()))
        return Pair(partition, leading, lane, lookup, partners)

    def _all_pairs(self) -> list[Pair]:
        return [pair for pairs in self._pairs.values() for pair in pairs]

    def _follow(self, survey: Survey) -> None:
        is_new = survey is not self._survey
        super()._follow(survey)
        if is_new:
            self._tick(survey)

    def _tick(self, survey: Survey) -> None:
        reached = self._reached()
        for pair in self._all_pairs():
            lookup, first = pair.lookup, survey.first[self._names.records, pair.partition[1]]
            lookup.for_views.tick(survey.time, pair.leading.end, pair.lane.end)
            lookup.for_records.tick(survey.time, pair.lane.end, pair.leading.end)
            lookup.for_records.other_reached(reached[pair.leading.number])
            # Labels and the ends of transactions take up offsets too.
            pair.partners.forget(max(first, reached[pair.leading.number] - 2 * self._settings.labels.horizon))
        if (unmatched := self.absorbed["unmatched_view"]) >= self._warn_at:
            self._warn_at = 4 * unmatched
            log.warning(
                "%d messages of %s met no record. If they should have, check their ids, or raise `view_wait`. %s",
                unmatched,
                " and ".join(self._names.lookups),
                ADVICE,
            )

    def _reached(self) -> dict[int, int]:
        waiting = {pair.lane.number: at for pair in self._all_pairs() if (at := pair.lookup.oldest) is not None}
        queued = {lane: record.offset for lane, record in reversed(self._queue)}  # The oldest is written last.
        return super()._reached() | waiting | queued

    def _release(self, labels_wanted: bool) -> tuple[list[Message], Array]:
        self._enqueue(labels_wanted)
        hurried = self._stuck_on is not None and self._is_full(self._stuck_on) and self._make_room()
        for pair in self._all_pairs():
            self._feed(pair)
        self._found, self._stuck_on = {topic: {} for topic in self._names.lookups}, None
        ready: list[tuple[int, Part]] = []
        while self._queue and len(ready) < self._limit and self._complete(self._queue[0][1], len(ready), hurried):
            ready.append(self._queue.popleft())
        self._queued_bytes -= sum(part.size for _, part in ready)
        ready += [(pair.lane.number, stray) for pair in self._all_pairs() for stray in pair.lookup.expire()]
        self.absorbed["view"] += sum(map(len, self._found.values()))
        for pair in self._all_pairs():
            self.absorbed["unmatched_view"] += pair.lookup.unmatched
            pair.lookup.unmatched = 0
        messages = [part.message for _, part in ready]
        return messages, places_of(messages, [lane for lane, _ in ready])

    def _enqueue(self, labels_wanted: bool) -> None:
        if self._arrived is None and self._queued_bytes < QUEUE_BYTES:
            self._arrived = super()._release(labels_wanted)  # Their ids may wait for a schema registry.
        if self._arrived:
            parts = self._parts(self._names.records, self._arrived[0])
            self._queue.extend(zip(self._arrived[1]["lane"].tolist(), parts, strict=True))
            self._queued_bytes, self._arrived = self._queued_bytes + sum(part.size for part in parts), None

    def _feed(self, pair: Pair) -> None:
        """A lane that is not emptied gets paused."""
        if pair.lane.held and not self._is_full(pair):
            self.absorbed["read_before"] += pair.lookup.add(self._parts(pair.partition[0], pair.lane.held))
            pair.lane.take(len(pair.lane.held))
        pair.lookup.for_views.other_reached(pair.lane.mark)

    def _parts(self, topic: str, messages: list[Message]) -> list[Part]:
        own = [message for message in messages if message.topic == topic]
        keys = iter(self._decoders.identify(topic, own) if own else ())
        return [
            Part(next(keys) if m.topic == topic else None, m.offset, m.time / 1000, len(m.value or b"") + OVERHEAD, m)
            for m in messages
        ]

    def _complete(self, record: Part, row: int, hurried: bool) -> bool:
        """Give a record its views, unless it is to wait for one."""
        pairs = self._pairs.get(record.message.partition, []) if record.key is not None else []
        parts = [pair.lookup.find(record) for pair in pairs]
        for pair, part in zip(pairs, parts, strict=True):
            if not (part or pair.lookup.for_views.has_passed(record) or (hurried and self._is_full(pair))):
                self._stuck_on = pair
                return False
        for pair, part in zip(pairs, parts, strict=True):
            pair.lookup.for_records.times.append(record.time)
            if part:
                pair.lookup.remove(part)
                self._found[pair.partition[0]][row] = part.message
        return True

    def _is_full(self, pair: Pair) -> bool:
        pairs = self._all_pairs()
        return pair.lookup.bytes > LOOKUP_BYTES / len(pairs) and sum(p.lookup.bytes for p in pairs) > LOOKUP_BYTES

    def _make_room(self) -> bool:
        """Drop views that are unlikely to meet a record, and tell whether the lookup in the way is still full."""
        queued = defaultdict(list)
        for lane, record in self._queue:
            queued[lane].append(record)
        for pair in self._all_pairs():
            if records := queued[pair.leading.number]:
                for before in (records[0].time - self._settings.view_wait, records[-1].time):
                    if self._is_full(pair):
                        pair.lookup.shed(before, {record.key for record in records})
        return self._stuck_on is not None and self._is_full(self._stuck_on)

    def _decode(self, messages: list[Message], places: Array) -> Batch:
        for pair in self._all_pairs() if messages else ():
            if rows := np.flatnonzero(places["lane"] == pair.leading.number).tolist():
                found = self._found[pair.partition[0]]
                partners = [found[row].offset if row in found else NONE for row in rows]
                pair.partners.write(places["offset"][rows], np.array(partners))
        return replace(self._decoders.together(messages, places, self._found), messages=len(messages))

    def _decode_again(self, messages: list[Message], places: Array) -> Batch:
        found: dict[str, dict[int, Message]] = defaultdict(dict)
        for pair in self._all_pairs():
            rows = np.flatnonzero(places["lane"] == pair.leading.number)
            partners = pair.partners.read(places["offset"][rows])
            views = {m.offset: m for m in chain(*self._read_again(pair.partition, pair.lane, np.unique(partners)))}
            pairs = zip(rows.tolist(), partners.tolist(), strict=True)
            found[pair.partition[0]] |= {row: views[offset] for row, offset in pairs if offset in views}
        in_order = {topic: dict(sorted(by_row.items())) for topic, by_row in found.items()}
        return self._late_decoders.together(messages, places, in_order)
