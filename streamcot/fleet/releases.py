"""A model as messages of a compacted topic, however large it is.

Releases take turns in two sets of keys. So a learner that dies halfway through one has overwritten nothing of the
release before it, and compaction keeps that one whole.
"""

import struct

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from streamcot.events.shapes import Usual
from streamcot.scoring.model import Model

PIECE_BYTES = 500_000
_HEADER = struct.Struct("!QBQII")  # the model's version, the set of keys, a hash of the whole, this piece, how many


class ModelRelease(Struct, frozen=True):
    """All that a scorer needs of the learner."""

    model: Model = Model()
    estimated_accuracy: float | None = None
    shapes: dict[str, Usual] = {}  # or a new scorer would take its first record's for the usual ones


class Whole(Struct, frozen=True):
    version: int
    slot: int  # 0 or 1
    data: bytes


def pieces(whole: Whole) -> list[tuple[bytes, bytes]]:
    """Keys and values."""
    starts, checksum = range(0, len(whole.data), PIECE_BYTES), xxh3_64_intdigest(whole.data)
    return [
        (
            b"%d/%d" % (whole.slot, number),
            _HEADER.pack(whole.version, whole.slot, checksum, number, len(starts)) + whole.data[at : at + PIECE_BYTES],
        )
        for number, at in enumerate(starts)
    ]


class Assembler:
    def __init__(self) -> None:
        self.latest: Whole | None = None
        self._pieces: list[bytes] = []

    def add(self, value: bytes | None) -> None:
        """Take the topic's next message. Whatever does not add up to a release is passed over."""
        if value is None or len(value) <= _HEADER.size:
            return
        version, slot, checksum, number, count = _HEADER.unpack_from(value)
        if number == 0:
            self._pieces = []
        if number == len(self._pieces):
            self._pieces.append(value[_HEADER.size :])
            if number + 1 == count:
                data, self._pieces = b"".join(self._pieces), []
                if xxh3_64_intdigest(data) == checksum:
                    self.latest = Whole(version, slot, data)
