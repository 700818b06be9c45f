"""The client seam on kafka-python."""

import itertools
import logging
import ssl
import uuid
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any
from weakref import WeakSet

import kafka
from kafka import OffsetAndMetadata, OffsetSpec, TopicPartition, errors
from kafka.net.compat import KafkaNetClient
from kafka.net.connection import KafkaConnection
from kafka.net.sasl.oauth import AbstractTokenProvider
from kafka.net.selector import NetworkSelector
from pydantic import TypeAdapter

from streamcot.errors import UserError
from streamcot.runtime.threads import on_a_thread
from streamcot.settings.kafka import ClientSettings, PassThrough
from streamcot_connectors.kafka import client
from streamcot_connectors.kafka.client import TIMEOUT, ClientError, Headers, Message, Offsets, Outgoing, Partition
from streamcot_connectors.kafka.oauth import Tokens, tokens_for

TIMEOUT_MS = int(TIMEOUT * 1000)
CONSUMER = {
    "enable_auto_commit": False,
    "auto_offset_reset": "none",
    "isolation_level": "read_committed",
    "allow_auto_create_topics": False,
    "fetch_max_bytes": 8 << 20,
    "fetch_max_wait_ms": 100,
    "metrics_enabled": False,
}
SPARSE = {"max_partition_fetch_bytes": 32 << 10, "fetch_max_wait_ms": 10}
MEMBER = {
    "session_timeout_ms": int(client.SESSION_TIMEOUT * 1000),
    "heartbeat_interval_ms": int(client.HEARTBEAT * 1000),
}
PRODUCER = {
    "batch_size": 512 << 10,
    "linger_ms": 1,
    "allow_auto_create_topics": False,
    "metrics_enabled": False,
    "transaction_timeout_ms": int(client.TRANSACTION_TIMEOUT * 1000),
}
KINDS = (kafka.KafkaConsumer, kafka.KafkaProducer, kafka.KafkaAdminClient)
OBJECTS = ("_serializer", "_deserializer", "_context", "_provider")
"""The endings of settings that take a Python object, though their default is None."""

LOGIN_REFUSALS = (errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError)
TOPIC_REFUSALS = (
    errors.InvalidConfigurationError,
    errors.InvalidPartitionsError,
    errors.InvalidReplicationFactorError,
    errors.InvalidRequestError,
    errors.InvalidTopicError,
    errors.PolicyViolationError,
)

# Its log repeats every retry and, at debug level, quotes logins. The connector reports outages itself.
logging.getLogger("kafka").propagate = False
logging.getLogger("kafka").setLevel(logging.ERROR)


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except errors.OffsetOutOfRangeError as error:
        raise client.OutOfRange(error) from None
    except errors.AuthorizationError as error:
        raise client.denied(error) from None
    except errors.FencedInstanceIdError as error:
        raise client.Fenced(error) from None
    except (errors.KafkaConfigurationError, errors.InvalidSessionTimeoutError) as error:
        raise UserError(f"kafka: {error}") from None
    except (errors.KafkaError, ssl.SSLError) as error:
        raise ClientError(error) from None


