"""Predictions, queries, alarms and dead letters to Kafka."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from streamcot.events.batch import Array, Reject
from streamcot.events.output import as_messages
from streamcot.labelling.queries import Query
from streamcot.monitoring.alarms import Alarm
from streamcot.runtime.connector import Mark
from streamcot.scoring.predictions import Predictions
from streamcot.settings.output import OutputSettings
from streamcot_connectors.kafka.client import Message
from streamcot_connectors.kafka.session import Session, aborting
from streamcot_connectors.kafka.source import KafkaSource

log = logging.getLogger(__name__)

UNACKNOWLEDGED_BYTES = 16 << 20
"""The most output that goes without a commit, which waits for the brokers."""

DEAD_LETTER_BYTES, KEY_BYTES = 900_000, 10_000
"""What is passed on of a message is cut to stay below Kafka's default limit of a megabyte, or one would stop all."""

LOG_SECONDS = 60.0
"""The least time between two lines of the log on one kind of dead letter."""


class KafkaSink:
    def __init__(self, session: Session, source: KafkaSource, output: OutputSettings) -> None:
        self._session, self._source, self._output = session, source, output
        self._uncommitted_bytes = 0
        self._dead_letters = Counter[str]()  # by kind
        self._log_at: dict[str, float] = {}  # by kind

    @property
    def commit_interval(self) -> float:
        if self._uncommitted_bytes > UNACKNOWLEDGED_BYTES:
            return 0
        return 0.1 if self._session.exactly_once else 1.0  # Readers see a transaction only when it ends.

    def start(self, written: Mapping[str, int]) -> None:
        self._session.create_outputs()
        self._uncommitted_bytes = 0

    @aborting()
    def predictions(self, ids: Sequence[Any], places: Array, predictions: Predictions) -> None:
        """Each takes its record's key and partition number, so it keeps its order whatever hashed that key."""
        topic, last = self._session.names.predictions, self._source.last
        count = self._session.topics[topic].partitions
        records, values = [last[place] for place in places.tolist()], as_messages(ids, predictions, self._output)
        messages = [(r.partition % count, _key(r), value) for r, value in zip(records, values, strict=True)]
        self._session.writer().send(topic, messages)
        self._uncommitted_bytes += sum(map(len, values))

    @aborting()
    def queries(self, queries: Sequence[Query]) -> None:
        if queries and (topic := self._session.names.queries):
            keys = [q.id.encode() if isinstance(q.id, str) else msgspec.json.encode(q.id) for q in queries]
            messages = [(None, key, msgspec.json.encode(query)) for key, query in zip(keys, queries, strict=True)]
            self._session.writer().send(topic, messages)

    @aborting()
    def alarms(self, alarms: Sequence[Alarm]) -> None:
        if alarms and (topic := self._session.names.alarms):
            keys = [f"{alarm.kind}:{alarm.view or ''}".encode() for alarm in alarms]
            messages = [(0, key, msgspec.json.encode(alarm)) for key, alarm in zip(keys, alarms, strict=True)]
            self._session.writer().send(topic, messages)

    @aborting()
    def rejects(self, rejects: Sequence[Reject]) -> None:
        """One dead letter for each message, as it came, with the reasons in its headers."""
        faults = defaultdict(list)
        for reject in rejects:
            faults[reject.place].append(reject)
        for place, found in faults.items():
            message = self._source.last[place]
            if not message.value or found[0].kind == "tombstone":
                continue  # A tombstone is routine, and holds nothing to look at.
            key, value = _key(message), message.value[:DEAD_LETTER_BYTES]
            facts = {
                "kind": found[0].kind,
                "reason": "; ".join(reject.reason for reject in found)[:2000],
                "topic": message.topic,
                "partition": message.partition,
                "offset": message.offset,
                "bytes": len(message.value),
            }
            headers = [(f"streamcot.{name}", str(fact).encode(errors="replace")) for name, fact in facts.items()]
            headers += [(name, schema[:1000]) for name, schema in (message.schemas or {}).items()]
            self._session.writer().send(self._session.names.dead_letters, [(None, key, value)], headers)
            self._uncommitted_bytes += len(value) + 2000
            self._log(found[0].kind, message)

    @aborting()
    def commit(self, marks: Sequence[Mark]) -> dict[str, int]:
        self._session.commit(self._source.offsets(marks))
        self._uncommitted_bytes = 0
        return {}

    def close(self) -> None:
        """The source closes the session that they share."""

    def _log(self, kind: str, message: Message) -> None:
        """The reason may quote the message, so it stays out of the log."""
        self._dead_letters[kind] += 1
        if time.monotonic() >= self._log_at.get(kind, 0):
            self._log_at[kind] = time.monotonic() + LOG_SECONDS
            log.warning(
                '%s is a dead letter of kind "%s" (%d so far); its headers on topic "%s" say why',
                message,
                kind,
                self._dead_letters[kind],
                self._session.names.dead_letters,
            )


def _key(message: Message) -> bytes | None:
    return message.key and message.key[:KEY_BYTES]
