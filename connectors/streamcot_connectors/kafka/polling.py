"""Filling the lanes from the clients, within bounds in bytes."""

import time
from collections.abc import Iterator, Mapping
from itertools import groupby
from operator import attrgetter

from streamcot_connectors.kafka.client import Message, Partition, Reader
from streamcot_connectors.kafka.lanes import BATCH_BYTES, LABEL_SHARE, Lane, holds_a_batch, size_of

STEP = 250
"""The most messages that a client is asked for at once, in case they turn out to be large."""
HELD_BYTES = 32 << 20
"""Above this, lanes that are ahead are paused. A pause can cost a client what it had prefetched, so not sooner."""
MOST_HELD_BYTES = 128 << 20
"""Above this, as with a great many partitions, no lane is waited for."""
STALL_SECONDS = 5.0
"""A lane that is behind and gives nothing for this long has lost its leader, and the others go on without it."""
LABEL_SECONDS = 0.05
"""The longest wait for records, where there is a labels topic to look at too."""

_PARTITION = attrgetter("topic", "partition")


class Poller:
    """The clients bound only a fetch, which may be compressed, and a poll's count."""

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


class Fetcher:
    """Labels have a consumer of their own, or records would queue behind them in the client."""

    def __init__(self, lanes: Mapping[Partition, Lane], reader: Reader, label_reader: Reader | None) -> None:
        self._lanes, self._records = lanes, Poller(reader)
        self._labels = Poller(label_reader) if label_reader else None

    def assign(self) -> None:
        """Go on from each lane's position."""
        for poller in filter(None, (self._records, self._labels)):
            poller.reader.assign({partition: lane.position for partition, lane in self._of(poller).items()})
        for lane in self._lanes.values():
            lane.paused = False

    def fetch(self, timeout: float, limit: int, flowing: bool) -> None:
        """`flowing` tells that the last release gave messages, so the next may have some without a wait."""
        if any(lane.held for lane in self._lanes.values()) or (self._labels and self._labels.full):
            timeout = 0 if flowing else timeout
        self._fill(self._records, min(timeout, LABEL_SECONDS) if self._labels else timeout, limit, flowing)
        if self._labels:
            self._fill(self._labels, 0, max(1, limit // LABEL_SHARE), flowing)

    def pause_those_ahead(self) -> None:
        full, share = self._held_bytes() > HELD_BYTES, HELD_BYTES / max(len(self._lanes), 1)
        for partition, lane in self._lanes.items():
            pause = lane.held_bytes > share / 2 if lane.paused else full and lane.held_bytes > share
            if pause != lane.paused:
                self._poller(lane).reader.pause(partition, pause)
                lane.paused = pause

    def _fill(self, poller: Poller, timeout: float, limit: int, flowing: bool) -> None:
        lanes = self._of(poller)
        if flowing and holds_a_batch(lanes.values(), limit):
            return
        for messages in poller.poll(timeout, limit):
            for partition, run in groupby(sorted(messages, key=_PARTITION), _PARTITION):
                lanes[partition].add(list(run))
        # Compaction and transactions leave offsets that no message will come for.
        if not poller.full and (behind := [partition for partition, lane in lanes.items() if lane.behind]):
            for partition, position in poller.reader.positions(behind).items():
                lanes[partition].position = max(lanes[partition].position, position)
        now, overfull = time.monotonic(), self._held_bytes() > MOST_HELD_BYTES
        for lane in lanes.values():
            silent = lane.behind and not lane.held and (lane.stalled or not poller.full)
            lane.silent_since = (lane.silent_since or now) if silent else None
            lane.stalled = overfull or now - (lane.silent_since or now) > STALL_SECONDS

    def _poller(self, lane: Lane) -> Poller:
        return self._labels if lane.is_labels and self._labels else self._records

    def _of(self, poller: Poller) -> dict[Partition, Lane]:
        return {partition: lane for partition, lane in self._lanes.items() if self._poller(lane) is poller}

    def _held_bytes(self) -> int:
        return sum(lane.held_bytes for lane in self._lanes.values())
