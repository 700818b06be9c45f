"""The state directory: its lock, and the snapshots that it keeps."""

import logging
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from streamcot.errors import UserError
from streamcot.state import snapshot
from streamcot.state.files import write_whole
from streamcot.state.snapshot import Damaged, Packed, Tree

log = logging.getLogger(__name__)

NEWEST_KEPT = 5
PERIODS_KEPT = {600: 3, 3600: 6, 86400: 7}
"""By a period's seconds, of how many periods the first snapshot is kept: wrong labels may be noticed days later."""
PINS_KEPT = 10
"""The snapshots at both ends of a rollback are pinned, and the latest so many pins hold."""

_STAMP = "%Y%m%dT%H%M%SZ"


class Stored(NamedTuple):
    number: int
    time: datetime
    path: Path


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Hold the directory, making it if need be. The system lets go when the process ends, however it ends.

    If it is made here and gets no snapshot, it is removed again.
    """
    from filelock import FileLock, Timeout

    made = list(takewhile(lambda path: not path.exists(), (directory, *directory.parents)))
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        held = FileLock(directory / "lock").acquire(blocking=False)
    except Timeout:
        raise UserError(
            f"another streamcot is using the state in {directory}; stop it, or name another directory with --state"
        ) from None
    except OSError as error:
        raise UserError(
            f"cannot keep state in {directory}: {error.strerror}; name a writable directory with --state"
        ) from None
    with held:
        try:
            yield
        finally:
            if made and directory.is_dir() and not listed(directory):
                shutil.rmtree(directory, ignore_errors=True)
                with suppress(OSError):  # Another process may have put something there.
                    for parent in made[1:]:
                        parent.rmdir()


def listed(directory: Path) -> list[Stored]:
    """The snapshots, oldest first."""
    names = (re.fullmatch(r"(\d+)-(\d{8}T\d{6}Z)\.snapshot", path.name) for path in directory.iterdir())
    return sorted(Stored(int(m[1]), datetime.fromisoformat(m[2]), directory / m[0]) for m in names if m)


def settings(directory: Path) -> dict[str, Any]:
    """Those that the newest readable snapshot was saved under."""
    found = (snapshot.settings(stored.path) for stored in reversed(listed(directory) if directory.is_dir() else []))
    return next((saved for saved in found if saved is not None), {})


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
    snapshots, pins = listed(directory), pinned(directory)
    for stored in set(snapshots) - _worth_keeping(snapshots):
        if stored.number not in pins:
            stored.path.unlink()
    return number


def pinned(directory: Path) -> list[int]:
    path = directory / "pinned"
    return [int(word) for word in path.read_text().split() if word.isdecimal()] if path.exists() else []


def pin(directory: Path, *numbers: int) -> None:
    """Keep these snapshots from being thinned out."""
    pins = [*(number for number in pinned(directory) if number not in numbers), *dict.fromkeys(numbers)]
    write_whole(directory / "pinned", [b"%d\n" % number for number in pins[-PINS_KEPT:]])


def _worth_keeping(snapshots: list[Stored]) -> set[Stored]:
    kept = set(snapshots[-NEWEST_KEPT:])
    for seconds, count in PERIODS_KEPT.items():
        firsts = {stored.time.timestamp() // seconds: stored for stored in reversed(snapshots)}
        kept.update(list(firsts.values())[:count])
    return kept