class PythonClient(logging.Handler):
    def __init__(self, brokers: list[str], settings: ClientSettings) -> None:
        super().__init__()
        self.trouble = client.Trouble()
        self._shared = {
            "bootstrap_servers": brokers,
            "client_id": "streamcot",
            "bootstrap_timeout_ms": TIMEOUT_MS,
            "reconnect_backoff_max_ms": 1000,
            **_security(settings, tokens_for(settings.sasl, brokers, self.trouble)),
        }
        self._options = _options(settings.options, *KINDS)
        self._consumer = _options(settings.consumer, kafka.KafkaConsumer)
        self._producer = _options(settings.producer, kafka.KafkaProducer)
        self._selectors: WeakSet[NetworkSelector] = WeakSet()  # They tell its connections from another client's.
        logging.getLogger("kafka.net.connection").handlers = [self]

    def emit(self, record: logging.LogRecord) -> None:
        match record.args:
            case (KafkaConnection() as connection, Exception() as error) if connection.net in self._selectors:
                # It wraps the errors of sockets and of TLS, and keeps only their text.
                refused = isinstance(error, LOGIN_REFUSALS) or "certificate" in str(error)
                hung_up = isinstance(error, errors.RequestTimedOutError) or "socket disconnected" in str(error)
                self.trouble.note(str(error), refused, hung_up)

    def admin(self) -> "PythonAdmin":
        return PythonAdmin(self._make(kafka.KafkaAdminClient, {"request_timeout_ms": TIMEOUT_MS}, {}))

    def reader(self, sparse: bool = False) -> "PythonReader":
        return PythonReader(self._make(kafka.KafkaConsumer, CONSUMER | (SPARSE if sparse else {}), self._consumer))

    def member(self, group: str, instance: str | None, topics: Collection[str]) -> "PythonMember":
        ours = CONSUMER | MEMBER | {"group_id": group, "group_instance_id": instance, "auto_offset_reset": "latest"}
        return PythonMember(self._make(kafka.KafkaConsumer, ours, self._consumer), topics)

    def writer(self, topics: Collection[str], transactional_id: str | None = None) -> "PythonWriter":
        producer = self._make(kafka.KafkaProducer, PRODUCER | {"transactional_id": transactional_id}, self._producer)
        return PythonWriter(producer, topics)

    @translated()
    def _make(self, kind: Any, ours: dict[str, Any], theirs: dict[str, Any]) -> Any:
        options = {name: value for name, value in self._options.items() if name in kind.DEFAULT_CONFIG}
        with ExitStack() as on_failure:  # A constructor that fails leaves its thread and sockets behind.

            def network(**config: Any) -> KafkaNetClient:
                self._selectors.add(selector := NetworkSelector(**config))
                return on_failure.enter_context(closing(KafkaNetClient(selector, **config)))

            try:
                made = kind(**self._shared | ours | options | theirs, kafka_client=network)
            except (ValueError, TypeError) as error:
                raise UserError(f"kafka: kafka-python cannot use these settings: {error}") from None
            on_failure.pop_all()
            return made


class PythonAdmin:
    def __init__(self, admin: kafka.KafkaAdminClient) -> None:
        self._admin = admin

    @translated()
    def topics(self, names: Collection[str]) -> dict[str, client.Topic]:
        found = {}
        for topic in self._admin.describe_topics(list(names)):
            error = errors.for_code(topic["error_code"])
            if error is errors.NoError:
                identity = uuid.UUID(str(topic.get("topic_id") or uuid.UUID(int=0))).hex
                rights = frozenset(topic.get("authorized_operations") or ())
                replicas = [len(partition["replica_nodes"]) for partition in topic["partitions"]]
                found[topic["name"]] = client.Topic(identity, len(replicas), rights, min(replicas, default=1))
            elif error is not errors.UnknownTopicOrPartitionError:
                raise error(topic["name"])
        return found

    @translated()
    def create(self, topic: client.NewTopic, dry_run: bool = False) -> None:
        wanted = {"num_partitions": topic.partitions, "replication_factor": topic.replicas, "configs": topic.config}
        [result] = self._admin.create_topics({topic.name: wanted}, validate_only=dry_run, raise_errors=False)["topics"]
        error = errors.for_code(result["error_code"])
        if error in TOPIC_REFUSALS:
            raise UserError(result.get("error_message") or error.description)
        if error not in (errors.NoError, errors.TopicAlreadyExistsError):
            raise error(topic.name)

    @translated()
    def offsets(self, partitions: Collection[Partition], end: bool, committed: bool = True) -> Offsets:
        wanted = {TopicPartition(*p): OffsetSpec.LATEST if end else OffsetSpec.EARLIEST for p in partitions}
        found = self._admin.list_partition_offsets(wanted, "read_committed" if committed else "read_uncommitted")
        return {(topic, number): result.offset for (topic, number), result in found.items()}

    @translated()
    def members(self, group: str) -> set[str]:
        # Whatever its docs say, it returns a group's error as text, and it never forgets a coordinator that has moved.
        found = self._admin.describe_groups([group])[group]
        if found["error"]:
            error = errors.for_code(int(found["error"].removeprefix("[Error ").partition("]")[0]))
            if error is not errors.GroupIdNotFoundError:
                self._admin._manager.cluster._coordinators.clear()
                raise error(group)
        return {member.get("group_instance_id") or member["member_id"] for member in found["members"]}

    def close(self) -> None:
        self._admin.close()


