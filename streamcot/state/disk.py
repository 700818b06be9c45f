"""The disk that the label index needs under `labels.default`, which keeps every record of a whole wait in reach."""

import logging
import math
import shutil
from datetime import timedelta
from pathlib import Path

from streamcot.settings.root import Settings
from streamcot.state.index import ENTRY_BYTES

log = logging.getLogger(__name__)

FEWEST_RECORDS, FEWEST_SECONDS = 1000, 10
"""Over less, a stream's rate says too little."""


def forecast(settings: Settings, rate: float) -> tuple[str, bool]:
    """What the index will need at so many records a second, in words, and whether the state's disk has room."""
    directory = state_directory(settings)
    needed, free = index_bytes(settings, rate), free_bytes(directory)
    held = sum(path.stat().st_size for path in directory.glob("index/*.segment"))
    return _described(settings, rate, free + held), needed <= free + held


def state_directory(settings: Settings) -> Path:
    """That of `run`."""
    return settings.state or Path("streamcot-state", settings.topic or "")


def index_bytes(settings: Settings, rate: float) -> int:
    return int(ENTRY_BYTES * rate * (settings.labels.default_after or timedelta()).total_seconds())


def free_bytes(directory: Path) -> int:
    path = directory.absolute()
    return shutil.disk_usage(next(place for place in (path, *path.parents) if place.exists())).free


class Forecaster:
    """Follows the stream's rate in event time, and logs the need when it is first known and whenever it has grown."""

    def __init__(self, settings: Settings) -> None:
        self.needed: int | None = None  # bytes that the index has yet to grow by
        self.free: int | None = None
        self._settings = settings
        self._first: tuple[int, float] | None = None
        self._logged = 0, True  # the need, and whether there was room

    def see(self, records: int, now: float, held: int) -> None:
        """So many records have been read by this event time, and the index has `held` bytes."""
        if not self._settings.labels.default_after or math.isnan(now):
            return
        if self._first is None or now < self._first[1]:
            self._first = records, now
        records, seconds = records - self._first[0], now - self._first[1]
        if records < FEWEST_RECORDS or seconds < FEWEST_SECONDS:
            return
        total = index_bytes(self._settings, records / seconds)
        self.needed, self.free = max(0, total - held), free_bytes(state_directory(self._settings))
        fits = self.needed <= self.free
        if total > 1.5 * self._logged[0] or (self._logged[1] and not fits):
            self._logged = total, fits
            text = _described(self._settings, records / seconds, self.free + held)
            log.log(logging.INFO if fits else logging.WARNING, "%s", text)


def _described(settings: Settings, rate: float, room: int) -> str:
    needed = index_bytes(settings, rate)
    advice = "" if needed <= room else ". Give it a larger disk, or shorten labels.default_after"
    return (
        f"at {rate:,.{0 if rate >= 10 else 2}f} records a second, labels.default_after needs {_size(needed)} for the "
        f"label index, and the disk of {state_directory(settings)} has room for {_size(room)}{advice}"
    )


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{math.ceil(count / 1e6)} MB"
