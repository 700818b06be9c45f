"""Choosing the client library, and turning a failed first connection into one clear message."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from typing import TypeVar

from streamcot.errors import UserError
from streamcot.runtime.threads import on_a_thread
from streamcot.settings.kafka import ClientSettings, KafkaSettings
from streamcot_connectors.kafka.client import TIMEOUT, Client, ClientError

T = TypeVar("T")


def open_client(brokers: list[str], settings: ClientSettings) -> Client:
    """Check the settings and load the library that they choose. Nothing connects yet."""
    for name, path in settings.tls or ():
        if name != "key_password" and path and not path.is_file():
            raise UserError(f"kafka.tls.{name}: there is no file {path}")
    if settings.client == "kafka-python":
        from streamcot_connectors.kafka.python_client import PythonClient

        return PythonClient(brokers, settings)
    try:
        from streamcot_connectors.kafka.confluent_client import ConfluentClient
    except ModuleNotFoundError as error:
        raise UserError("kafka.client: confluent-kafka is missing; install streamcot's `confluent` extra") from error
    return ConfluentClient(brokers, settings)


def first_contact(client: Client, settings: KafkaSettings, work: Callable[[], T]) -> T:
    """Do `work`, trying again for a little while, as brokers that are just starting need."""
    deadline, brokers = time.monotonic() + TIMEOUT - 1, ",".join(settings.brokers)
    while True:
        attempt = on_a_thread(work)
        while not wait([attempt], 0.1).done and not client.trouble.refused:
            pass  # The libraries would try a bad login for ever.
        if attempt.done() and not isinstance(attempt.exception(), ClientError):
            return attempt.result()
        cause, late = client.trouble.cause or str(attempt.exception()), time.monotonic() > deadline
        if client.trouble.refused or (late and settings.kafka.sasl and client.trouble.hung_up):
            raise UserError(f"cannot log in to Kafka at {brokers}: {cause}. Check `kafka.sasl` and `kafka.tls`")
        if late:
            raise UserError(
                f"cannot reach Kafka at {brokers}: {cause}. Check `brokers`, the "
                "addresses that the brokers advertise, and whether they expect `kafka.tls` or `kafka.sasl`"
            )
        time.sleep(0.2)


@contextmanager
def hiding_secrets(settings: KafkaSettings) -> Iterator[None]:
    """The libraries quote a value that they refuse, and any passed-through text may be a password."""
    try:
        yield
    except (UserError, ClientError) as error:
        text, kafka = str(error), settings.kafka
        for secret in (*kafka.options.values(), *kafka.consumer.values(), *kafka.producer.values()):
            if isinstance(value := secret.get_secret_value(), str) and len(value) > 3:
                text = text.replace(value, "***")
        raise type(error)(text) from None
