"""Kafka as the daemon's source and sink."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from streamcot.errors import UserError
from streamcot.settings.root import Settings
from streamcot_connectors.kafka.client import ClientError, NewTopic, Writer
from streamcot_connectors.kafka.contact import first_contact, hiding_secrets, open_client
from streamcot_connectors.kafka.findings import check
from streamcot_connectors.kafka.session import Session
from streamcot_connectors.kafka.sink import KafkaSink
from streamcot_connectors.kafka.source import KafkaSource
from streamcot_connectors.kafka.topics import names_in
from streamcot_connectors.kafka.views import JoiningSource

__all__ = ["check", "connect", "produce"]


def connect(settings: Settings, directory: Path) -> tuple[KafkaSource, KafkaSink]:
    """Both ends for `run`. They reach the brokers, and the state directory, when the source starts."""
    session = Session(settings, directory)
    source = JoiningSource(session, settings, directory) if session.names.lookups else KafkaSource(session, settings)
    return source, KafkaSink(session, source, settings.output)


def produce(settings: Settings, batches: Iterable[list[tuple[bytes, bytes]]]) -> None:
    """Write keys and values to the records' topic, which is created if it is missing."""
    topic, client = names_in(settings).records, open_client(settings.brokers, settings.kafka)

    def open_writer() -> Writer:
        with closing(client.admin()) as admin:
            if not admin.topics([topic]):
                admin.create(NewTopic(topic))
        return client.writer([topic])

    with hiding_secrets(settings), closing(first_contact(client, settings, open_writer)) as writer:
        try:
            for batch in batches:
                writer.send(topic, [(None, key, value) for key, value in batch])
                writer.flush()
        except ClientError as error:
            raise UserError(f'cannot write to topic "{topic}": {error}') from None
