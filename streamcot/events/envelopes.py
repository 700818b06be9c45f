"""Messages as other programs wrap them, made into plain JSON objects."""

import base64
import hashlib
from collections.abc import Callable, Collection, Sequence
from datetime import date, timedelta
from typing import Any
from uuid import UUID

import msgspec

from streamcot.events.values import Unusable, parse, shown

MARKERS = ("schema", "op")  # A message with one of these fields may be an envelope.
DATES = ("org.apache.kafka.connect.data.Date", "io.debezium.time.Date")  # Days since 1970.
_SNAPSHOT_CREATE_UPDATE = ("r", "c", "u")
_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"

# Debezium leaves a large column out of an update that did not change it, and puts this in the column's own type.
_UNAVAILABLE = b"__debezium_unavailable_value"
_AS_TEXT, _AS_BASE64 = _UNAVAILABLE.decode(), base64.b64encode(_UNAVAILABLE).decode()
_AS_UUID = str(UUID(bytes=hashlib.md5(_UNAVAILABLE, usedforsecurity=False).digest(), version=3))
_PLACEHOLDERS = (
    *(_AS_TEXT, _UNAVAILABLE, _AS_BASE64),
    *([_AS_TEXT], [_UNAVAILABLE], [_AS_BASE64], [_AS_UUID], list(_UNAVAILABLE)),
    *({_AS_TEXT: _AS_TEXT}, f'{{"{_AS_TEXT}":"{_AS_TEXT}"}}'),
)
_PLACEHOLDER_TEXTS = {text for text in _PLACEHOLDERS if isinstance(text, str)}
_PLAIN = {int, float, str, bool, type(None)}


class Skipped(Unusable):
    """A message that is as it should be but holds no event."""


def unwrap(value: Any, wanted: Collection[str] = ()) -> Any:
    """Take the event out of its envelopes, except for those that hold `wanted` fields."""
    if isinstance(value, str) and value.lstrip().startswith("{"):  # Serialised twice.
        value = parse(value)
    if not isinstance(value, dict):
        return value
    if value.keys() == {"schema", "payload"}:  # Kafka Connect's JSON converter.
        try:
            payload = _by_schema(value["payload"], value["schema"])
        except (LookupError, TypeError, ValueError, ArithmeticError):
            raise Unusable("the payload does not fit its Kafka Connect schema") from None
        return value | {"payload": _row(payload)} if "payload" in wanted else unwrap(payload, wanted)
    if {"op", "source"} <= value.keys() and value.keys() & {"before", "after"}:  # Debezium.
        if value["op"] not in _SNAPSHOT_CREATE_UPDATE:
            raise Skipped("a change event that deletes")
        after = _row(value.get("after"), from_debezium=True)
        return value | {"after": after} if "after" in wanted else unwrap(after, wanted)
    return _row(value)


def with_placeholders(messages: Sequence[bytes | None]) -> set[int]:
    """The rows of those that need `unwrap` though they have no envelope, as after Debezium's own flattening."""
    suspects = messages if _UNAVAILABLE in b"".join(filter(None, messages)) else ()
    return {row for row, message in enumerate(suspects) if message and _UNAVAILABLE in message}


def _row(row: Any, from_debezium: bool = False) -> Any:
    """A table's row, with null for Debezium's placeholders and a number for each of its `VariableScaleDecimal`s."""
    if not isinstance(row, dict):
        return row
    odd = {name: cell for name, cell in row.items() if type(cell) not in _PLAIN or cell in _PLACEHOLDER_TEXTS}
    return row | {name: None if cell in _PLACEHOLDERS else _numeric(cell, from_debezium) for name, cell in odd.items()}


def _numeric(cell: Any, from_debezium: bool) -> Any:
    """In JSON the digits are in base64, which only the envelope tells from a word."""
    match cell:
        case {"scale": int(scale), "value": bytes() | str() as digits} if len(cell) == 2:
            if from_debezium or isinstance(digits, bytes):
                return or_null(decimal)(digits, scale)
        case [{"scale": _} | None, *_]:
            return [_numeric(item, from_debezium) for item in cell]
    return cell


def _by_schema(value: Any, schema: Any) -> Any:
    """Kafka Connect writes a DECIMAL in base64, which would pass for a category, and a DATE as days."""
    if not isinstance(schema, dict) or value is None:
        return value
    if schema.get("name") == _DECIMAL and isinstance(value, str):
        return decimal(value, int(schema["parameters"]["scale"]))
    if schema.get("name") == _VARIABLE_DECIMAL and value:
        return decimal(value["value"], value["scale"])
    if schema.get("name") in DATES and isinstance(value, int):
        return or_null(lambda days: (date(1970, 1, 1) + timedelta(days)).isoformat())(value)
    if isinstance(value, list) and isinstance(items := schema.get("items"), dict) and items.keys() & {"name", "fields"}:
        return [_by_schema(item, items) for item in value]
    if isinstance(value, dict) and "fields" in schema:
        schemas = {field["field"]: field for field in schema["fields"]}
        return {name: _by_schema(inner, schemas.get(name)) for name, inner in value.items()}
    return value


def decimal(digits: bytes | str, scale: int) -> int | float:
    """A Java `BigDecimal`, from its unscaled value in two's complement, or that in base64."""
    unscaled = int.from_bytes(base64.b64decode(digits) if isinstance(digits, str) else digits, signed=True)
    return unscaled / 10.0**scale if scale or unscaled.bit_length() > 1024 else unscaled


def or_null(convert: Callable[..., Any]) -> Callable[..., Any]:
    """A value that is out of range, such as the date "infinity", is missing. The rest of its message is good."""

    def converted(*arguments: Any) -> Any:
        try:
            return convert(*arguments)
        except (ValueError, ArithmeticError):
            return None

    return converted


def as_object(value: Any) -> bytes:
    """Strict JSON for an event, with null for NaN and Infinity."""
    if value is None:
        raise Skipped("a null message")
    if not isinstance(value, dict):
        hint = "; send each of its items as a message or line of its own" if isinstance(value, list) else ""
        raise Unusable(f"expected a JSON object, not {shown(value)}{hint}")
    return msgspec.json.encode(value)
