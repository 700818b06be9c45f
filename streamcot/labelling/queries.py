"""A request for a record's label."""

from typing import Any, Literal

from msgspec import Struct

from streamcot.events.batch import Label

Reason = Literal["audit", "disagreement", "doubt", "novelty"]


class Query(Struct, frozen=True):
    """Written as JSON as it is. With a `label` added, it is its own answer."""

    id: Any
    predicted: Label | None
    confidence: float
    reason: Reason
    audit: bool
