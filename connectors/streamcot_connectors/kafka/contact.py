"""Turning a failed first connection into one clear message."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from typing import TypeVar

from streamcot.errors import UserError
from streamcot.runtime.threads import on_a_thread
from streamcot.settings.kafka import KafkaSettings
from streamcot_connectors.kafka.client import TIMEOUT, Client, ClientError

T = TypeVar("T")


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
        # A broker hangs up on a bad login, and the library may see that and not the reason.
        cut_short = settings.kafka.sasl and ("socket disconnected" in cause or "RequestTimedOut" in cause)
        if client.trouble.refused or (late and cut_short):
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
