"""The state directory: its lock, and the snapshots that it keeps."""

import fcntl
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from streamcot.errors import UserError
from streamcot.state import snapshot
from streamcot.state.snapshot import Damaged, Packed, Tree

log = logging.getLogger(__name__)

NEWEST_KEPT = 5
PERIODS_KEPT = {600: 3, 3600: 6, 86400: 7}
"""By a period's seconds, of how many periods the first snapshot is kept: wrong labels may be noticed days later."""

_STAMP = "%Y%m%dT%H%M%SZ"


class Stored(NamedTuple):
    number: int
    time: datetime
    path: Path


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Hold the directory, making it if need be. The system lets go when the process ends, however it ends."""
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (directory / "lock").open("a")
    except OSError as error:
        raise UserError(
            f"cannot keep state in {directory}: {error.strerror}; name a writable directory with --state"
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(
                f"another streamcot is using the state in {directory}; stop it, or name another directory with --state"
            ) from None
        yield


def listed(directory: Path) -> list[Stored]:
    """The snapshots, oldest first."""
    names = (re.fullmatch(r"(\d+)-(\d{8}T\d{6}Z)\.snapshot", path.name) for path in directory.iterdir())
    return sorted(Stored(int(m[1]), datetime.fromisoformat(m[2]), directory / m[0]) for m in names if m)


def load(directory: Path, kind: type[Tree]) -> tuple[Tree | None, int]:
    """The newest sound snapshot, if any was ever taken, and how many damaged ones were set aside to reach it."""
    damaged: list[Path] = []
    for stored in reversed(listed(directory)):
        try:
            state = snapshot.read(stored.path, kind)
        except Damaged:
            damaged.append(stored.path)
            continue
        for path in damaged:
            log.warning("snapshot %s is torn or corrupt; falling back to %s", path, stored.path.name)
            path.replace(path.with_suffix(".damaged"))
        return state, len(damaged)
    if damaged:
        raise UserError(
            f"every snapshot in {directory} is torn or corrupt; restore one from a backup, or remove the directory "
            "to start with no model"
        )
    return None, 0


def save(directory: Path, packed: Packed, now: datetime | None = None) -> int:
    """Add a snapshot, thin out the older ones, and return its number."""
    number = max((stored.number for stored in listed(directory)), default=0) + 1
    snapshot.write(directory / f"{number:06}-{now or datetime.now(UTC):{_STAMP}}.snapshot", packed)
    snapshots = listed(directory)
    for stored in set(snapshots) - _worth_keeping(snapshots):
        stored.path.unlink()
    return number


def _worth_keeping(snapshots: list[Stored]) -> set[Stored]:
    kept = set(snapshots[-NEWEST_KEPT:])
    for seconds, count in PERIODS_KEPT.items():
        firsts = {stored.time.timestamp() // seconds: stored for stored in reversed(snapshots)}
        kept.update(list(firsts.values())[:count])
    return kept