class PythonReader:
    def __init__(self, consumer: kafka.KafkaConsumer) -> None:
        self._consumer = consumer

    def assign(self, offsets: Offsets) -> None:
        self._consumer.assign([TopicPartition(*partition) for partition in offsets])
        self._consumer.resume(*self._consumer.paused())
        for partition, offset in offsets.items():
            self._consumer.seek(TopicPartition(*partition), offset)

    @translated()
    def poll(self, timeout: float, limit: int) -> list[Message]:
        runs, schemas = self._consumer.poll(timeout * 1000, limit).values(), client.schema_headers
        return [
            Message(m.topic, m.partition, m.offset, m.timestamp, m.key, m.value, schemas(m.headers))
            for run in runs
            for m in run
        ]

    def pause(self, partition: Partition, paused: bool) -> None:
        (self._consumer.pause if paused else self._consumer.resume)(TopicPartition(*partition))

    @translated()
    def positions(self, partitions: Collection[Partition]) -> Offsets:
        return {p: self._consumer.position(TopicPartition(*p), timeout_ms=0) for p in partitions}

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=1000)


class PythonMember(kafka.ConsumerRebalanceListener):
    def __init__(self, consumer: kafka.KafkaConsumer, topics: Collection[str]) -> None:
        self._consumer = consumer
        self._assigned: set[Partition] = set()
        self._joining: Future[bool] | None = None
        consumer.subscribe(list(topics), listener=self)

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        self._assigned = set(assigned)

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self._assigned = set()

    @translated()
    def assignment(self, timeout: float) -> set[Partition]:
        # The library drops a join's result if it comes between two polls, and then never has partitions again. So one
        # long wait sees each join through, and a result that is dropped all the same is asked for anew.
        coordinator = self._consumer._coordinator
        if self._joining is None and coordinator.stable() and not coordinator._heartbeat_enabled:
            coordinator.request_rejoin()  # A heartbeat that is fenced only stops. A join says why.
        if self._joining is None and not coordinator.need_rejoin():
            self._consumer.poll(timeout * 1000)
        if self._joining is None and (coordinator.need_rejoin() or coordinator.rejoining):
            if not coordinator.need_rejoin():
                coordinator.request_rejoin()
            self._assigned, self._joining = set(), on_a_thread(lambda: coordinator.poll(6 * TIMEOUT_MS))
        if self._joining and wait([self._joining], timeout).done:
            joining, self._joining = self._joining, None
            joining.result()
        return self._assigned

    @translated()
    def committed(self, partitions: Collection[Partition]) -> Offsets:
        found = {p: self._consumer.committed(TopicPartition(*p), timeout_ms=TIMEOUT_MS) for p in partitions}
        return {partition: offset for partition, offset in found.items() if offset is not None}

    @translated()
    def commit(self, offsets: Offsets) -> None:
        self._consumer.commit(_positions(offsets), timeout_ms=TIMEOUT_MS)

    def metadata(self) -> object:
        return self._consumer.group_metadata()

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=1000)


