"""The client seam on confluent-kafka."""

import logging
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import confluent_kafka as rd
from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from streamcot.errors import UserError
from streamcot.settings.kafka import ClientSettings
from streamcot_connectors.kafka import client
from streamcot_connectors.kafka.client import TIMEOUT, ClientError, Headers, Message, Offsets, Outgoing, Partition
from streamcot_connectors.kafka.oauth import Tokens, tokens_for

CONSUMER = {
    "group.id": "streamcot",  # The library wants one, even of a reader, which never uses it.
    "enable.auto.commit": False,
    "auto.offset.reset": "error",
    "isolation.level": "read_committed",
    "fetch.max.bytes": 8 << 20,
    "queued.max.messages.kbytes": 16 << 10,
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 10,
}
SPARSE = {"max.partition.fetch.bytes": 32 << 10, "fetch.wait.max.ms": 10, "queued.min.messages": 100}
MEMBER = {
    "session.timeout.ms": int(client.SESSION_TIMEOUT * 1000),
    "heartbeat.interval.ms": int(client.HEARTBEAT * 1000),
}
PRODUCER = {
    "enable.idempotence": True,
    "allow.auto.create.topics": False,
    "partitioner": "murmur2_random",
    "linger.ms": 1,
    "delivery.report.only.error": True,
    "transaction.timeout.ms": int(client.TRANSACTION_TIMEOUT * 1000),
}
UNWRITABLE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE, KafkaError.INVALID_RECORD)
TOPIC_REFUSALS = (
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_PARTITIONS,
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError.INVALID_REQUEST,
    KafkaError.POLICY_VIOLATION,
    KafkaError.TOPIC_EXCEPTION,
)
EAGER = {"group.protocol": {"classic"}, "partition.assignment.strategy": {"range", "roundrobin"}}
"""Under other values, a rebalance goes on behind a member's back. Ours must commit before its partitions move."""

# Its log repeats every retry. The connector reports outages itself.
SILENT = logging.Logger(__name__, logging.CRITICAL + 1)


def translate(error: Any, topic: str = "") -> Exception:
    if error.code() == KafkaError._AUTO_OFFSET_RESET:
        return client.OutOfRange(error.str())
    if error.name().endswith("AUTHORIZATION_FAILED"):
        return client.denied(f"{error.str()} {topic}".strip())
    if "fenced by other consumer" in error.str():
        return client.Fenced(error.str())
    if error.code() in UNWRITABLE:
        return client.rejected(topic, error.str())
    if error.code() in (KafkaError._INVALID_ARG, KafkaError.INVALID_SESSION_TIMEOUT):
        return UserError(f"kafka: {error.str()}")
    return ClientError(error.str())


@contextmanager
def translated(topic: str = "") -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise translate(error.args[0], topic) from None
    except SystemError as error:  # On a fatal error, such as a fenced writer, it still runs the callbacks that are due.
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        if not isinstance(cause, KafkaException):
            raise
        raise translate(cause.args[0], topic) from None


class ConfluentClient:
    def __init__(self, brokers: list[str], settings: ClientSettings) -> None:
        self.trouble = client.Trouble()
        self._shared = {
            "bootstrap.servers": ",".join(brokers),
            "client.id": "streamcot",
            "reconnect.backoff.max.ms": 1000,
            "socket.nagle.disable": True,
            "logger": SILENT,
            "log_level": 0,
            "error_cb": self._note,
            **_security(settings, tokens_for(settings.sasl, brokers, self.trouble)),
        }
        self._options = client.passed_through(settings.options)
        self._consumer = client.passed_through(settings.consumer)
        self._producer = client.passed_through(settings.producer)
        for name, value in (self._options | self._consumer).items():
            if name in EAGER and not {part.strip() for part in str(value).lower().split(",")} <= EAGER[name]:
                allowed = " or ".join(sorted(EAGER[name]))
                raise UserError(f"kafka: `{name}` can only be {allowed}, since delivery rests on it; remove it")

    def _note(self, error: Any) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            # A connection that breaks during a login or a handshake has the same codes as one that is refused.
            refused = re.search(r"SASL (auth|\S+ mechanism)|certificate", error.str())
            self.trouble.note(error.str(), bool(refused), hung_up="in state AUTH" in error.str())

    def admin(self) -> "ConfluentAdmin":
        return ConfluentAdmin(lambda: self._make(AdminClient, {}, {}))

    def reader(self, sparse: bool = False) -> "ConfluentReader":
        return ConfluentReader(self._make(rd.Consumer, CONSUMER | (SPARSE if sparse else {}), self._consumer))

    def member(self, group: str, instance: str | None, topics: Collection[str]) -> "ConfluentMember":
        ours = CONSUMER | MEMBER | {"group.id": group, "group.instance.id": instance, "auto.offset.reset": "latest"}
        return ConfluentMember(self._make(rd.Consumer, ours, self._consumer), topics)

    def writer(self, topics: Collection[str], transactional_id: str | None = None) -> "ConfluentWriter":
        failures: list[Exception] = []

        def report(error: Any, message: Any) -> None:
            failures.append(translate(error, message.topic()))

        ours = PRODUCER | {"transactional.id": transactional_id, "on_delivery": report}
        return ConfluentWriter(self._make(rd.Producer, ours, self._producer), failures, bool(transactional_id))

    @translated()
    def _make(self, kind: Any, ours: dict[str, Any], theirs: dict[str, Any]) -> Any:
        config = self._shared | ours | self._options | theirs
        return kind({name: value for name, value in config.items() if value is not None})


