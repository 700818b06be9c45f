"""Kafka's messages to a batch, where each topic may hold other views."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from streamcot.events.batch import Array, Batch
from streamcot.events.binary import Payload
from streamcot.events.decoder import Decoder
from streamcot.joins.views import merged
from streamcot.settings.root import Settings
from streamcot_connectors.kafka.client import KEY_SCHEMA, VALUE_SCHEMA, Message

Found = Mapping[str, Mapping[int, Message]]
"""By a view's topic, and then by the row of a record's message: the message that was joined to it."""


def decode(decoder: Decoder, messages: Sequence[Message], places: Array, labels_topic: str | None) -> Batch:
    times = np.array([message.time for message in messages], np.float64)
    values, keys = _contents(decoder, messages)
    return decoder.decode(
        values,
        places,
        keys,
        np.where(times < 0, np.nan, times / 1000),
        np.array([message.topic == labels_topic for message in messages], bool) if labels_topic else False,
    )


def _contents(decoder: Decoder, messages: Sequence[Message]) -> tuple[list[bytes | None], list[bytes | None]]:
    """The values and the keys."""
    fields = decoder.fields
    if fields.schema_registry or fields.protobuf or any(message.schemas for message in messages):
        values = [_payload(message, message.value, "value", VALUE_SCHEMA) for message in messages]
        return values, [_payload(message, message.key, "key", KEY_SCHEMA) for message in messages]
    return [message.value for message in messages], [message.key for message in messages]


def _payload(message: Message, data: bytes | None, part: str, header: str) -> bytes | None:
    if data is None:
        return None
    payload = Payload(data)
    payload.topic, payload.subject = message.topic, f"{message.topic}-{part}"
    payload.header = message.schemas.get(header, b"") if message.schemas else b""
    return payload


class Decoders:
    """One for each topic, since two topics may use one field's name for different views."""

    def __init__(self, settings: Settings) -> None:
        self._leading = settings.topic or ""
        self._labels = None if settings.labels_topic == settings.topic else settings.labels_topic
        views: dict[str, dict] = {self._leading: {}} | ({self._labels: settings.views} if self._labels else {})
        for name, view in settings.views.items():
            views.setdefault(view.topic or self._leading, {})[name] = view
        self._decoders = {topic: Decoder(settings.model_copy(update={"views": own})) for topic, own in views.items()}

    def identify(self, topic: str, messages: Sequence[Message]) -> list[int | None]:
        """The hash of the id in each of a topic's messages that is a record, or part of one."""
        return self._decoders[topic].identify(*_contents(self._decoders[topic], messages))

    def alone(self, topic: str, messages: Sequence[Message], places: Array) -> Batch:
        """A topic's messages, with only the views that it holds."""
        return decode(self._decoders[topic], messages, places, self._labels)

    def together(self, messages: Sequence[Message], places: Array, found: Found) -> Batch:
        """The leading topic's messages make the records, and those `found` for them add views."""
        topics = np.array([message.topic for message in messages], object)
        batches = {}
        for topic in {self._leading, *topics}:
            rows = np.flatnonzero(topics == topic).tolist()
            batches[topic] = self.alone(topic, [messages[row] for row in rows], places[rows])
        leading, others = batches.pop(self._leading), [batches[topic] for topic in sorted(batches)]
        for topic, by_row in found.items():
            own = places[list(by_row)]
            batch = self.alone(topic, list(by_row.values()), own)
            at = dict(zip(own.tolist(), by_row.values(), strict=True)) if batch.rejects else {}
            rejects = [replace(reject, reason=f"{at[reject.place]}: {reject.reason}") for reject in batch.rejects]
            others.append(replace(batch, rejects=rejects))
        return merged(leading, others, places.tolist())
