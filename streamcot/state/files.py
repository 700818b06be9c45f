"""Writing files so that neither a crash nor a reader meets half of one."""

import os
from collections.abc import Iterable
from pathlib import Path


def write_whole(path: Path, pieces: Iterable[bytes | memoryview], draft: Path | None = None) -> None:
    """Put the file on disk whole, or not at all."""
    draft = draft or path.with_name(f"{path.name}.draft")
    try:
        with draft.open("wb") as file:
            file.writelines(pieces)
        sync(draft)
        draft.replace(path)
        sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def sync(path: Path) -> None:
    """Make a file's contents, or a directory's names, outlast a power cut."""
    directory = path.is_dir()
    if directory and os.name == "nt":  # Windows cannot open one.
        return
    descriptor = os.open(path, os.O_RDONLY if directory else os.O_RDWR)  # Windows syncs only what is open for writing.
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
