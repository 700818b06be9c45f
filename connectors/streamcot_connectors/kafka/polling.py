"""Polls that are bounded in bytes. The clients bound only a fetch, which may be compressed, and a poll's count."""

from collections.abc import Iterator

from streamcot_connectors.kafka.client import Message, Reader
from streamcot_connectors.kafka.lanes import BATCH_BYTES, size_of

STEP = 250
"""The most messages that a client is asked for at once, in case they turn out to be large."""


class Poller:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.full = False  # whether the last poll stopped at a limit, so that more may be waiting
        self._step = 16

    def poll(self, timeout: float, limit: int) -> Iterator[list[Message]]:
        """Up to `limit` messages, or a little more than a batch's bytes, in pieces."""
        room, self.full = BATCH_BYTES, True
        while self.full and limit > 0 and room > 0:
            wanted = min(self._step, limit)
            messages = self.reader.poll(timeout, wanted)
            timeout, limit, self.full = 0, limit - len(messages), len(messages) == wanted
            if messages:
                size = sum([len(message.value or b"") for message in messages]) + size_of(messages[-1])
                room, self._step = room - size, min(STEP, 1 + BATCH_BYTES * len(messages) // size)
                yield messages
