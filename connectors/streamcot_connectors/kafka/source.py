"""Records and labels from Kafka."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from streamcot.errors import Unavailable
from streamcot.events.batch import Array, Batch, concatenate
from streamcot.events.decoder import Decoder, batch_size
from streamcot.joins.reread import NOTHING
from streamcot.runtime.connector import Mark, Source, Start
from streamcot.settings.root import Settings
from streamcot.telemetry.reading import Cause
from streamcot_connectors.kafka.client import ClientError, Message, Offsets, OutOfRange, Partition
from streamcot_connectors.kafka.decoding import Decoders, decode
from streamcot_connectors.kafka.fit import require_fit
from streamcot_connectors.kafka.lanes import Lane, places_of, release
from streamcot_connectors.kafka.polling import Fetcher
from streamcot_connectors.kafka.reread import Rereader
from streamcot_connectors.kafka.session import Session, aborting
from streamcot_connectors.kafka.transactions import OpenTransactions
from streamcot_connectors.kafka.watch import OUTAGE, Survey

log = logging.getLogger(__name__)

POLL_MESSAGES = 2000
WIDE_MESSAGES = 200
"""In a batch whose predictions list many classes, which can make each of them a hundred times as long."""


class KafkaSource(Source):
    """A lane is a partition of one incarnation of a topic: its mark's note is the topic's id."""

    def __init__(self, session: Session, settings: Settings) -> None:
        self.absorbed = Counter()
        self.last: dict[tuple[int, int], Message] = {}  # the last batch's messages, by place
        self._session, self._settings = session, settings
        self._decoder, self._late_decoder = Decoder(settings), Decoder(settings)
        self._rereader = Rereader(session.client)
        is_wide = settings.output.probabilities or settings.output.top > 20
        self._limit = batch_size(settings, WIDE_MESSAGES if is_wide else POLL_MESSAGES)
        self._marks: list[Mark] = []
        self._lanes: dict[Partition, Lane] = {}
        self._undecoded: tuple[list[Message], Array] | None = None
        self._answered: dict[Partition, int] = {}  # the offsets that were committed before the start, until reached
        self._backlog: dict[Partition, int] = {}  # where the records ended at the start, or after an outage
        self._transactions = OpenTransactions()
        self._rewound = False

    @property
    def held_up(self) -> Cause | None:
        if self._relearning():
            return "relearning"
        blocked = any(topic == self._session.names.records for topic, _ in self._transactions.overdue)
        return "transaction" if blocked else None

    def start(self, marks: Sequence[Mark]) -> Start:
        self._session.open()
        self._marks, self._lanes, self._undecoded = list(marks), {}, None
        survey, committed = self._session.watch.latest, self._session.committed
        numbers = {(mark.name, mark.note): number for number, mark in enumerate(marks)}
        read_before = {topic for topic, _ in committed} | {mark.name.partition("[")[0] for mark in marks}
        learned = {}
        for partition in sorted(survey.end):
            number = numbers.get(_identity(partition, survey))
            if number is not None:
                learned[number] = offset = marks[number].offset
                self._lanes[partition] = self._lane(number, partition, min(offset, committed.get(partition, offset)))
            elif self._settings.kafka.start == "latest" and partition[0] not in read_before:
                self._add_lane(partition, survey.end[partition], survey)
            else:
                self._add_lane(partition, committed.get(partition, survey.first[partition]), survey)
        self._fetcher = Fetcher(self._lanes, self._session.reader, self._session.label_reader)
        self._backlog = self._of_records(survey.end)
        self._answered = dict(committed) if self._rewound else self._of_records(committed)
        with aborting():
            self._assign(survey)
        answered = {lane.number: committed.get(partition, lane.position) for partition, lane in self._lanes.items()}
        return Start(bool(learned), answered, learned)

    def verify(self, new_mapping: bool) -> None:
        """A mapping that has worked is tried only on unread records. Trouble with labels is no reason to stop it."""
        names, survey, decoders = self._session.names, self._whole_survey(), Decoders(self._settings)
        read = {} if new_mapping else self._session.committed
        for topic in filter(None, (names.records, new_mapping and names.labels)):
            ends = {partition: end for partition, end in survey.end.items() if partition[0] == topic}
            offsets = {p: range(max(survey.first[p], read.get(p, 0)), end) for p, end in ends.items()}
            try:
                require_fit(self._rereader, decoders, offsets, topic == names.labels)
            except ClientError as error:
                raise Unavailable(f'cannot sample topic "{topic}": {error}') from None

    @aborting()
    def rewind(self) -> int:
        committed, first, count = self._session.committed, self._survey.first, 0
        for partition, lane in self._lanes.items():
            if (answered := committed.get(partition, 0) - first[partition]) > 0:
                lane.position, count = first[partition], count + answered
                self._marks[lane.number] = replace(self._marks[lane.number], offset=lane.position)
        if count:
            lookups = self._session.names.lookups  # Their marks wait for records.
            self._rewound, self._answered = True, {p: at for p, at in committed.items() if p[0] not in lookups}
            self._assign(self._survey)
        return count

    @aborting()
    def poll(self, timeout: float, labels_wanted: bool = True) -> Batch:
        self._session.check_group()
        # They are kept until they are decoded, which may have to wait for a schema registry.
        messages, places = self._undecoded = self._undecoded or self._read(timeout, labels_wanted)
        batch = self._decode(messages, places)
        self.last, self._undecoded = dict(zip(places.tolist(), messages, strict=True)), None
        return batch

    def marks(self) -> list[Mark]:
        for number, offset in self._reached().items():
            mark = self._marks[number]
            self._marks[number] = Mark(mark.name, max(mark.offset, offset), mark.note)
        return list(self._marks)

    def offsets(self, marks: Sequence[Mark]) -> dict[Partition, int]:
        """Those of the marks that are in this source's topics."""
        return {partition: marks[lane.number].offset for partition, lane in self._lanes.items()}

    def reread(self, places: Array) -> Batch:
        parts = [
            self._decode_again(messages, places_of(messages, [lane.number] * len(messages)))
            for partition, lane in list(self._lanes.items())
            for messages in self._read_again(partition, lane, places["offset"][places["lane"] == lane.number])
        ] or [NOTHING]
        ids, records = [id_ for part in parts for id_ in part.ids], concatenate([part.records for part in parts])
        return Batch(ids, np.concatenate([part.places for part in parts]), records)

    def describe(self, place: tuple[int, int]) -> str:
        return f"{self._marks[place[0]].name}@{place[1]}"

    def lag(self) -> dict[str, int]:
        """With the messages behind an open transaction."""
        lag = dict.fromkeys(self._session.names.inputs, 0)
        for partition, lane in self._lanes.items():
            lag[partition[0]] += max(0, self._session.watch.latest.high.get(partition, 0) - lane.mark)
        return lag

    def backlog(self) -> int:
        return sum(max(0, lane.end - lane.mark) for lane in self._of(self._session.names.records))

    def close(self) -> None:
        self._rereader.close()
        self._session.close()

    def _read(self, timeout: float, labels_wanted: bool) -> tuple[list[Message], Array]:
        self._follow(self._session.watch.latest)
        try:
            self._fetch(timeout)
        except OutOfRange:
            self._recover(self._session.watch.next())
        messages, places = self._release(labels_wanted)
        self._fetcher.pause_those_ahead()
        if not messages:
            self._session.watch.check()
        return messages, places

    def _release(self, labels_wanted: bool) -> tuple[list[Message], Array]:
        """Only the records of a backlog wait for labels, so a burst of those delays no fresh one."""
        self._backlog = {p: end for p, end in self._backlog.items() if self._lanes[p].mark < end}
        lanes = [lane for (topic, _), lane in self._lanes.items() if topic not in self._session.names.lookups]
        wanted = [lane for lane in lanes if labels_wanted or not lane.is_labels]
        return release(wanted, self._limit, in_order=bool(self._backlog) or self._relearning())

    def _relearning(self) -> bool:
        if self._answered:
            reached, lanes = self._reached(), self._lanes
            self._answered = {p: at for p, at in self._answered.items() if p in lanes and reached[lanes[p].number] < at}
        return bool(self._answered)

    def _of(self, topic: str | None) -> list[Lane]:
        return [lane for partition, lane in self._lanes.items() if partition[0] == topic]

    def _of_records(self, offsets: Offsets) -> dict[Partition, int]:
        return {p: at for p, at in offsets.items() if p[0] == self._session.names.records and p in self._lanes}

    def _whole_survey(self) -> Survey:
        return self._survey

    def _reached(self) -> dict[int, int]:
        """By lane, the oldest offset that a restart would need."""
        return {lane.number: lane.mark for lane in self._lanes.values()}

    def _decode(self, messages: list[Message], places: Array) -> Batch:
        return decode(self._decoder, messages, places, self._session.names.labels)

    def _decode_again(self, messages: list[Message], places: Array) -> Batch:
        return decode(self._late_decoder, messages, places, None)

    def _read_again(self, partition: Partition, lane: Lane, offsets: Array) -> Iterator[list[Message]]:
        first = self._session.watch.latest.first.get(partition, 0)
        kept = (first <= offsets) & (offsets < max(lane.end, lane.position))
        try:
            yield from filter(None, self._rereader.read(partition, offsets[kept].tolist()))
        except ClientError as error:
            raise Unavailable(f"cannot read late labels' records again: {error}") from None

    def _lane(self, number: int, partition: Partition, offset: int) -> Lane:
        return Lane(number, partition[0] == self._session.names.labels, offset)

    def _add_lane(self, partition: Partition, offset: int, survey: Survey) -> None:
        name, note = _identity(partition, survey)
        self._lanes[partition] = self._lane(len(self._marks), partition, offset)
        self._marks.append(Mark(name, offset, note))

    def _assign(self, survey: Survey) -> None:
        self._fetcher.assign()
        self._survey = survey
        for partition, lane in self._lanes.items():
            lane.end = survey.end[partition]

    def _follow(self, survey: Survey) -> None:
        if survey is self._survey:
            return
        for name, topic in survey.topics.items():
            if topic.id != self._survey.topics[name].id:
                raise ClientError(f'topic "{name}" was deleted and made again')
        if added := [partition for partition in sorted(survey.end) if partition not in self._lanes]:
            for partition in added:
                self._add_lane(partition, survey.first[partition], survey)
            self._assign(survey)
        if survey.time - self._survey.time > OUTAGE:
            self._backlog = self._of_records(survey.end)
        self._transactions.see(survey)
        self._survey = survey
        for partition, end in survey.end.items():
            self._lanes[partition].end = end

    def _fetch(self, timeout: float) -> None:
        holding = any(lane.held for lane in self._lanes.values())  # What they wait for may need no new message.
        self._fetcher.fetch(min(timeout, 0.01) if holding else timeout, self._limit, flowing=bool(self.last))

    def _recover(self, survey: Survey) -> None:
        """Move each lane whose position is no longer in its partition."""
        self._follow(survey)
        for partition, lane in list(self._lanes.items()):
            name, first, end = self._marks[lane.number].name, survey.first[partition], survey.end[partition]
            if lane.position < first:
                missed = max(0, first - max(lane.position, self._marks[lane.number].offset))
                log.warning("%s: %d messages aged out unread; going on from the oldest, at %d", name, missed, first)
                self.missed += missed
                lane.position = first
            elif lane.position > end:
                log.warning("%s: the brokers lost offsets %d to %d; going on from %d", name, end, lane.position, end)
                self._session.committed = {**self._session.committed, partition: -1}
                self._add_lane(partition, end, survey)  # Those offsets will hold other messages.
        self._assign(survey)


def _identity(partition: Partition, survey: Survey) -> tuple[str, str]:
    topic, number = partition
    return f"{topic}[{number}]", survey.topics[topic].id
