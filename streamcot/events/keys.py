"""Kafka's message keys as ids and entities."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from streamcot.events.binary import names_a_schema
from streamcot.events.envelopes import unwrap
from streamcot.events.messages import MessageParser
from streamcot.events.values import Unusable, parse

_INTEGER_BYTES = (4, 8)  # As Java's serialisers write an Integer and a Long.
_LONGEST_LEAD = 1000  # Consecutive integers are text for 95 in a row.


class KeyReader:
    """The bytes of one Java Integer in 18 are text too, so without a `key_format` recent keys decide by majority."""

    def __init__(self, key_format: str | None) -> None:
        self._format = key_format
        self._lead = 0  # keys that can only be integers, less the others

    def values(self, keys: Sequence[bytes | None], parser: MessageParser) -> list[Any]:
        texts = [_text(key) if key else None for key in keys]
        values = [_structured(key, parser) if key is not None else None for key in keys]
        sized = [
            len(key or b"") in _INTEGER_BYTES and (value is None or text is not None or self._format == "integer")
            for key, text, value in zip(keys, texts, values, strict=True)
        ]
        binary = sum(text is None and fits for text, fits in zip(texts, sized, strict=True))
        self._lead = max(-_LONGEST_LEAD, min(self._lead + 2 * binary - sum(map(bool, keys)), _LONGEST_LEAD))
        integers = self._format == "integer" if self._format else self._lead > 0
        for row, (key, text) in enumerate(zip(keys, texts, strict=True)):
            if key and sized[row] and (integers or text is None):
                values[row] = int.from_bytes(key, signed=True)
            elif key and values[row] is None:
                values[row] = key.hex() if text is None else text
        return values


def _structured(key: bytes, parser: MessageParser) -> Any:
    """Its value under a schema, or as a string or an object in JSON; else None."""
    with suppress(Unusable):
        if names_a_schema(key):
            return parser.value(key)
        if key[:1] in (b"{", b'"'):
            return unwrap(parse(key))
    return None


def _text(key: bytes) -> str | None:
    text = key.decode(errors="replace")
    return text if text.isprintable() and "\ufffd" not in text else None
