"""The learner's ends: scorers' reports and labels come in, and models, alarms and queries go out."""

import logging
import math
import time
from collections.abc import Collection, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from streamcot.errors import UserError
from streamcot.events.batch import Array, Batch
from streamcot.fleet import wire
from streamcot.fleet.progress import PartitionProgress, interleaved
from streamcot.fleet.releases import ModelRelease, Whole, pieces
from streamcot.fleet.reports import NOTHING, ScorerReport, Served
from streamcot.runtime.connector import Mark, Start
from streamcot.settings.root import Settings
from streamcot_connectors.kafka.client import Message, Offsets, Partition, Reader
from streamcot_connectors.kafka.fleet.links import Links
from streamcot_connectors.kafka.fleet.models import catch_up
from streamcot_connectors.kafka.lanes import Lane, release
from streamcot_connectors.kafka.polling import HELD_BYTES
from streamcot_connectors.kafka.session import Session, aborting
from streamcot_connectors.kafka.sink import KafkaSink
from streamcot_connectors.kafka.source import KafkaSource
from streamcot_connectors.kafka.watch import Survey

log = logging.getLogger(__name__)

PUBLISH_SECONDS = 0.25
"""The least time between releases."""
PUBLISH_RATE = 2 << 20
"""Bytes a second. Every scorer reads every release, so a larger model is published less often."""
UNPUBLISHED = Whole(version=0, slot=1, data=b"")


class Without:
    """A reader that leaves one topic's partitions alone."""

    def __init__(self, reader: Reader, topic: str) -> None:
        self._reader, self._topic = reader, topic
        self.poll, self.pause, self.close = reader.poll, reader.pause, reader.close

    def assign(self, offsets: Offsets) -> None:
        self._reader.assign({partition: at for partition, at in offsets.items() if partition[0] != self._topic})

    def positions(self, partitions: Collection[Partition]) -> Offsets:
        return self._reader.positions([partition for partition in partitions if partition[0] != self._topic])


class LearnerSession(Session):
    """The only member of a group of its own. It surveys the records' topic, but reads it only for late labels."""

    def __init__(self, settings: Settings, directory: Path) -> None:
        self.links = Links(settings)
        super().__init__(settings, directory, self.links.learner)
        self.published = UNPUBLISHED

    def _connect(self) -> None:
        super()._connect()
        self.reader = Without(self.reader, self.names.records)
        with closing(self.client.reader()) as reader:
            self.published = catch_up(self.client, reader, self.links.models).latest or UNPUBLISHED

    def _keep_waiting(self, deadline: float) -> None:
        try:
            super()._keep_waiting(deadline)
        except UserError:
            raise UserError(
                f'another learner is running for group "{self.links.names.group}", and a model has only one. To share '
                "the work, start more with `--role scorer`; for a separate model, choose another --group"
            ) from None


