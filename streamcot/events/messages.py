"""JSON messages as a table: one list of cells for each top-level field that the mapping names."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal

import msgspec

from streamcot.events.binary import BinaryReader
from streamcot.events.envelopes import MARKERS, Skipped, as_object, unwrap, with_placeholders
from streamcot.events.values import Cells, Unusable, parse, transposed

MAX_MESSAGE_BYTES = 4 * 2**20

Table = dict[str, Cells]
Failures = dict[int, tuple[str, str]]  # For a row that is of no use: the kind of reject, and the reason.
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")  # Text has none, and Protobuf's tags and lengths are full of them.
_Nothing = Literal["\0"]  # A field of this type fails its message, even when it is null.


class MessageParser:
    def __init__(self, types: dict[str, Any], binary: BinaryReader) -> None:
        """`types` has each field's type: `Raw` leaves it as JSON text."""
        self.wanted: Collection[str] = types.keys()
        self._binary = binary
        self._attributes = {name: f"field{number}" for number, name in enumerate(dict.fromkeys([*types, *MARKERS]))}
        self._decode = self._decoder(types | {name: Any for name in MARKERS if name not in types})
        self._decode_bare = self._decoder(types | dict.fromkeys(MARKERS, _Nothing))
        self._nothing = self._decode(b"{}")

    def table(self, messages: Sequence[bytes | None]) -> tuple[Table, Failures]:
        events, awkward = self._strictly(messages)
        failures: Failures = {}
        for row in awkward:
            events[row] = self._nothing
            try:
                events[row] = self._decode(as_object(self.value(messages[row])))
            except Skipped as skipped:
                failures[row] = "tombstone", str(skipped)
            except Unusable as problem:
                failures[row] = "size" if len(messages[row] or b"") > MAX_MESSAGE_BYTES else "syntax", str(problem)
            except msgspec.ValidationError:
                failures[row] = "fields", '"views" must be an object, as in {"text": "red shoes", "image": [0.1, 0.7]}'
            except RecursionError:
                failures[row] = "syntax", "the JSON is nested too deeply"
        columns = transposed(map(msgspec.structs.astuple, events), len(self._attributes))
        return dict(zip(self.wanted, columns, strict=False)), failures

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

    def _strictly(self, messages: Sequence[Any]) -> tuple[list[Any], list[int]]:
        """An event for each message, and the rows of those that are not plain, valid JSON objects."""
        failed = []
        if not all(messages) or max(map(len, messages), default=0) > MAX_MESSAGE_BYTES:
            messages = [message if message and len(message) <= MAX_MESSAGE_BYTES else b"" for message in messages]
        events: list[Any] = []
        remaining = iter(messages)
        while len(events) < len(messages):
            try:
                events.extend(map(self._decode_bare, remaining))  # On an error, it keeps those that came before.
            except (ValueError, RecursionError):
                failed.append(len(events))
                events.append(self._nothing)
        return events, failed if "views" in self.wanted else sorted({*failed, *with_placeholders(messages)})

    def _decoder(self, types: dict[str, Any]) -> Callable[[bytes], Any]:
        fields = [(self._attributes[name], kind, None) for name, kind in types.items()]
        names = {self._attributes[name]: name for name in types}
        return msgspec.json.Decoder(msgspec.defstruct("Event", fields, rename=names, gc=False)).decode
