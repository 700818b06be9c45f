"""The little that streamcot needs of a Kafka client library.

Every call may raise `ClientError`, for what may pass, or `UserError`, for what will not until someone acts.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Protocol

from msgspec import Struct

from streamcot.errors import UserError
from streamcot.settings.kafka import ClientSettings, PassThrough

Partition = tuple[str, int]
Offsets = Mapping[Partition, int]
Headers = list[tuple[str, bytes]]
Outgoing = tuple[int | None, bytes | None, bytes]  # a message's partition, key and value

TIMEOUT = 10.0
"""Seconds for a connection or an answer."""

SESSION_TIMEOUT = 10.0
"""Seconds until the group forgets a dead member. A replacement without its state directory waits that long."""

TRANSACTION_TIMEOUT = 20.0
"""Seconds until the brokers abort the transaction of a writer that never comes back. Its readers wait that long."""

HEARTBEAT = 1.0
"""Seconds between a member's heartbeats, which is how it learns of a rebalance, or that it has been replaced."""

SCHEMA_HEADERS = KEY_SCHEMA, VALUE_SCHEMA = "__key_schema_id", "__value_schema_id"
"""Where Confluent's serialisers put a schema's id, if not before the key or value."""

OURS = (
    "acks",
    "allow.auto.create.topics",
    "auto.offset.reset",
    "bootstrap.servers",
    "enable.auto.commit",
    "enable.partition.eof",
    "group.id",
    "group.instance.id",
    "metadata.broker.list",
    "request.required.acks",
    "transactional.id",
)
"""The client settings that the delivery promises rest on."""


class ClientError(Exception):
    """A broker is away or busy, or the client has given up on something."""


class OutOfRange(ClientError):
    """A reader is at an offset that its partition does not hold."""


class Fenced(ClientError):
    """The group knows this instance id by another member id: a copy's, or one that the client dropped in an outage."""


class Message(Struct, frozen=True, gc=False):
    topic: str
    partition: int
    offset: int
    time: int  # Unix milliseconds; -1 if there is none
    key: bytes | None
    value: bytes | None
    schemas: dict[str, bytes] | None = None  # its SCHEMA_HEADERS, if it has any

    def __str__(self) -> str:
        return f"{self.topic}[{self.partition}]@{self.offset}"


class Topic(Struct, frozen=True):
    id: str  # differs when a topic is deleted and made again
    partitions: int
    rights: frozenset[str]  # what this login may do: READ, WRITE, ...
    replicas: int = 1


class NewTopic(Struct, frozen=True):
    name: str
    partitions: int = 1
    replicas: int = -1  # the brokers' default
    config: Mapping[str, str] = {}


class Admin(Protocol):
    def topics(self, names: Collection[str]) -> dict[str, Topic]:
        """Those of the topics that exist."""

    def create(self, topic: NewTopic, dry_run: bool = False) -> None:
        """Make a topic, unless it exists. If the brokers refuse it, that is a `UserError`."""

    def offsets(self, partitions: Collection[Partition], end: bool, committed: bool = True) -> Offsets:
        """The oldest offsets or the ends. An open transaction holds back the end of what is `committed`."""

    def members(self, group: str) -> set[str]:
        """Each member's instance id, or else its member id."""

    def close(self) -> None: ...


class Reader(Protocol):
    """A consumer of committed messages, in no group."""

    def assign(self, offsets: Offsets) -> None:
        """Read these partitions, and no others, from these offsets. None is paused afterwards."""

    def poll(self, timeout: float, limit: int) -> list[Message]:
        """Return as soon as there is a message."""

    def pause(self, partition: Partition, paused: bool) -> None: ...

    def positions(self, partitions: Collection[Partition]) -> Offsets:
        """Where each partition goes on, if known: past the offsets that hold no message, too."""

    def close(self) -> None: ...


class Member(Protocol):
    """A consumer that holds a place in a group and its offsets. It reads nothing, so a rebalance moves no reader."""

    def assignment(self, timeout: float) -> set[Partition]:
        """Take part in any rebalance, for that long, and give the partitions that are this member's.

        It is the same object until the next rebalance. Raises `Fenced` once its instance id has joined again.
        """

    def committed(self, partitions: Collection[Partition]) -> Offsets: ...

    def commit(self, offsets: Offsets) -> None: ...

    def metadata(self) -> object:
        """What a transaction needs to commit in this member's name."""

    def close(self) -> None: ...


class Writer(Protocol):
    def look_up(self, topics: Collection[str]) -> None:
        """Find these topics' partitions, so that no send has to wait for that."""

    def send(self, topic: str, messages: Iterable[Outgoing], headers: Headers | None = None) -> None:
        """Queue messages. With no partition, the key is hashed as the Java client does."""

    def flush(self) -> None:
        """Return only if the brokers have acknowledged every message."""

    def begin(self) -> None: ...

    def commit(self, offsets: Offsets, member: Member) -> None:
        """Commit the transaction's messages and these offsets, all or none."""

    def close(self) -> None: ...


class Trouble:
    """Why the last connection failed. The libraries only log that, and try again."""

    def __init__(self) -> None:
        self.cause = ""
        self.refused = False  # a login or a certificate, which waiting will not mend
        self.hung_up = False  # A broker hangs up on a bad login, and the library may see that and not the reason.

    def note(self, cause: str, refused: bool = False, hung_up: bool = False) -> None:
        if not self.refused:
            self.cause, self.refused, self.hung_up = cause, refused, hung_up


class Client(Protocol):
    trouble: Trouble

    def admin(self) -> Admin: ...

    def reader(self, sparse: bool = False) -> Reader:
        """A `sparse` one picks single messages, so it fetches little at a time."""

    def member(self, group: str, instance: str | None, topics: Collection[str]) -> Member: ...

    def writer(self, topics: Collection[str], transactional_id: str | None = None) -> Writer:
        """With an id, any earlier writer that had it is fenced off and its open transaction aborted."""


def security_protocol(settings: ClientSettings) -> str:
    return ("SASL_" if settings.sasl else "") + ("SSL" if settings.tls or settings.uses_iam else "PLAINTEXT")


def passed_through(options: PassThrough) -> dict[str, object]:
    """A user's client settings, named with dots. An environment variable can only have underscores."""
    named: dict[str, object] = {name.replace("_", "."): value.get_secret_value() for name, value in options.items()}
    for name in named.keys() & OURS:
        raise UserError(f"kafka: streamcot sets `{name}` itself; see `brokers`, `group`, `delivery` and `kafka.start`")
    return named


def schema_headers(headers: Iterable[tuple[str, bytes | None]] | None) -> dict[str, bytes] | None:
    if not headers:
        return None
    return {name: value for name, value in headers if name in SCHEMA_HEADERS and value} or None


def denied(what: object) -> UserError:
    return UserError(f"Kafka denies this login a right: {what}. `streamcot check` lists the rights needed")


def rejected(topic: str, why: object) -> UserError:
    return UserError(f"Kafka will not take messages on {topic}: {why}. Mend that topic's settings, or name another")
