"""Which messages are not plain JSON, and the reader for each: a Schema Registry's wire format, or plain Protobuf."""

from typing import Any

from streamcot.errors import UserError
from streamcot.events.values import Unusable
from streamcot.settings.fields import Fields

_ID_BYTES = {0: 5, 1: 17}
"""By its first byte, the length of a schema's id: a number or a GUID. No JSON, text or Protobuf starts so."""


class Payload(bytes):
    """A Kafka message's key or value, with what else is needed to find its schema."""

    topic = ""
    subject = ""  # `<topic>-key` or `<topic>-value`
    header = b""  # the schema's id, if it came in a header


class BinaryReader:
    def __init__(self, fields: Fields) -> None:
        self._registry = self._protobuf = None
        try:
            if fields.schema_registry:
                from streamcot.events.registry import Registry

                self._registry = Registry(fields.schema_registry.get_secret_value())
            if fields.protobuf:
                from streamcot.events.protobuf import DescriptorSet

                self._protobuf = DescriptorSet(fields.protobuf)
        except ImportError:
            missing = fields.schema_registry and not self._registry
            setting, extra = ("schema_registry", "registry") if missing else ("protobuf", "protobuf")
            raise UserError(f"`{setting}` needs an extra; in streamcot's folder: pip install '.[{extra}]'") from None

    def claims(self, data: bytes) -> bool:
        """JSON may share a topic with either. As Protobuf, its `{` would open a group, which proto3 does not have."""
        if data[:1] == b"\0" or names_a_schema(data):
            return True
        return self._protobuf is not None and isinstance(data, Payload) and data[:1] != b"{"  # Not a file's line.

    def read(self, data: bytes) -> Any:
        """The value of a message that it `claims`."""
        header = getattr(data, "header", b"")
        if self._protobuf and isinstance(data, Payload) and not header and data[:1] not in (b"\0", b"\1"):
            return self._protobuf.read(data, data.topic)
        if self._registry is None:
            where = "its headers name a schema" if header else "it starts with a schema's id"
            raise Unusable(f"{where}, as in a Schema Registry's wire format; set `schema_registry`")
        framed = header + data
        if not (length := _ID_BYTES.get(framed[0])) or len(framed) < length:
            raise Unusable("the schema's id is too short for a Schema Registry's wire format, or of an unknown kind")
        return self._registry.read(framed[:length], framed[length:], getattr(data, "subject", None))


def names_a_schema(data: bytes) -> bool:
    """The first five bytes of a small Java Long are zeros too, but no schema has the number 0."""
    if getattr(data, "header", b""):
        return True
    return bool(data) and len(data) > _ID_BYTES.get(data[0], len(data)) and any(data[:5])
