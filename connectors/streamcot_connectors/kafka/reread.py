"""Fetching single messages again, for labels that come after their records have left memory."""

import threading
import time
from bisect import bisect_left

from streamcot_connectors.kafka.client import TIMEOUT, Client, ClientError, Message, Partition, Reader

NEAR = 200
"""Reading on through this many messages is quicker than a seek."""


class Rereader:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._reader: Reader | None = None
        self._lock = threading.Lock()

    def read(self, partition: Partition, offsets: list[int]) -> list[Message]:
        """The messages at these sorted offsets, without any that compaction has removed."""
        if not offsets:
            return []
        with self._lock:
            reader, self._reader = self._reader or self._client.reader(sparse=True), None
            try:
                found = _pick(reader, partition, offsets)
            except ClientError:
                reader.close()
                raise
            self._reader = reader
            return found

    def close(self) -> None:
        if self._lock.acquire(blocking=False) and self._reader:
            self._reader.close()


def _pick(reader: Reader, partition: Partition, offsets: list[int]) -> list[Message]:
    wanted, found = set(offsets), []
    position, deadline = -NEAR - 1, 0.0
    while position <= offsets[-1]:
        following = offsets[bisect_left(offsets, position)]
        if following > position + NEAR:
            reader.assign({partition: following})
            position, deadline = following, time.monotonic() + TIMEOUT
        if messages := reader.poll(0.1, NEAR):
            found += [message for message in messages if message.offset in wanted]
            position, deadline = messages[-1].offset + 1, time.monotonic() + TIMEOUT
        elif time.monotonic() > deadline:
            raise ClientError("the brokers do not answer")
        else:
            position = max(position, reader.positions([partition]).get(partition, 0))
    reader.assign({})
    return found
