"""Records and labels from Kafka."""

import logging
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

import numpy as np

from streamcot.errors import Unavailable
from streamcot.events.batch import Array, Batch
from streamcot.events.decoder import Decoder, batch_size
from streamcot.runtime.connector import Mark, Start
from streamcot.settings.root import Settings
from streamcot_connectors.kafka.client import ClientError, Message, OutOfRange, Partition
from streamcot_connectors.kafka.decoding import decode
from streamcot_connectors.kafka.lanes import Lane, places_of, release
from streamcot_connectors.kafka.reread import Rereader
from streamcot_connectors.kafka.session import Session, aborting
from streamcot_connectors.kafka.watch import Survey

log = logging.getLogger(__name__)

POLL_MESSAGES = 2000
HELD_BYTES = 16 << 20
"""Above this, lanes that are ahead are paused. A pause can cost a client what it had prefetched, so not sooner."""


class KafkaSource:
    """A lane is a partition of one incarnation of a topic: its mark's note is the topic's id."""

    def __init__(self, session: Session, settings: Settings) -> None:
        self.missed = 0
        self.last: dict[tuple[int, int], Message] = {}  # the last batch's messages, by place
        self._session, self._settings = session, settings
        self._decoder, self._late_decoder = Decoder(settings), Decoder(settings)
        self._rereader = Rereader(session.client)
        self._limit = batch_size(settings, POLL_MESSAGES)
        self._marks: list[Mark] = []
        self._lanes: dict[Partition, Lane] = {}
        self._undecoded: tuple[list[Message], Array] | None = None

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
        with aborting():
            self._assign(survey)
        answered = {lane.number: committed.get(partition, lane.position) for partition, lane in self._lanes.items()}
        return Start(bool(learned), answered, learned)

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
        messages: list[Message] = []
        lanes: list[int] = []
        for partition, lane in list(self._lanes.items()):
            found = self._read_again(partition, lane, places["offset"][places["lane"] == lane.number])
            messages += found
            lanes += [lane.number] * len(found)
        places = places_of(messages, lanes)
        order = np.argsort(places)
        return self._decode_again([messages[row] for row in order], places[order])

    def describe(self, place: tuple[int, int]) -> str:
        return f"{self._marks[place[0]].name}@{place[1]}"

    def lag(self) -> dict[str, int]:
        lag = dict.fromkeys(self._session.names.inputs, 0)
        for partition, lane in self._lanes.items():
            lag[partition[0]] += max(0, self._session.watch.latest.end.get(partition, 0) - lane.mark)
        return lag

    def close(self) -> None:
        self._rereader.close()
        self._session.close()

    def _read(self, timeout: float, labels_wanted: bool) -> tuple[list[Message], Array]:
        self._follow(self._session.watch.latest)
        try:
            holding = any(lane.held for lane in self._lanes.values())
            self._fetch(0 if len(self.last) >= self._limit else 0.01 if holding else timeout)
        except OutOfRange:
            self._recover(self._session.watch.next())
        messages, places = self._release(labels_wanted)
        self._pause_those_ahead()
        if not messages:
            self._session.watch.check()
        return messages, places

    def _release(self, labels_wanted: bool) -> tuple[list[Message], Array]:
        return release(self._lanes.values(), labels_wanted, self._limit)

    def _reached(self) -> dict[int, int]:
        """By lane, the oldest offset that a restart would need."""
        return {lane.number: lane.mark for lane in self._lanes.values()}

    def _decode(self, messages: list[Message], places: Array) -> Batch:
        return decode(self._decoder, messages, places, self._session.names.labels)

    def _decode_again(self, messages: list[Message], places: Array) -> Batch:
        return decode(self._late_decoder, messages, places, None)

    def _read_again(self, partition: Partition, lane: Lane, offsets: Array) -> list[Message]:
        first = self._session.watch.latest.first.get(partition, 0)
        kept = (first <= offsets) & (offsets < max(lane.end, lane.position))
        try:
            return self._rereader.read(partition, offsets[kept].tolist())
        except ClientError as error:
            raise Unavailable(f"cannot read late labels' records again: {error}") from None

    def _lane(self, number: int, partition: Partition, offset: int) -> Lane:
        return Lane(number, partition[0] == self._session.names.labels, offset)

    def _add_lane(self, partition: Partition, offset: int, survey: Survey) -> None:
        name, note = _identity(partition, survey)
        self._lanes[partition] = self._lane(len(self._marks), partition, offset)
        self._marks.append(Mark(name, offset, note))

    def _assign(self, survey: Survey) -> None:
        self._session.reader.assign({partition: lane.position for partition, lane in self._lanes.items()})
        self._survey = survey
        for partition, lane in self._lanes.items():
            lane.end, lane.paused = survey.end[partition], False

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
        self._survey = survey
        for partition, end in survey.end.items():
            self._lanes[partition].end = end

    def _fetch(self, timeout: float) -> None:
        reader = self._session.reader
        for partition, run in groupby(reader.poll(timeout, self._limit), attrgetter("topic", "partition")):
            self._lanes[partition].add(list(run))
        # Compaction and transactions leave offsets that no message will come for.
        if behind := [partition for partition, lane in self._lanes.items() if lane.behind]:
            for partition, position in reader.positions(behind).items():
                self._lanes[partition].position = max(self._lanes[partition].position, position)

    def _pause_those_ahead(self) -> None:
        full = sum(lane.held_bytes for lane in self._lanes.values()) > HELD_BYTES
        for partition, lane in self._lanes.items():
            if (pause := bool(lane.held) and (full or lane.paused)) != lane.paused:
                self._session.reader.pause(partition, pause)
                lane.paused = pause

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