class LearnerSource(KafkaSource):
    """The records' partitions are lanes as in a plain `run`, so either goes on from the other's state.

    Reports fill those lanes. A label on its own topic is held until they have reached its time.
    """

    _session: LearnerSession

    def start(self, marks: Sequence[Mark]) -> Start:
        self._progress: dict[int, PartitionProgress] = {}  # by lane
        self._due: list[Served] = []
        return super().start(marks)

    def lag(self) -> dict[str, int]:
        """That of the records is the scorers' to show."""
        return {topic: lag for topic, lag in super().lag().items() if topic != self._session.names.records}

    def _add_lane(self, partition: Partition, offset: int, survey: Survey) -> None:
        """Reports are read from the oldest, since the records' marks decide where learning begins."""
        is_new = partition[0] == self._session.links.digests and partition not in self._lanes
        super()._add_lane(partition, survey.first[partition] if is_new else offset, survey)

    def _fetch(self, timeout: float) -> None:
        """Labels may be held for long, and the reports that free them end the wait anyway."""
        self._fetcher.fetch(timeout, self._limit, flowing=bool(self.last))

    def _release(self, labels_wanted: bool) -> tuple[list[Message], Array]:
        for lane in self._of(self._session.links.digests):
            while lane.held:
                self._absorb(lane.held[0], lane.number)
                lane.take(1)
        lanes = self._of(self._session.names.labels) if labels_wanted else []
        released = release(lanes, self._limit, until=self._records_reached(lanes))
        # Records wait in turn for the labels before them, which would otherwise go to a later record with the same id,
        # and for the partitions that are behind them.
        waiting = [lane.next_time for lane in lanes if lane.held or lane.awaited]
        waiting += [lane.time for lane in self._of(self._session.names.records) if lane.awaited]
        held_bytes = sum(held.size for progress in self._progress.values() for held in progress.held)
        until = min(waiting, default=math.inf) if held_bytes <= HELD_BYTES else math.inf
        for progress in self._progress.values():
            self._due += progress.repeats + progress.take(until)
            progress.repeats = []
        return released

    def _records_reached(self, lanes: list[Lane]) -> float:
        """The time up to which every record has been reported."""
        # A partition that is not behind has reported all that it held at the last survey, and so before these labels.
        surveyed = max((lane.time_before(lane.end) for lane in lanes), default=-math.inf)
        records = self._of(self._session.names.records)
        return min(lane.time if lane.behind else max(lane.time, surveyed) for lane in records)

    def _absorb(self, message: Message, lane_number: int) -> None:
        try:
            report = wire.loads(message.value or b"", ScorerReport)
        except wire.Unreadable as why:
            trouble = f"the scorer's report at {self.describe((lane_number, message.offset))} cannot be used, as {why}"
            if isinstance(why, wire.OtherFormat):  # To pass over it would lose labels.
                raise UserError(
                    f"{trouble}; run the version that the scorers ran until the learner is past it"
                ) from None
            log.warning("%s; only scorers should write to that topic", trouble)
            return
        lane = self._lane_of(report.mark)
        if lane is None and report.mark.note == self._survey.topics[self._session.names.records].id:
            self._follow(self._session.watch.next())  # A new partition.
            lane = self._lane_of(report.mark)
        if lane is not None:  # Or it is of a topic that has since been deleted.
            progress = self._progress.setdefault(
                lane.number, PartitionProgress(lane.number, self._marks[lane.number].offset)
            )
            progress.add(report, (lane_number, message.offset), len(message.value or b""))
            lane.position, lane.time = progress.reached, progress.time
            lane.silent_since, lane.stalled = None, False

    def _lane_of(self, mark: Mark) -> Lane | None:
        topic, _, number = mark.name.removesuffix("]").partition("[")
        lane = self._lanes.get((topic, int(number)))
        return lane if lane and self._marks[lane.number].note == mark.note else None

    def _decode(self, messages: list[Message], places: Array) -> Batch:
        if not (messages or self._due):
            return NOTHING
        labels = super()._decode(messages, places) if messages else NOTHING
        times = np.minimum.accumulate([message.time for message in reversed(messages)])[::-1]
        due, self._due = self._due, []
        return interleaved(due, labels, dict(zip(places.tolist(), times.tolist(), strict=True)))

    def _reached(self) -> dict[int, int]:
        reached = super()._reached() | {number: progress.mark for number, progress in self._progress.items()}
        for progress in self._progress.values():
            for lane, offset in (held.place for held in progress.held):
                reached[lane] = min(reached.get(lane, offset), offset)
        return reached


class LearnerSink(KafkaSink):
    _session: LearnerSession
    _ready_at = 0.0

    @property
    def commit_interval(self) -> float:
        """Releases go out with commits."""
        return min(PUBLISH_SECONDS, super().commit_interval)

    @property
    def version(self) -> int:
        return self._session.published.version

    @property
    def ready(self) -> bool:
        return time.monotonic() >= self._ready_at

    @aborting()
    def publish(self, model: ModelRelease) -> None:
        """The commit that follows waits until it has arrived, so the one before is whole until then."""
        session = self._session
        whole = Whole(model.model.version, 1 - session.published.slot, wire.dumps(model))
        session.writer().send(session.links.models, [(0, key, value) for key, value in pieces(whole)])
        session.published, self._ready_at = whole, time.monotonic() + len(whole.data) / PUBLISH_RATE
