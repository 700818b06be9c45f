"""A scorer's ends: its share of the partitions and the latest model come in, and predictions and reports go out."""

import logging
import math
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import closing
from itertools import zip_longest
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from streamcot.errors import Unavailable, UserError
from streamcot.events.batch import Batch
from streamcot.fleet import wire
from streamcot.fleet.releases import ModelRelease, Whole
from streamcot.fleet.reports import NOTHING, Sampler, ScorerReport, Served, encoded, joined
from streamcot.runtime.connector import Mark
from streamcot.scoring.predictions import Predictions
from streamcot.settings.output import OutputSettings
from streamcot.settings.root import Settings
from streamcot_connectors.kafka.client import ClientError, Offsets, Outgoing, Partition
from streamcot_connectors.kafka.fleet.links import Links
from streamcot_connectors.kafka.fleet.models import Follower
from streamcot_connectors.kafka.session import RUN_PREFIX, STRANGER_SECONDS, Session, aborting
from streamcot_connectors.kafka.sink import KafkaSink
from streamcot_connectors.kafka.source import KafkaSource
from streamcot_connectors.kafka.watch import Survey, Watch

log = logging.getLogger(__name__)

REPORT_SECONDS = 0.25
"""The most time between commits, which carry the reports. A busy scorer takes longer, to spare the learner."""
REMIND_SECONDS = 60.0
"""A quiet partition's mark is reported this often, for a learner that has missed it and holds labels back."""


class Share(Watch):
    """Shows only this scorer's partitions, so the source takes them for all there are."""

    def __init__(self, whole: Watch, partitions: set[Partition]) -> None:
        self.whole, self.partitions = whole, partitions

    @property
    def latest(self) -> Survey:  # type: ignore[override]
        survey = self.whole.latest
        return replace(survey, end={mine: survey.end[mine] for mine in self.partitions & survey.end.keys()})

    def _outage(self) -> Unavailable:
        return self.whole._outage()


class ScorerSession(Session):
    """It takes part in a rebalance only straight after a commit, so a partition changes hands with nothing repeated."""

    watch: Share

    def __init__(self, settings: Settings) -> None:
        self.links = Links(settings)
        super().__init__(settings, Path(), self.links.scorer)
        self.release = ModelRelease()
        self.waves: list[list[Outgoing]] = []  # reports for the next commit; each wave waits for the last one's acks
        self._id = f"streamcot-scorer-{uuid.uuid4()}"
        self._settled = False  # nothing has been read since the last commit
        self._moved = False  # the source starts again only because its share changed
        self._outdated = False  # the latest release was unreadable

    def open(self) -> None:
        if not self._moved:
            super().open()
        self._moved = False

    def check_group(self) -> None:
        """See `regroup`."""

    def regroup(self, timeout: float) -> bool:
        """Whether the share has changed. With none, this waits for one."""
        if self._errand is None:
            if self.watch.partitions and not self._settled:
                return False
            self._assigned = self._member.assignment(0 if self.watch.partitions else timeout)
            self._settled = False
            if self._assigned is self.watch.partitions or not (self._assigned or self.watch.partitions):
                return False
        self._retry(self._take_share)
        self._moved = True
        return True

    def commit(self, offsets: Offsets) -> None:
        super().commit(offsets)
        self._settled = True

    def _name(self) -> str:
        return self._id

    def _connect(self) -> None:
        super()._connect()
        self.waves = []
        self._clients.enter_context(closing(Follower(self.client, self.links.models, self._adopt)))

    def _join(self) -> None:
        """With no name in the group, so that it leaves at once when it is stopped."""
        group, deadline = self.names.group, time.monotonic() + STRANGER_SECONDS
        while any(member.startswith(RUN_PREFIX) for member in self.watch.latest.members):
            self._waiting_for = Unavailable(f'a plain `run` has not yet left group "{group}"', "partitions")
            if self._closed.wait(0.1):
                raise ClientError("stopped")
            if time.monotonic() > deadline:
                raise UserError(
                    f'a plain `run` is serving group "{group}", and needs every partition. Stop it, and '
                    "start `--role learner` on its state directory; or for a separate model, choose another --group"
                )
        member = self.client.member(group, None, self.names.inputs)
        self._member, self.watch = self._clients.enter_context(closing(member)), Share(self.watch, set())

    def _take_share(self) -> None:
        self._waiting_for = Unavailable("Kafka has not given the group's offsets")
        whole = self.watch.whole
        while not self._assigned <= whole.latest.end.keys() and not self._closed.wait(0.1):
            pass  # A new partition, which the next survey will show.
        self.committed = self._member.committed(self._assigned) if self._assigned else {}
        if self._assigned and not self.committed and self.settings.kafka.start == "latest":
            # For the whole group at once, or a partition would skip to its end whenever it changed hands.
            self.committed = self._member.committed(whole.latest.end)
            if not self.committed:
                self.committed = whole.latest.end
                self._member.commit(self.committed)
        self.watch = Share(whole, self._assigned)

    def _settle(self) -> None:
        """If the group has gone on without this scorer, the brokers refuse the commit, and it starts afresh."""
        while self.waves:
            self._writer.send(self.links.digests, self.waves.pop(0))
            self._writer.flush()
        self._writer.flush()

    def _adopt(self, whole: Whole) -> None:
        try:
            self.release, self._outdated = wire.loads(whole.data, ModelRelease), False
        except wire.Unreadable as why:
            trouble = f'model {whole.version} on topic "{self.links.models}" cannot be used, as {why}'
            if not self.release.model.version:
                raise UserError(f"{trouble}; run the same version of streamcot as the learner") from None
            if not self._outdated:
                log.warning("%s; model %d stays", trouble, self.release.model.version)
            self._outdated = True