class ConfluentAdmin:
    def __init__(self, connect: Callable[[], Any]) -> None:
        self._connect, self._admin = connect, connect()

    def topics(self, names: Collection[str]) -> dict[str, client.Topic]:
        request = rd.TopicCollection(list(names))
        futures = self._admin.describe_topics(request, include_authorized_operations=True, request_timeout=TIMEOUT)
        found = {}
        for name, future in futures.items():
            if topic := self._result(future, name, unless=KafkaError.UNKNOWN_TOPIC_OR_PART):
                halves = topic.topic_id.get_most_significant_bits(), topic.topic_id.get_least_significant_bits()
                identity = "".join(f"{half % 2**64:016x}" for half in halves)
                rights = frozenset(right.name for right in topic.authorized_operations or ())
                replicas = [len(partition.replicas) for partition in topic.partitions]
                found[name] = client.Topic(identity, len(replicas), rights, min(replicas, default=1))
        return found

    def create(self, topic: client.NewTopic, dry_run: bool = False) -> None:
        wanted = NewTopic(topic.name, topic.partitions, topic.replicas, config=dict(topic.config))
        futures = self._admin.create_topics([wanted], request_timeout=TIMEOUT, validate_only=dry_run)
        self._result(futures[topic.name], topic.name, KafkaError.TOPIC_ALREADY_EXISTS, TOPIC_REFUSALS)

    def offsets(self, partitions: Collection[Partition], end: bool, committed: bool = True) -> Offsets:
        wanted = {TopicPartition(*p): OffsetSpec.latest() if end else OffsetSpec.earliest() for p in partitions}
        level = rd.IsolationLevel.READ_COMMITTED if committed else rd.IsolationLevel.READ_UNCOMMITTED
        futures = self._admin.list_offsets(wanted, isolation_level=level, request_timeout=TIMEOUT)
        return {(p.topic, p.partition): self._result(future, p.topic).offset for p, future in futures.items()}

    def members(self, group: str) -> set[str]:
        future = self._admin.describe_consumer_groups([group], request_timeout=TIMEOUT)[group]
        try:
            found = self._result(future, group, unless=KafkaError.GROUP_ID_NOT_FOUND)
        except ClientError:
            self._admin = self._connect()  # It goes on asking a coordinator that has moved.
            raise
        return {member.group_instance_id or member.member_id for member in found.members} if found else set()

    def _result(self, future: Any, name: str, unless: int | None = None, refusals: Collection[int] = ()) -> Any:
        while True:
            self._admin.poll(0)  # Connection errors are reported only from here.
            try:
                return future.result(0.2)
            except TimeoutError:
                continue
            except KafkaException as error:
                if error.args[0].code() == unless:
                    return None
                if error.args[0].code() in refusals:
                    raise UserError(error.args[0].str()) from None
                raise translate(error.args[0], name) from None

    def close(self) -> None:
        """The library closes it with the last reference."""


