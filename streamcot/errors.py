"""The errors that any layer may raise: one that is the user's to mend, and one that is waited out."""

from typing import Literal

Cause = Literal["broker", "partitions", "disk", "registry"]


class UserError(Exception):
    """Shown as it is, with no traceback. The message names the thing, its place and the way out."""


class Unavailable(Exception):
    """An outage, a rebalance or a full disk. The loop shows the message, waits, and makes the same call again."""

    def __init__(self, message: str, cause: Cause = "broker") -> None:
        super().__init__(message)
        self.cause = cause
