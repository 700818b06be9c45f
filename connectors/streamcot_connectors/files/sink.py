"""Predictions, alarms and queries to files, and rejects to the terminal."""

import logging
import os
import stat
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from streamcot.errors import UserError
from streamcot.events.batch import Array, Reject
from streamcot.events.output import as_lines
from streamcot.labelling.queries import Query
from streamcot.monitoring.alarms import Alarm
from streamcot.runtime.connector import Mark
from streamcot.scoring.predictions import Predictions
from streamcot.settings.root import Settings
from streamcot_connectors.files.source import FileSource

REJECTS_SHOWN = 100
log = logging.getLogger(__name__)


class Output:
    """A file that holds whole writes only, and can be cut back to what a snapshot had seen written."""

    def __init__(self, path: str, written: Mapping[str, int]) -> None:
        self.name = str(Path(path).resolve())
        try:
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
            self._descriptor = os.dup(sys.stdout.fileno()) if path == "-" else os.open(path, flags, 0o666)
        except OSError as error:
            raise UserError(f"cannot write {path}: {error.strerror}") from None
        found = os.fstat(self._descriptor)
        self.is_file = path != "-" and stat.S_ISREG(found.st_mode) and not path.startswith("/dev/")
        self.length = written.get(self.name, 0)
        if found.st_size < self.length:
            log.warning("%s no longer holds the earlier output, so it starts anew from here", path)
            self.length = 0
        self._cut()

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[os.write(self._descriptor, rest) :]
        except OSError:
            self._cut()
            raise
        self.length += len(data)

    def sync(self) -> None:
        if self.is_file:
            os.fsync(self._descriptor)

    def close(self) -> None:
        os.close(self._descriptor)

    def _cut(self) -> None:
        if self.is_file:
            os.ftruncate(self._descriptor, self.length)


class FileSink:
    commit_interval = float("inf")  # Writes are not buffered, so only a snapshot needs a commit.

    def __init__(
        self,
        source: FileSource,
        settings: Settings,
        predictions: str | None = None,
        alarms: str | None = None,
        queries: str | None = None,
    ) -> None:
        self._source = source
        self._settings = settings.output
        named = {"predictions": predictions, "alarms": alarms, "queries": queries}
        self._paths = {name: path for name, path in named.items() if path}
        self._outputs: dict[str, Output] = {}
        self._rejects = 0

    def start(self, written: Mapping[str, int]) -> None:
        self._outputs = {name: Output(path, written) for name, path in self._paths.items()}

    def predictions(self, ids: Sequence[Any], places: Array, predicted: Predictions) -> None:
        if output := self._outputs.get("predictions"):
            output.write(as_lines(ids, predicted, self._settings))

    def alarms(self, alarms: Sequence[Alarm]) -> None:
        if output := self._outputs.get("alarms"):
            output.write(msgspec.json.Encoder().encode_lines(alarms))

    def queries(self, queries: Sequence[Query]) -> None:
        if output := self._outputs.get("queries"):
            output.write(msgspec.json.Encoder().encode_lines(queries))

    def rejects(self, rejects: Sequence[Reject]) -> None:
        faults = [reject for reject in rejects if reject.kind != "tombstone"]
        for reject in faults[: max(REJECTS_SHOWN + 1 - self._rejects, 0)]:
            self._rejects += 1
            if self._rejects <= REJECTS_SHOWN:
                print(f"{self._source.describe(reject.place)}: {reject.reason}", file=sys.stderr)
            else:
                print("Further problems are counted but not shown.", file=sys.stderr)

    def commit(self, marks: Sequence[Mark]) -> dict[str, int]:
        for output in self._outputs.values():
            output.sync()
        return {output.name: output.length for output in self._outputs.values() if output.is_file}

    def close(self) -> None:
        while self._outputs:
            self._outputs.popitem()[1].close()
