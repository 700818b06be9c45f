"""The messages on the fleet's topics, in the same encoding as a snapshot."""

import io

from streamcot.state import codec
from streamcot.state.codec import OtherFormat, Tree, Unreadable

__all__ = ["OtherFormat", "Unreadable", "dumps", "loads"]


def dumps(value: object) -> bytes:
    return b"".join(codec.encode("fleet", codec.pack(value)))


def loads(data: bytes, kind: type[Tree]) -> Tree:
    return codec.decode("fleet", io.BytesIO(data), kind)
