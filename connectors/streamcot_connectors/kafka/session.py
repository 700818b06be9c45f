"""The daemon's connections, its place in the consumer group, and the commit that ties output to input."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from streamcot.errors import Unavailable, UserError
from streamcot.runtime.connector import Aborted
from streamcot.runtime.threads import on_a_thread
from streamcot.settings.root import Settings
from streamcot_connectors.kafka.client import (
    HEARTBEAT,
    SESSION_TIMEOUT,
    ClientError,
    Fenced,
    Offsets,
    Writer,
    passed_through,
)
from streamcot_connectors.kafka.contact import first_contact, hiding_secrets, open_client
from streamcot_connectors.kafka.topics import Names, names_in, prepare
from streamcot_connectors.kafka.watch import Watch

log = logging.getLogger(__name__)

SLOW = 2.0
"""Seconds after which a call gives up the loop's thread, so that it can say what it is waiting for."""

GROUP_INTERVAL = 0.25
"""Seconds between looks for a rebalance."""

STRANGER_SECONDS = SESSION_TIMEOUT + 5
"""Another member that is still in the group after this long is alive."""

COPY_SESSIONS = 2.5
"""Session timeouts that a dead member cannot outlast, even if the coordinator moves and starts its timeout again."""

RUN_PREFIX = "streamcot-run-"
"""Of the name in its group of a daemon that needs every partition."""


