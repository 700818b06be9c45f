"""Avro values as those that JSON would give."""

import io
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS

from streamcot.events.envelopes import DATES
from streamcot.events.values import Unusable

_LENIENT = "lenient-"


def reader(schema: str, references: Mapping[str, str]) -> Callable[[bytes], Any]:
    """`references` come each after those that it uses. Raises `ValueError` if a schema is not valid."""
    named: dict[str, Any] = {}
    try:
        for text in [*references.values(), schema]:
            parsed = fastavro.parse_schema(json.loads(text, object_hook=_with_lenient_type), named)
    except (fastavro.schema.SchemaParseException, LookupError, TypeError) as error:
        raise ValueError(error) from None

    def read(body: bytes) -> Any:
        stream = io.BytesIO(body)
        with suppress(Exception):  # Bytes of another schema make the reader raise almost anything.
            value = fastavro.schemaless_reader(stream, parsed)
            if stream.tell() == len(body):
                return value
        raise Unusable("the message does not fit its Avro schema")

    return read


def _with_lenient_type(node: dict[str, Any]) -> dict[str, Any]:
    """fastavro's table of logical types is the whole process's, so ours go in it under names of their own."""
    logical = "date" if node.get("connect.name") in DATES else node.get("logicalType")
    return node | {"logicalType": f"{_LENIENT}{logical}"} if logical else node


def _lenient(convert: Callable[..., Any]) -> Callable[..., Any]:
    """A time that no calendar holds, such as `Long.MAX_VALUE` for "never", is null. A uuid that is none stays text."""

    def read(value: Any, *schemas: Any) -> Any:
        try:
            return convert(value, *schemas)
        except (ValueError, ArithmeticError):
            return value if isinstance(value, str) else None

    return read


LOGICAL_READERS.update({key.replace("-", f"-{_LENIENT}", 1): _lenient(read) for key, read in LOGICAL_READERS.items()})
