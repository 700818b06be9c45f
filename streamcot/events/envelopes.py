"""Messages as other programs wrap them, made into plain JSON objects."""

import base64
from collections.abc import Collection
from typing import Any

import msgspec

from streamcot.events.values import Unusable, parse, shown

MARKERS = ("schema", "op")  # A message with one of these fields may be an envelope.
_SNAPSHOT_CREATE_UPDATE = ("r", "c", "u")
_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"


class Skipped(Unusable):
    """A message that is as it should be but holds no event."""


def unwrap(value: Any, wanted: Collection[str] = ()) -> Any:
    """Take the event out of its envelopes, except for those that hold `wanted` fields."""
    if isinstance(value, str) and value.lstrip().startswith("{"):  # Serialised twice.
        value = parse(value)
    if isinstance(value, dict) and value.keys() == {"schema", "payload"} and "payload" not in wanted:
        try:  # Kafka Connect's JSON converter.
            payload = _with_decimals(value["payload"], value["schema"])
        except (LookupError, TypeError, ValueError, ArithmeticError):
            raise Unusable("the payload does not fit its Kafka Connect schema") from None
        return unwrap(payload, wanted)
    if isinstance(value, dict) and {"op", "source"} <= value.keys() and value.keys() & {"before", "after"}:
        if value["op"] not in _SNAPSHOT_CREATE_UPDATE:  # Debezium.
            raise Skipped("a change event that deletes")
        return value if "after" in wanted else unwrap(value.get("after"), wanted)
    return value


def _with_decimals(value: Any, schema: Any) -> Any:
    """Kafka Connect writes a DECIMAL as its digits in base64, which would pass for a category."""
    if not isinstance(schema, dict):
        return value
    if schema.get("name") == _DECIMAL and isinstance(value, str):
        return _decimal(value, int(schema["parameters"]["scale"]))
    if schema.get("name") == _VARIABLE_DECIMAL and value:
        return _decimal(value["value"], value["scale"])
    if isinstance(value, dict) and "fields" in schema:
        schemas = {field["field"]: field for field in schema["fields"]}
        return {name: _with_decimals(inner, schemas.get(name)) for name, inner in value.items()}
    return value


def _decimal(text: str, scale: int) -> int | float:
    digits = int.from_bytes(base64.b64decode(text), signed=True)
    return digits / 10.0**scale if scale else digits


def as_object(value: Any) -> bytes:
    """Strict JSON for an event, with null for NaN and Infinity."""
    if value is None:
        raise Skipped("a null message")
    if not isinstance(value, dict):
        hint = "; send each of its items as a message or line of its own" if isinstance(value, list) else ""
        raise Unusable(f"expected a JSON object, not {shown(value)}{hint}")
    return msgspec.json.encode(value)
