"""JSON messages as a table: one list of cells for each top-level field that the mapping names."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any, Literal

import msgspec

from streamcot.events.binary import BinaryReader
from streamcot.events.columns import FEWEST_ROWS, by_field, struct, struct_for
from streamcot.events.envelopes import MARKERS, Skipped, as_object, unwrap, with_placeholders
from streamcot.events.values import Cells, Unusable, parse

MAX_MESSAGE_BYTES = 4 * 2**20

Table = dict[str, Cells]
Failures = dict[int, tuple[str, str]]  # For a row that is of no use: the kind of reject, and the reason.
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")  # Text has none, and Protobuf's tags and lengths are full of them.
_Nothing = Literal["\0"]  # A field of this type fails its message, even when it is null.


class MessageParser:
    def __init__(self, types: dict[str, Any], binary: BinaryReader) -> None:
        """`types` has each field's type: `Raw` leaves it as JSON text."""
        self.wanted: Collection[str] = types.keys()
        self._binary, self._types = binary, types
        self._decode, self._decode_bare = _decoder(types, envelopes=True), _decoder(types)
        self._nothing = self._decode(b"{}")

    def table(self, messages: Sequence[bytes | None]) -> tuple[Table, Failures]:
        usable: Sequence[Any] = messages  # with no bytes for those that must go the slow way
        odd = () if "views" in self.wanted else with_placeholders(messages)
        if odd or not all(messages) or max(map(len, usable), default=0) > MAX_MESSAGE_BYTES:
            usable = [m if m and len(m) <= MAX_MESSAGE_BYTES and n not in odd else b"" for n, m in enumerate(messages)]
        events: list[Any] = []
        failures: Failures = {}
        decode, remaining = self._fitted(usable), iter(usable)
        while len(events) < len(messages):
            try:
                events.extend(map(decode, remaining))  # On an error, it keeps those that came before.
            except (ValueError, RecursionError):
                row = len(events)
                if isinstance(event := self._event(usable[row], messages[row]), tuple):
                    failures[row], event = event, self._nothing
                elif decode is not self._decode_bare:  # It is unlike the others, so begin again with the usual types.
                    events, decode, remaining = [], self._decode_bare, iter(usable)
                    continue
                events.append(event)
        columns = by_field(events) if events else {}
        return {name: columns.get(name, []) for name in self.wanted}, failures

    def value(self, message: bytes | None) -> Any:
        """Read one message the slow way, which forgives more and explains better."""
        if len(message or b"") > MAX_MESSAGE_BYTES:
            raise Unusable(f"the message is larger than {MAX_MESSAGE_BYTES >> 20} MiB")
        if message is not None and self._binary.claims(message):  # Protobuf with every field at its default is empty.
            return unwrap(self._binary.read(message), self.wanted)
        if not message or message.isspace():
            raise Skipped("an empty message")
        try:
            value = parse(message)
        except Unusable as problem:
            if message.startswith(b"{") or not _CONTROL.search(message):
                raise
            raise Unusable(f"{problem}; or if it is Protobuf, name its descriptors in the `protobuf` setting") from None
        return unwrap(value, self.wanted)

    def _event(self, usable: bytes, message: bytes | None) -> Any:
        """A message's event in the usual types, or else its failure."""
        with suppress(ValueError, RecursionError):
            return self._decode_bare(usable)
        try:
            return self._decode(as_object(self.value(message)))
        except Skipped as skipped:
            return "tombstone", str(skipped)
        except Unusable as problem:
            return "size" if len(message or b"") > MAX_MESSAGE_BYTES else "syntax", str(problem)
        except msgspec.ValidationError:
            return "fields", '"views" must be an object, as in {"text": "red shoes", "image": [0.1, 0.7]}'
        except RecursionError:
            return "syntax", "the JSON is nested too deeply"

    def _fitted(self, messages: Sequence[bytes]) -> Callable[[bytes], Any]:
        """A decoder that reads object views in the same pass, if they are like those of two long messages."""
        with suppress(ValueError, RecursionError):
            if len(messages) >= FEWEST_ROWS:
                sample = by_field(list(map(self._decode_bare, sorted(messages[:FEWEST_ROWS], key=len)[-2:])))
                found = {name: kind is not Any and struct_for(*sample[name]) for name, kind in self._types.items()}
                if any(found.values()):
                    return _decoder({name: found[name] or kind for name, kind in self._types.items()})
        return self._decode_bare


def _decoder(types: dict[str, Any], envelopes: bool = False) -> Callable[[bytes], Any]:
    types = types | {name: types.get(name, Any) if envelopes else _Nothing for name in MARKERS}
    return msgspec.json.Decoder(struct(tuple((name, kind, None) for name, kind in types.items()), closed=False)).decode
