"""The files that make up one input: a single file, or a folder of parts as Spark and warehouses write them."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from msgspec import Struct

from streamcot.errors import UserError
from streamcot.events.messages import Table

_TABLE_FORMATS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}
_NOT_DATA = re.compile(r"[._].*|.*(manifest(\.json|\.csv)?|\.crc|\.metadata|\$folder\$|\.md)|readme.*", re.IGNORECASE)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class Part(Struct, frozen=True):
    path: str
    within: tuple[str, ...] = ()  # the steps from its folder to it; none for a single file

    @property
    def partition(self) -> dict[str, Any]:
        """The columns that its path holds in place of its rows, as in `country=DE/part-0.parquet`."""
        pairs = [step.split("=", 1) for step in self.within[:-1] if "=" in step]
        return {unquote(name): _value(unquote(value)) for name, value in pairs}

    def columns(self, count: int) -> Table:
        return {name: [value] * count for name, value in self.partition.items()}

    def ids(self, numbers: list[int]) -> list[Any]:
        """For rows that go by their number."""
        name = "/".join(self.within)
        return [f"{name}:{number}" for number in numbers] if name else numbers


def parts_of(path: str) -> list[Part]:
    """In the order of their names, with numbers by value."""
    folder = Path(path)
    if path == "-" or not folder.is_dir():
        return [Part(path)]
    for pattern, table in _TABLE_FORMATS.items():
        if any(folder.glob(pattern)):
            raise UserError(f"{path} is {table} table, whose files may hold deleted rows; export it as plain Parquet")
    found = []
    for parent, folders, files in os.walk(folder, onerror=_fail, followlinks=True):
        folders[:] = [name for name in folders if name[0] not in "._" or "=" in name]
        found += [Path(parent, name) for name in files if not _NOT_DATA.fullmatch(name)]
    if not found:
        raise UserError(f"{path} is a folder with no data files")
    return sorted((Part(str(file), file.relative_to(folder).parts) for file in found), key=_order)


def _order(part: Part) -> list[Any]:
    pieces = re.split(r"([0-9]+)", "/".join(part.within))
    return [[int(piece) if n % 2 else piece for n, piece in enumerate(pieces)], part.within]


def _value(text: str) -> Any:
    with suppress(ValueError):
        if str(int(text)) == text:
            return int(text)
    return {_HIVE_NULL: None, "true": True, "false": False}.get(text, text)


def _fail(error: OSError) -> None:
    raise UserError(f"cannot read {error.filename}: {error.strerror}")
