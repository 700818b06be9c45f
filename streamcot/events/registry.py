"""Avro, Protobuf and JSON whose schemas are in a Schema Registry."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import unquote, urlsplit
from uuid import UUID

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError

from streamcot.errors import Unavailable, UserError
from streamcot.events import avro, protoschema
from streamcot.events.values import Unusable, parse

_TIMEOUT_SECONDS = 3
_RETRY_SECONDS = 10  # How long a schema is taken not to exist, before the registry is asked again.
_NOT_FOUND = range(40400, 40500)  # The registry's own codes. Any other 404 is from a wrong URL.
_DESCRIPTOR = "serialized"  # Asked only of Protobuf, the one type that has this format.

Read = Callable[[bytes], Any]

_READERS: dict[str, Callable[[str, dict[str, str]], Read]] = {
    "AVRO": avro.reader,
    "PROTOBUF": protoschema.reader,
    "JSON": lambda schema, references: parse,
}


class Registry:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self._url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        options: dict[str, Any] = {"url": self._url, "timeout": _TIMEOUT_SECONDS, "max.retries": 0}
        if parts.username:
            options["basic.auth.user.info"] = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        # By the format of schemas, since a client caches them whatever their format.
        self._clients = {form: SchemaRegistryClient.new_client(options) for form in (None, _DESCRIPTOR)}
        self._reader = lru_cache(maxsize=1000)(self._reader_or_refusal)
        self._lasting_reader = lru_cache(maxsize=1000)(self._new_reader)

    def read(self, schema_id: bytes, body: bytes, subject: str | None) -> Any:
        """`schema_id` is a zero byte and a number in four, or a one and a GUID.

        Raises `Unavailable` while the registry cannot be asked, since the message is not at fault.
        """
        return self._reader(schema_id, subject, time.monotonic() // _RETRY_SECONDS)(body)

    def _reader_or_refusal(self, schema_id: bytes, subject: str | None, period: float) -> Read:
        """A schema never changes, so a new period asks only about those that were not found."""
        try:
            return self._lasting_reader(schema_id, subject)
        except Unusable as problem:
            return _refusing(str(problem))

    def _new_reader(self, schema_id: bytes, subject: str | None) -> Read:
        name = UUID(bytes=schema_id[1:]) if schema_id[0] else int.from_bytes(schema_id)
        if (schema := self._schema(name, subject, None)) is None:
            raise Unusable(f"the registry at {self._url} has no schema {name}")
        kind = schema.schema_type or "AVRO"
        if kind not in _READERS:
            return _refusing(f"schema {name} is {kind}; only Avro, Protobuf and JSON are read")
        form = _DESCRIPTOR if kind == "PROTOBUF" else None
        schema = (form and self._schema(name, subject, form)) or schema
        references = {} if kind == "JSON" else self._references(schema, form, {}, set())
        try:
            return _READERS[kind](schema.schema_str or "", references)
        except ValueError as error:
            return _refusing(f"schema {name} is not valid {kind.title()}: {error}")

    def _schema(self, name: int | UUID, subject: str | None, form: str | None) -> Schema | None:
        client = self._clients[form]
        if isinstance(name, UUID):  # A registry that has no GUIDs answers as for a wrong URL.
            return self._ask(client.get_schema_by_guid, str(name), form, any_404=True)
        if name >= 2**31:  # No registry could have it, and each refuses it in another way.
            return None
        # Each context numbers its own schemas, and the subject tells which is meant. Where subjects are not named
        # after topics, that one does not exist, or this login may not see it.
        with suppress(UserError):
            if subject and (found := self._ask(client.get_schema, name, subject, form)):
                return found
        return self._ask(client.get_schema, name, None, form)

    def _references(self, schema: Schema, form: str | None, found: dict[str, str], seen: set[Any]) -> dict[str, str]:
        """By name, each after those that it refers to."""
        for reference in schema.references or ():
            if (key := (reference.name, reference.subject, reference.version)) not in seen:
                seen.add(key)
                version = self._ask(self._clients[form].get_version, reference.subject, reference.version, True, form)
                if version is None:
                    raise Unusable(f"its schema refers to {reference.subject}, which the registry no longer has")
                self._references(version.schema, form, found, seen)
                found.setdefault(str(reference.name), version.schema.schema_str)
        return found

    def _ask(self, request: Callable[..., Any], *arguments: Any, any_404: bool = False) -> Any:
        try:
            return request(*arguments)
        except SchemaRegistryError as error:
            status = error.http_status_code
            if error.error_code in _NOT_FOUND or (any_404 and status == 404):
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