class Session:
    def __init__(self, settings: Settings, directory: Path, names: Names | None = None) -> None:
        self.settings, self.names = settings, names or names_in(settings)
        self.client = open_client(settings.brokers, settings.kafka)
        self.exactly_once = settings.delivery == "exactly_once"
        self.committed: Offsets = {}
        self._directory = directory
        self._clients = ExitStack()
        self._closed = threading.Event()
        self._errand: Future[None] | None = None
        self._waiting_for = Unavailable("")
        self._has_served = self._has_sent = self._connected = self._fenced = False
        self._group_checked = 0.0

    def open(self) -> None:
        """Connect afresh, become the group's only member and fetch its offsets."""
        try:
            with hiding_secrets(self.settings):
                self._retry(self._open)
        except ClientError as error:
            raise Unavailable(f"Kafka is unavailable: {error}") from None

    def create_outputs(self) -> None:
        """The first `open` leaves them out, so that a start which is refused creates none."""
        if self._errand or not self.topics.keys() >= {*self.names.outputs}:
            self._waiting_for = Unavailable("creating the output topics")
            with hiding_secrets(self.settings):
                self._retry(partial(first_contact, self.client, self.settings, self._create_outputs))

    def check_group(self) -> None:
        if time.monotonic() > self._group_checked + GROUP_INTERVAL:
            if not self._has_all_partitions(0) and not self._await_partitions(1):
                self.watch.check()
                raise self._sharing()
            self._group_checked = time.monotonic()

    def writer(self) -> Writer:
        """For sending what the next commit covers."""
        if self.exactly_once and not self._has_sent:
            self._writer.begin()
        self._has_sent = True
        return self._writer

    def commit(self, offsets: Offsets) -> None:
        """Commit once everything sent is acknowledged. No offset moves back."""
        offsets = {partition: max(offset, self.committed.get(partition, 0)) for partition, offset in offsets.items()}
        while self._has_sent or offsets.items() - self.committed.items():
            self._retry(partial(self._commit, offsets))

    def close(self) -> None:
        self._closed.set()
        if self._errand is None or wait([self._errand], SLOW).done:  # Otherwise a thread is still using the clients.
            self._disconnect()

    def _retry(self, work: Callable[[], None]) -> None:
        """The libraries can block for minutes, so work goes to a thread, and a repeated call waits for it again."""
        if self._errand is None:
            self._errand = on_a_thread(work)
        if not wait([self._errand], SLOW).done:
            raise self._waiting_for.with_traceback(None)
        errand, self._errand = self._errand, None
        errand.result()

    def _disconnect(self) -> None:
        """A library may not finish closing while its brokers are away."""
        wait([on_a_thread(self._clients.pop_all().close)], SLOW)

    def _open(self) -> None:
        self._waiting_for = Unavailable(f"connecting to Kafka at {','.join(self.settings.brokers)}")
        if self._has_served:
            self._await_heartbeat()
            self._connect()
        else:
            first_contact(self.client, self.settings, self._connect)
        self._has_served, self._has_sent, self._connected = True, False, True
        log.info("reading %s in group %s", ", ".join(self.names.inputs), self.names.group)

    def _await_heartbeat(self) -> None:
        """Find out whether the member is fenced.

        A writer cannot tell: it is fenced in the same way when its transaction times out. The next heartbeat can.
        """
        connected, self._connected = self._connected, False
        if connected and self.exactly_once and self._instance.startswith(RUN_PREFIX):
            deadline = time.monotonic() + 1.5 * HEARTBEAT
            with suppress(ClientError), self._noting_fencing():
                while time.monotonic() < deadline:
                    self._member.assignment(0.1)

    @contextmanager
    def _noting_fencing(self) -> Iterator[None]:
        try:
            yield
        except Fenced:
            self._fenced = True
            raise

    def _yield_to_a_copy(self) -> None:
        """Stop if a copy has this daemon's name, since to join again would take the name back, and so on for ever.

        Being fenced is no proof: in a long outage librdkafka drops its member id, and its next heartbeat is fenced.
        But this daemon's member is closed by now, so the name expires unless another process keeps it alive.
        """
        self._waiting_for = Unavailable(f'group "{self.names.group}" still has a member of this name', "partitions")
        options = passed_through(self.settings.kafka.options) | passed_through(self.settings.kafka.consumer)
        timeout = float(str(options.get("session.timeout.ms", SESSION_TIMEOUT * 1000))) / 1000
        deadline = time.monotonic() + COPY_SESSIONS * timeout
        while self._instance in (survey := self.watch.latest).members:
            if survey.time > deadline:
                raise UserError(
                    "another daemon has taken this one's place in the group, with a copy of its state directory"
                )
            if self._closed.wait(0.1):
                raise ClientError("stopped")
            self.watch.check()  # After another outage, the wait starts again.
        self._fenced = False

    def _connect(self) -> None:
        self._disconnect()
        self._instance, names, keep = self._name(), self.names, self._clients.enter_context
        with ExitStack() as on_failure:
            admin = on_failure.enter_context(closing(self.client.admin()))
            self.topics = prepare(admin, names, outputs=self._has_served)
            self.watch = keep(closing(Watch(self.client, admin, names)))
            on_failure.pop_all()
        self.reader = keep(closing(self.client.reader()))
        # Labels have a reader of their own, so that a burst of them never queues ahead of records.
        self.label_reader = keep(closing(self.client.reader())) if names.labels else None
        self._join()
        # The writer comes after the join, so that a daemon which it fences has already lost its place in the group.
        # It comes before the offsets, because it settles the transaction that a crash left open.
        outputs = self.topics.keys() & names.outputs
        self._writer = keep(closing(self.client.writer(outputs, self._instance if self.exactly_once else None)))
        end = self.watch.latest.end  # An offset beyond it answered messages that the brokers have since lost.
        self.committed = {partition: min(at, end[partition]) for partition, at in self._member.committed(end).items()}

    def _create_outputs(self) -> None:
        with closing(self.client.admin()) as admin:
            self.topics = prepare(admin, self.names)
        self._writer.look_up(self.names.outputs)

    def _name(self) -> str:
        return _instance_id(self._directory)

    def _join(self) -> None:
        """Join only once any stranger has gone, so that a daemon which is serving is not disturbed."""
        if self._fenced:
            self._yield_to_a_copy()
        deadline = time.monotonic() + STRANGER_SECONDS
        while (members := self.watch.latest.members) and self._instance not in members:
            self._keep_waiting(deadline)
            time.sleep(0.1)
        member = self.client.member(self.names.group, self._instance, self.names.inputs)
        self._member = self._clients.enter_context(closing(member))
        deadline = time.monotonic() + STRANGER_SECONDS
        while not self._await_partitions(0.5):
            self._keep_waiting(deadline)

    def _keep_waiting(self, deadline: float) -> None:
        self._waiting_for = self._sharing()
        if self._closed.is_set():
            raise ClientError("stopped")
        if time.monotonic() > deadline and not self._has_served and self.watch.latest.members - {self._instance}:
            raise UserError(
                f'another consumer is running in group "{self.names.group}", and `run` needs every partition to learn '
                "one model. To share the work, start several with `--role scorer` and one with `--role learner`; "
                "for a separate model, choose another --group"
            )

    def _commit(self, offsets: Offsets) -> None:
        self._waiting_for = unacknowledged = Unavailable("Kafka has not acknowledged the output")
        self._settle()
        self._waiting_for = unacknowledged
        with self._noting_fencing():
            if self.exactly_once and self._has_sent:
                self._writer.commit(offsets, self._member)
            else:
                self._member.commit(offsets)
        self.committed, self._has_sent = offsets, False

    def _settle(self) -> None:
        """Wait until offsets may be committed."""
        self._writer.flush()
        while not self._has_all_partitions(0) and not self._await_partitions(0.5):
            self._keep_waiting(0)

    def _has_all_partitions(self, timeout: float) -> bool:
        """Being alone is enough: a group does not always hand out a partition as soon as it is added."""
        with self._noting_fencing():
            assigned, survey = self._member.assignment(timeout), self.watch.latest
        return assigned >= survey.end.keys() or (bool(assigned) and survey.members == {self._instance})

    def _await_partitions(self, seconds: float) -> bool:
        return any(self._has_all_partitions(0.05) for _ in range(int(seconds / 0.05)))

    def _sharing(self) -> Unavailable:
        return Unavailable(f'group "{self.names.group}" has not given this daemon every partition', "partitions")


@contextmanager
def aborting() -> Iterator[None]:
    """One cure for whatever a client gives up on: new clients, and back to the last commit."""
    try:
        yield
    except ClientError as error:
        raise Aborted(f"Kafka failed: {error}") from None


def _instance_id(directory: Path) -> str:
    """The name of this daemon in its group and its transactions. A restart takes over at once under the same name."""
    path = directory / "kafka-instance"
    with suppress(FileNotFoundError, ValueError):
        return f"{RUN_PREFIX}{uuid.UUID(path.read_text())}"
    try:
        path.write_text(str(uuid.uuid4()))
    except OSError as error:
        raise Unavailable(f"cannot write {path}: {error.strerror}", "disk") from None
    return _instance_id(directory)
