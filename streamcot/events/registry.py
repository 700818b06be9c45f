"""Avro and JSON in a Schema Registry's wire format: a zero byte, the schema's number in four, and the event."""

import io
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import unquote, urlsplit

from streamcot.errors import Unavailable, UserError
from streamcot.events.values import Unusable, parse

try:
    import fastavro
    from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError
except ImportError:
    raise UserError("`schema_registry` needs an extra; in streamcot's folder: pip install '.[registry]'") from None

_HEADER = 5
_TIMEOUT_SECONDS = 3
_DOUBT_SECONDS = 10  # How long a schema is taken not to exist, before the registry is asked again.
_NOT_FOUND = range(40400, 40500)  # The registry's own codes. Any other 404 is from a wrong URL.

Read = Callable[[bytes], Any]


class Registry:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self._url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        options: dict[str, Any] = {"url": self._url, "timeout": _TIMEOUT_SECONDS, "max.retries": 0}
        if parts.username:
            options["basic.auth.user.info"] = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        self._client = SchemaRegistryClient.new_client(options)
        self._reader = lru_cache(maxsize=1000)(self._new_reader)

    def read(self, message: bytes) -> Any:
        """Raises `Unavailable` while the registry cannot be asked, since the message is not at fault."""
        if len(message) < _HEADER:
            raise Unusable("the message is too short for a Schema Registry's wire format")
        return self._reader(int.from_bytes(message[1:_HEADER]), time.monotonic() // _DOUBT_SECONDS)(message[_HEADER:])

    def _new_reader(self, number: int, period: float) -> Read:
        """The client keeps the schemas that it has found, so a new period asks only about the others."""
        schema = self._ask(self._client.get_schema, number)
        if schema is None:
            return _refusing(f"the registry at {self._url} has no schema {number}")
        if schema.schema_type == "JSON":
            return parse
        if schema.schema_type not in (None, "AVRO"):
            return _refusing(f"schema {number} is {schema.schema_type}; only Avro and JSON are read")
        try:
            avro = self._parsed(schema, {}, set())
        except (fastavro.schema.SchemaParseException, ValueError) as error:
            return _refusing(f"schema {number} is not valid Avro: {error}")

        def read(body: bytes) -> Any:
            stream = io.BytesIO(body)
            with suppress(Exception):  # Bytes of another schema make the reader raise almost anything.
                value = fastavro.schemaless_reader(stream, avro)
                if stream.tell() == len(body):
                    return value
            raise Unusable(f"the message does not fit its Avro schema, number {number}")

        return read

    def _parsed(self, schema: Schema, named: dict[str, Any], seen: set[Any]) -> Any:
        for reference in schema.references or ():
            if (version := (reference.subject, reference.version)) not in seen:
                seen.add(version)
                if (found := self._ask(self._client.get_version, *version, True)) is None:
                    raise ValueError(f"it refers to {reference.subject}, which the registry no longer has")
                self._parsed(found.schema, named, seen)
        return fastavro.parse_schema(parse(schema.schema_str or ""), named)

    def _ask(self, question: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return question(*arguments)
        except SchemaRegistryError as error:
            status = error.http_status_code
            if error.error_code in _NOT_FOUND:
                return None
            if status < 500 and status not in (408, 429):
                raise UserError(
                    f"the registry at {self._url} answered {status}; check the URL and credentials in `schema_registry`"
                ) from None
            raise Unavailable(f"the registry at {self._url} answered {status}", "registry") from None
        except Exception as error:  # The client lets the errors of its HTTP library through.
            raise Unavailable(f"cannot reach the registry at {self._url}: {error}", "registry") from None


def _refusing(reason: str) -> Read:
    def refuse(body: bytes) -> Any:
        raise Unusable(reason)

    return refuse