class ConfluentReader:
    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer
        self._paused: set[Partition] = set()
        self._failure: Exception | None = None

    @translated()
    def assign(self, offsets: Offsets) -> None:
        for partition in list(self._paused):
            self.pause(partition, False)
        self._consumer.assign(_positions(offsets))
        self._failure = None

    @translated()
    def poll(self, timeout: float, limit: int) -> list[Message]:
        if self._failure:
            raise self._failure
        # `consume` would wait for all of `limit`.
        found = self._consumer.consume(limit, 0) or self._consumer.consume(1, timeout)
        if failures := [message.error() for message in found if message.error()]:
            self._failure = translate(failures[0])  # The next call raises it, so that no message is lost.
            found = [message for message in found if not message.error()]
        schemas = client.schema_headers
        return [
            Message(m.topic(), m.partition(), m.offset(), m.timestamp()[1], m.key(), m.value(), schemas(m.headers()))
            for m in found
        ]

    @translated()
    def pause(self, partition: Partition, paused: bool) -> None:
        (self._consumer.pause if paused else self._consumer.resume)([TopicPartition(*partition)])
        (self._paused.add if paused else self._paused.discard)(partition)

    @translated()
    def positions(self, partitions: Collection[Partition]) -> Offsets:
        return _offsets(self._consumer.position([TopicPartition(*partition) for partition in partitions]))

    def close(self) -> None:
        self._consumer.close()


class ConfluentMember:
    def __init__(self, consumer: Any, topics: Collection[str]) -> None:
        self._consumer = consumer
        self._assigned: set[Partition] = set()
        consumer.subscribe(list(topics), on_assign=self._on_assign, on_revoke=self._on_revoke)

    def _on_assign(self, consumer: Any, partitions: list[Any]) -> None:
        consumer.assign(partitions)
        consumer.pause(partitions)
        self._assigned = {(p.topic, p.partition) for p in partitions}

    def _on_revoke(self, consumer: Any, partitions: list[Any]) -> None:
        self._assigned = set()

    @translated()
    def assignment(self, timeout: float) -> set[Partition]:
        message = self._consumer.poll(timeout)
        if message is not None and message.error():
            raise translate(message.error())
        return self._assigned

    @translated()
    def committed(self, partitions: Collection[Partition]) -> Offsets:
        return _offsets(self._consumer.committed([TopicPartition(*p) for p in partitions], TIMEOUT))

    @translated()
    def commit(self, offsets: Offsets) -> None:
        _offsets(self._consumer.commit(offsets=_positions(offsets), asynchronous=False))

    def metadata(self) -> object:
        return self._consumer.consumer_group_metadata()

    def close(self) -> None:
        self._consumer.close()


class ConfluentWriter:
    @translated()
    def __init__(self, producer: Any, failures: list[Exception], transactional: bool) -> None:
        self._producer, self._failures = producer, failures
        if transactional:
            producer.init_transactions(TIMEOUT)

    def look_up(self, topics: Collection[str]) -> None:
        """No send of this library waits."""

    def send(self, topic: str, messages: Iterable[Outgoing], headers: Headers | None = None) -> None:
        produce = self._producer.produce
        with translated(topic):
            for number, key, value in messages:
                try:
                    produce(topic, value, key, -1 if number is None else number, headers=headers)
                except BufferError:
                    self.flush()
                    produce(topic, value, key, -1 if number is None else number, headers=headers)

    @translated()
    def flush(self) -> None:
        while self._producer.flush(1):  # Each message is acknowledged or fails within the delivery timeout.
            pass
        if self._failures:
            raise self._failures[0]

    @translated()
    def begin(self) -> None:
        self._producer.begin_transaction()

    @translated()
    def commit(self, offsets: Offsets, member: client.Member) -> None:
        self._producer.send_offsets_to_transaction(_positions(offsets), member.metadata(), TIMEOUT)
        self._producer.commit_transaction(TIMEOUT)

    def close(self) -> None:
        self._producer.purge(blocking=False)


def _positions(offsets: Offsets) -> list[Any]:
    return [TopicPartition(*partition, offset) for partition, offset in offsets.items()]


def _offsets(positions: list[Any]) -> Offsets:
    for position in positions:
        if position.error:
            raise translate(position.error, position.topic)
    return {(p.topic, p.partition): p.offset for p in positions if p.offset >= 0}


def _security(settings: ClientSettings, tokens: Tokens | None) -> dict[str, Any]:
    config: dict[str, Any] = {"security.protocol": client.security_protocol(settings)}
    if tls := settings.tls:
        config |= {"ssl.ca.location": tls.ca, "ssl.certificate.location": tls.certificate, "ssl.key.location": tls.key}
        config["ssl.key.password"] = tls.key_password and tls.key_password.get_secret_value()
    if (sasl := settings.sasl) and tokens:
        config["sasl.mechanism"] = "OAUTHBEARER"
        config["oauth_cb"] = lambda _: (*tokens.current(), sasl.username or "streamcot", sasl.extensions)
    elif sasl:
        config["sasl.mechanism"] = sasl.mechanism
        config |= {"sasl.username": sasl.username, "sasl.password": sasl.password.get_secret_value()}
    return config