class ScorerSource(KafkaSource):
    _session: ScorerSession

    @property
    def release(self) -> ModelRelease:
        return self._session.release

    @aborting()
    def poll(self, timeout: float, labels_wanted: bool = True) -> Batch:
        if self._session.regroup(timeout):
            self.start([])
            log.info("this scorer has partitions %s", sorted(number for _, number in self._lanes))
        if not self._lanes:
            self._session.watch.check()
            return NOTHING
        return super().poll(timeout)

    def _whole_survey(self) -> Survey:
        return self._session.watch.whole.latest

    def times(self) -> dict[int, float]:
        """By lane, that of the latest message."""
        return {lane.number: lane.time for lane in self._lanes.values()}


class ScorerSink(KafkaSink):
    _session: ScorerSession
    _source: ScorerSource

    def __init__(self, session: ScorerSession, source: ScorerSource, output: OutputSettings) -> None:
        super().__init__(session, source, output)
        self._sample = Sampler()

    @property
    def commit_interval(self) -> float:
        return min(super().commit_interval, math.inf if self._sample.thinning else REPORT_SECONDS)

    def start(self, written: Mapping[str, int]) -> None:
        super().start(written)
        self._served: list[Served] = []
        self._reported: set[Mark] = set()
        self._remind_at, self._committing = 0.0, False

    def served(self, batch: Batch, predictions: Predictions) -> None:
        last = self._source.last
        stamps = np.array([last[place].time for place in batch.places.tolist()], np.int64)
        self._served.append(self._sample(batch, predictions, stamps, time.monotonic()))

    @aborting()
    def commit(self, marks: Sequence[Mark]) -> dict[str, int]:
        if not self._committing:  # The call is made again while the brokers are slow.
            self._report(marks)
        self._committing = True
        super().commit(marks)
        self._committing = False
        return {}

    def _report(self, marks: Sequence[Mark]) -> None:
        """A partition's reports go in separate waves: one that was lost behind the next would pass for a repeat."""
        if time.monotonic() > self._remind_at:
            self._reported, self._remind_at = set(), time.monotonic() + REMIND_SECONDS
        batch, messages = joined(self._served), []
        for lane, latest in self._source.times().items():
            mark, part = marks[lane], batch.part(lane, 0, marks[lane].offset)
            if mark not in self._reported or part.ids or part.label_places():
                reports = encoded(ScorerReport(mark, latest, part), lane)
                messages.append([(None, mark.name.encode(), data) for data in reports])
                batch = replace(batch, names={})
        self._served, self._reported = [], set(marks)
        if messages:
            self._session.writer()  # The commit is to cover them, in a transaction if need be.
            self._session.waves = [list(filter(None, wave)) for wave in zip_longest(*messages)]
