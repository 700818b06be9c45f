"""Fetching single messages again, for labels that come after their records have left memory."""

import threading
import time
from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain

from streamcot_connectors.kafka.client import TIMEOUT, Client, ClientError, Message, Partition, Reader
from streamcot_connectors.kafka.lanes import BATCH_BYTES, size_of
from streamcot_connectors.kafka.polling import Poller

NEAR, NEAR_BYTES = 200, 1 << 20
"""Reading on through this many messages, or bytes, is quicker than a seek."""


class Rereader:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._reader: Reader | None = None
        self._lock = threading.Lock()

    def read(self, partition: Partition, offsets: list[int]) -> Iterator[list[Message]]:
        """The messages at these sorted offsets, a batch's bytes at a time, without any that compaction has removed."""
        while offsets:
            with self._lock:
                reader, self._reader = self._reader or self._client.reader(sparse=True), None
                try:
                    found, offsets = _pick(reader, partition, offsets)
                except ClientError:
                    reader.close()
                    raise
                self._reader = reader
            yield found

    def close(self) -> None:
        if self._lock.acquire(blocking=False) and self._reader:
            self._reader.close()


def _pick(reader: Reader, partition: Partition, offsets: list[int]) -> tuple[list[Message], list[int]]:
    """The first of the messages, and the offsets that are left."""
    wanted, poller, size = set(offsets), Poller(reader), 0
    found: list[Message] = []
    position, near, deadline = -NEAR - 1, NEAR, 0.0
    while position <= offsets[-1] and size < BATCH_BYTES:
        following = offsets[bisect_left(offsets, position)]
        if following > position + near:
            reader.assign({partition: following})
            position, deadline = following, time.monotonic() + TIMEOUT
        if messages := list(chain(*poller.poll(0.1, near))):
            found += (picked := [message for message in messages if message.offset in wanted])
            size += sum(map(size_of, picked))
            position, deadline = messages[-1].offset + 1, time.monotonic() + TIMEOUT
            near = min(NEAR, 1 + NEAR_BYTES // size_of(messages[-1]))
        elif time.monotonic() > deadline:
            raise ClientError("the brokers do not answer")
        else:
            position = max(position, reader.positions([partition]).get(partition, 0))
    reader.assign({})
    return found, offsets[bisect_left(offsets, position) :]
