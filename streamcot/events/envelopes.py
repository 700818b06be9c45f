"""Messages as other programs wrap them, made into plain JSON objects."""

from collections.abc import Collection
from typing import Any

import msgspec

from streamcot.events.values import Unusable, parse, shown

MARKERS = ("schema", "op")  # A message with one of these fields may be an envelope.
_SNAPSHOT_CREATE_UPDATE = ("r", "c", "u")


class Skipped(Unusable):
    """A message that is as it should be but holds no event."""


def unwrap(value: Any, wanted: Collection[str] = ()) -> Any:
    """Take the event out of its envelopes, except for those that hold `wanted` fields."""
    if isinstance(value, str) and value.lstrip().startswith("{"):  # Serialised twice.
        value = parse(value)
    if isinstance(value, dict) and value.keys() == {"schema", "payload"} and "payload" not in wanted:
        return unwrap(value["payload"], wanted)  # Kafka Connect's JSON converter.
    if isinstance(value, dict) and {"op", "source"} <= value.keys() and value.keys() & {"before", "after"}:
        if value["op"] not in _SNAPSHOT_CREATE_UPDATE:  # Debezium.
            raise Skipped("a change event that deletes")
        return value if "after" in wanted else unwrap(value.get("after"), wanted)
    return value


def as_object(value: Any) -> bytes:
    """Strict JSON for an event, with null for NaN and Infinity."""
    if value is None:
        raise Skipped("a null message")
    if not isinstance(value, dict):
        hint = "; send each of its items as a message or line of its own" if isinstance(value, list) else ""
        raise Unusable(f"expected a JSON object, not {shown(value)}{hint}")
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        raise Unusable("a string holds half of a surrogate pair, as when it was cut inside an emoji") from None