class PythonWriter:
    @translated()
    def __init__(self, producer: kafka.KafkaProducer, topics: Collection[str]) -> None:
        self._producer = producer
        self._sent: list[tuple[str, list[Any]]] = []  # topics and their futures
        self.look_up(topics)
        if producer.config["transactional_id"]:
            producer.init_transactions()

    @translated()
    def look_up(self, topics: Collection[str]) -> None:
        for topic in topics:
            self._producer.partitions_for(topic)

    def send(self, topic: str, messages: Iterable[Outgoing], headers: Headers | None = None) -> None:
        # Most of the library's `send` checks the topic and the partition again. So once it has taken a message for a
        # partition, the next ones are appended to that partition's open batch, as it would do in the end.
        accumulator, headers, futures = self._producer._accumulator, headers or [], list[Any]()
        queues: dict[int | None, tuple[Any, Any]] = {}  # by partition: its lock and its batches
        self._sent.append((topic, futures))
        with _writing(topic):
            for number, key, value in messages:
                future = None
                if queue := queues.get(number):
                    with queue[0]:
                        future = queue[1] and queue[1][-1].try_append(None, key, value, headers)
                futures.append(future or self._producer.send(topic, value, key, headers, number))
                if not queue and number is not None:
                    partition = TopicPartition(topic, number)
                    queues[number] = accumulator._tp_lock(partition), accumulator._batches[partition]

    def flush(self) -> None:
        # Each call wakes the sending thread. A transaction is not waited for once the brokers would have aborted it.
        for second in itertools.count():
            with suppress(errors.KafkaTimeoutError):
                self._producer.flush(1)
                break
            if self._producer.config["transactional_id"] and second >= client.TRANSACTION_TIMEOUT:
                raise ClientError("the output was not acknowledged before its transaction timed out")
        for topic, futures in self._sent:  # A flush only logs what fails, so each future has to be asked.
            if unsure := [future for future in futures if not future.succeeded()]:
                with _writing(topic):
                    for future in unsure:
                        future.get()
        self._sent.clear()

    @translated()
    def begin(self) -> None:
        self._producer.begin_transaction()

    @translated()
    def commit(self, offsets: Offsets, member: client.Member) -> None:
        def commit() -> None:
            self._producer.send_offsets_to_transaction(_positions(offsets), metadata)
            self._producer.commit_transaction()

        # Neither call has a timeout, and either may never return if a broker restarts during it. The next writer
        # settles the transaction one way or the other, as after a crash.
        metadata = member.metadata()
        if not wait([committing := on_a_thread(commit)], TIMEOUT).done:
            raise ClientError(f"a transaction was not committed in {TIMEOUT:g} s")
        committing.result()

    def close(self) -> None:
        self._producer.close()


class TokenProvider(AbstractTokenProvider):
    def __init__(self, tokens: Tokens, extensions: dict[str, str]) -> None:
        self._tokens, self._extensions = tokens, extensions

    def token(self) -> str:
        return self._tokens.current()[0]

    def extensions(self) -> dict[str, str]:
        return self._extensions


@contextmanager
def _writing(topic: str) -> Iterator[None]:
    with translated():
        try:
            yield
        except (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError, errors.InvalidRecordError) as error:
            raise client.rejected(topic, error) from None


def _positions(offsets: Offsets) -> dict[TopicPartition, OffsetAndMetadata]:
    return {TopicPartition(*partition): OffsetAndMetadata(offset, "", -1) for partition, offset in offsets.items()}


def _security(settings: ClientSettings, tokens: Tokens | None) -> dict[str, Any]:
    config: dict[str, Any] = {"security_protocol": client.security_protocol(settings)}
    if tls := settings.tls:
        config |= {"ssl_cafile": tls.ca, "ssl_certfile": tls.certificate, "ssl_keyfile": tls.key}
        config["ssl_password"] = tls.key_password.get_secret_value() if tls.key_password else ""  # None would prompt.
    if (sasl := settings.sasl) and tokens:
        config |= {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": TokenProvider(tokens, sasl.extensions)}
    elif sasl:
        config["sasl_mechanism"] = sasl.mechanism
        config |= {"sasl_plain_username": sasl.username, "sasl_plain_password": sasl.password.get_secret_value()}
    return config


def _options(options: PassThrough, *kinds: Any) -> dict[str, Any]:
    defaults = {name: default for kind in kinds for name, default in kind.DEFAULT_CONFIG.items()}
    config = {name.replace(".", "_"): value for name, value in client.passed_through(options).items()}
    for name, value in config.items():
        if name not in defaults:
            raise UserError(f"kafka: kafka-python has no setting `{name}` there; correct or remove it")
        if name.endswith(OBJECTS) or not isinstance(defaults[name], str | int | float | None):
            raise UserError(
                f"kafka: kafka-python takes a Python object for `{name}`, which settings cannot give; remove it"
            )
        if isinstance(value, str) and (isinstance(defaults[name], int | float) or name.endswith("_bytes")):
            try:  # The environment gives numbers and switches as text.
                config[name] = TypeAdapter(int | float | bool).validate_python(value)
            except ValueError:
                raise UserError(f"kafka: `{name}` takes a number, true or false") from None
    return config
