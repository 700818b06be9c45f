"""A look at the cluster every second, off the serving thread.

To a consumer, an outage looks the same as a quiet topic. The watch tells them apart, and finds the lag and any new
partitions.
"""

import threading
import time

from msgspec import Struct

from streamcot.errors import Unavailable, UserError
from streamcot_connectors.kafka.client import Admin, Client, ClientError, Offsets, Topic
from streamcot_connectors.kafka.topics import Names, require

INTERVAL = 1.0
OUTAGE = 5.0
"""Seconds without an answer that make an outage. A leader election is shorter."""


class Survey(Struct, frozen=True):
    time: float  # monotonic, from before it was taken
    topics: dict[str, Topic]  # the inputs
    first: Offsets
    end: Offsets  # of what can be read: the last stable offsets
    members: set[str]
    high: Offsets = {}  # the high watermarks, which an open transaction does not hold back


def survey(admin: Admin, names: Names) -> Survey:
    began = time.monotonic()
    topics = admin.topics(names.inputs)
    require(names, topics)
    partitions = [(name, number) for name in names.inputs for number in range(topics[name].partitions)]
    first, end = admin.offsets(partitions, end=False), admin.offsets(partitions, end=True)
    high = admin.offsets(partitions, end=True, committed=False)
    return Survey(began, topics, first, end, admin.members(names.group), high)


class Watch:
    def __init__(self, client: Client, admin: Admin, names: Names) -> None:
        self.latest = survey(admin, names)
        self._failure = ""
        self._closed = threading.Event()
        threading.Thread(target=self._run, args=(client, admin, names), name="kafka-watch", daemon=True).start()

    def check(self) -> None:
        if time.monotonic() - self.latest.time > OUTAGE:
            raise self._outage()

    def next(self) -> Survey:
        """A survey that was taken after this call."""
        now = time.monotonic()
        while self.latest.time < now:
            if time.monotonic() > now + INTERVAL + 1:
                raise self._outage()
            time.sleep(0.02)
        return self.latest

    def close(self) -> None:
        self._closed.set()

    def _outage(self) -> Unavailable:
        return Unavailable(f"Kafka is unavailable: {self._failure or 'the brokers do not answer'}")

    def _run(self, client: Client, admin: Admin | None, names: Names) -> None:
        while not self._closed.wait(INTERVAL):
            try:
                admin = admin or client.admin()
                self.latest, self._failure = survey(admin, names), ""
            except (ClientError, UserError) as error:
                self._failure = str(error)
                if admin:  # kafka-python never tries a failed login again, so start afresh.
                    admin.close()
                    admin = None
        if admin:
            admin.close()
