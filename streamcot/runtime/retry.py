"""Waiting out an outage or a full disk, and saying so meanwhile."""

import errno
import logging
import time
from collections.abc import Callable
from typing import Any, TypeVar

from streamcot.errors import Unavailable
from streamcot.telemetry.reading import Cause

log = logging.getLogger(__name__)

RETRY_SECONDS = 0.5
REMIND_SECONDS = 60.0
GRACE_SECONDS = 5.0
"""How long a stop waits for an outage to end. Docker kills after 10."""

T = TypeVar("T")


class GaveUp(Exception):
    """Told to stop while unable to go on."""


class Retry:
    def __init__(self, publish: Callable[[], None]) -> None:
        self.cause: Cause | None = None  # of the wait that is going on
        self._publish = publish
        self._stop_by: float | None = None

    @property
    def stopping(self) -> bool:
        return self._stop_by is not None

    def stop(self) -> None:
        self._stop_by = self._stop_by or time.monotonic() + GRACE_SECONDS

    def __call__(self, call: Callable[..., T], *arguments: Any) -> T:
        """Make a call, over and over while something that may pass is in its way."""
        remind_at = 0.0
        while True:
            try:
                result = call(*arguments)
                break
            except Unavailable as outage:
                self.cause, why = outage.cause, str(outage)
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
                self.cause, why = "disk", "the disk is full; free some space for the state and any output files"
            if time.monotonic() >= remind_at:
                log.warning("waiting: %s", why, extra={"cause": self.cause})
                remind_at = time.monotonic() + REMIND_SECONDS
            self.pause(why)
        if self.cause:
            log.info("the wait is over")
            self.cause = None
            self._publish()
        return result

    def pause(self, why: str) -> None:
        if self._stop_by and time.monotonic() > self._stop_by:
            raise GaveUp(why)
        self._publish()
        time.sleep(RETRY_SECONDS)
