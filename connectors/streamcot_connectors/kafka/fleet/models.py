"""Reading the models topic: its latest release, and each that follows."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing

from streamcot.errors import UserError
from streamcot.fleet.releases import Assembler, Whole
from streamcot_connectors.kafka.client import TIMEOUT, Client, ClientError, Reader

log = logging.getLogger(__name__)


def catch_up(client: Client, reader: Reader, topic: str) -> Assembler:
    """Find the latest whole release by reading ever further back from the end, and leave the reader there."""
    partition = topic, 0
    with closing(client.admin()) as admin:
        first, end = (admin.offsets([partition], end)[partition] for end in (False, True))
    back = 4
    while True:
        assembler, start = Assembler(), max(first, end - back)
        reader.assign({partition: start})
        position, deadline = start, time.monotonic() + TIMEOUT
        while position < end:
            for message in reader.poll(0.1, 16):
                assembler.add(message.value)
                deadline = time.monotonic() + TIMEOUT
            position = reader.positions([partition]).get(partition, position)
            if time.monotonic() > deadline:
                raise ClientError(f'the brokers do not answer for topic "{topic}"')
        if assembler.latest or start == first:
            return assembler
        back *= 4


class Follower:
    """Calls `adopt` with the latest release before it returns, and from its own thread with each later one."""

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
                self._closed.wait(TIMEOUT)
