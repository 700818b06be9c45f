"""The two topics between the scorers and their learner."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing

from msgspec.structs import astuple, replace

from streamcot.errors import UserError
from streamcot.fleet.editions import Assembler, Whole
from streamcot.settings.root import Settings
from streamcot_connectors.kafka.client import PATIENCE, Client, ClientError, Reader
from streamcot_connectors.kafka.topics import Names, names_in

log = logging.getLogger(__name__)

LIMIT = {"max.message.bytes": "1048588"}
"""Kafka's own default, which digests and pieces of models are cut to fit. A cluster's may be lower."""
COMPACTED = {"cleanup.policy": "compact", "segment.bytes": str(64 << 20)}
"""The newest segment is never compacted, so it is kept small."""


class RoleNames(Names, frozen=True):
    reads: str | None = None
    writes: str | None = None

    @property
    def inputs(self) -> list[str]:
        return [name for name in (*super().inputs, self.reads) if name]

    @property
    def outputs(self) -> list[str]:
        return [name for name in (*super().outputs, self.writes) if name]


class Links:
    def __init__(self, settings: Settings) -> None:
        self.names = names = RoleNames(*astuple(names_in(settings)))
        self.digests = settings.digests_topic or f"{names.group}.digests"
        self.models = settings.models_topic or f"{names.group}.models"
        if names.lookups:
            raise UserError(
                "views on separate topics are joined only by a plain `run`; leave out --role, or join them upstream"
            )
        if self.digests == self.models or {self.digests, self.models} & names.rights.keys():
            raise UserError("`digests_topic` and `models_topic` each need a topic that is used for nothing else")
        self.scorer = replace(names, labels=None, alarms=None, queries=None, writes=self.digests)
        self.learner = replace(
            names, group=f"{names.group}.learner", predictions="", reads=self.digests, writes=self.models
        )

    def create(self, client: Client) -> None:
        """Whichever role starts first does, unless the records' topic is missing, as after a slip in its name."""
        with closing(client.admin()) as admin:
            found = admin.topics([self.names.records, self.digests, self.models])
            if self.names.records not in found:
                raise UserError(f'topic "{self.names.records}" does not exist; create it, or correct the name')
            for name, config in ((self.digests, LIMIT), (self.models, LIMIT | COMPACTED)):
                if name not in found:
                    try:
                        admin.create(name, 1, config)
                    except (UserError, ClientError) as error:
                        raise type(error)(f'topic "{name}" does not exist and could not be created: {error}') from None
            if len(admin.topics([self.digests, self.models])) < 2:
                raise ClientError("the brokers do not show the new topics yet")


def catch_up(client: Client, reader: Reader, topic: str) -> Assembler:
    """Find the latest whole edition by reading ever further back from the end, and leave the reader there."""
    partition = topic, 0
    with closing(client.admin()) as admin:
        first, end = (admin.offsets([partition], end)[partition] for end in (False, True))
    back = 4
    while True:
        assembler, start = Assembler(), max(first, end - back)
        reader.assign({partition: start})
        position, deadline = start, time.monotonic() + PATIENCE
        while position < end:
            for message in reader.poll(0.1, 16):
                assembler.add(message.value)
                deadline = time.monotonic() + PATIENCE
            position = reader.positions([partition]).get(partition, position)
            if time.monotonic() > deadline:
                raise ClientError(f'the brokers do not answer for topic "{topic}"')
        if assembler.latest or start == first:
            return assembler
        back *= 4


class Follower:
    """Calls `adopt` with the latest edition before it returns, and from its own thread with each later one."""

    def __init__(self, client: Client, topic: str, adopt: Callable[[Whole], None]) -> None:
        self._client, self._topic, self._adopt = client, topic, adopt
        self._closed = threading.Event()
        threading.Thread(target=self._run, args=[self._open()], name="kafka-models", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _open(self) -> Reader:
        reader = self._client.reader()
        try:
            self._assembler = catch_up(self._client, reader, self._topic)
            self._hand_over()
        except BaseException:
            reader.close()
            raise
        return reader

    def _hand_over(self) -> None:
        whole, self._assembler.latest = self._assembler.latest, None
        if whole:
            self._adopt(whole)

    def _run(self, reader: Reader | None) -> None:
        while not self._closed.is_set():
            try:
                with closing(reader or self._open()) as reader:
                    while not self._closed.is_set():
                        for message in reader.poll(0.5, 16):
                            self._assembler.add(message.value)
                        self._hand_over()
            except (ClientError, UserError) as error:
                log.warning('cannot follow topic "%s", so the last model stays: %s', self._topic, error)
                reader = None
                self._closed.wait(PATIENCE)
