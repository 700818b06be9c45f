"""What the strings in a CSV file's cells stand for."""

import math
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw

from streamcot.events.arrays import finite
from streamcot.events.batch import Array
from streamcot.events.checks import SEVERAL
from streamcot.events.mapping import NULL_WORDS
from streamcot.events.messages import Failures
from streamcot.events.values import Cells, plain_number, shown
from streamcot.settings.fields import Fields
from streamcot_connectors.files.layout import Holds, holds_strings, is_category, is_written_out

_NUMBERS = msgspec.json.Decoder(list[int | float | None])
_ANY_JSON = msgspec.json.Decoder(Raw)
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
# A number as it is shown to people: with separators, a currency, a per cent sign, brackets or another minus.
_DISPLAYED = re.compile(r"[-+−(']?\s*[$€£¥]?\s*-?\d+(,\d\d)*([.,'’\s]\d{3})*([.,]\d+)?\s*[$€£¥%]?[-)]?")
_MISSING = NULL_WORDS | {"NA", "None", "?", ".", "-", "–", "—", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!"}  # as numbers


class Columns:
    """What each column holds is settled by the first rows of the file."""

    def __init__(self, header: list[str], sample: list[list[str]], delimiter: str, categories: Collection[str]) -> None:
        given = {name: [cell for row in sample if (cell := row[n].strip())] for n, name in enumerate(header)}
        self.holds: dict[str, Holds] = {name: _holds(cells) for name, cells in given.items()}
        for name in header:
            if self.holds[name] != "nested" and is_category(name, categories):
                self.holds[name] = "words"
        self._numeric = {name for name, cells in given.items() if cells and self.holds[name] == "numbers"}
        numbers = [cell for name in self._numeric for cell in given[name]]
        commas = [cell for cell in numbers if "," in cell and _DECIMAL_COMMA.fullmatch(cell)]
        # 1,234 alone could be either. Some number must show that its comma does not mark thousands.
        self.decimal_comma = delimiter != "," and any(not re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", c) for c in commas)
        for name in self._numeric:
            refused: Failures = {}
            self.values(name, given[name], refused)
            if len(refused) >= SEVERAL or len(refused) > len(given[name]) / 2:
                self.holds[name] = "words"  # No slip but the column's format: read it as Parquet's strings are.

    def are_units(self, header: list[str], row: list[str]) -> bool:
        """Whether a row has words, and no number, where the other rows have numbers."""
        cells = [cell.strip() for name, cell in zip(header, row, strict=True) if name in self._numeric]
        cells = [cell for cell in cells if cell not in _MISSING]
        if not cells or any(plain_number(c) is not None or _DISPLAYED.fullmatch(c) or c.isdigit() for c in cells):
            return False
        return len(cells) > 1 or not row[0].strip() or cells[0][0] in "[("

    def values(self, name: str, cells: Sequence[str] | Array, failures: Failures) -> Cells:
        """A column of a view."""
        if isinstance(cells, np.ndarray):
            return finite(cells)
        if self.holds[name] == "nested":
            return [None if cell.strip() in _MISSING else Raw(cell) if _is_json(cell) else cell for cell in cells]
        if self.holds[name] != "numbers":
            return [cell.strip() or None for cell in cells]
        return self._numbers(cells) or [self._value(name, cell, row, failures) for row, cell in enumerate(cells)]

    def arrays(self, names: list[str], columns: list[Any], failures: Failures) -> Cells:
        """Numbered columns, as one array for each row."""
        if isinstance(columns[0], np.ndarray):
            return finite(np.column_stack(columns))
        found = [
            self._numbers(cells) or [self._value(*named, row, failures) for named in zip(names, cells, strict=True)]
            for row, cells in enumerate(zip(*columns, strict=True))
        ]
        return [values if values.count(None) < len(values) else None for values in found]

    def role(self, name: str, cells: Sequence[str], fields: Fields) -> list[Any]:
        """A column of ids, labels or times. Ids stay as they are written, and so do labels such as 007 and 1.10."""
        values = [cell.strip() or None for cell in cells]
        if name == fields.label:
            labels = {cell: _label(cell) for cell in set(values) if cell}
            return [cell and labels[cell] for cell in values]
        if name == fields.time and self.decimal_comma:
            return [cell and cell.replace(",", ".") for cell in values]
        return values

    def _json(self, cells: Sequence[str]) -> bytes:
        """A JSON array of as many numbers as there are cells, if those are all plain numbers."""
        if self.decimal_comma:
            return f"[{';'.join(cells)}]".replace(".", "?").replace(",", ".").replace(";", ",").encode()
        return f"[{','.join(cells)}]".encode()

    def _numbers(self, cells: Sequence[str]) -> list[Any] | None:
        try:
            numbers = _NUMBERS.decode(self._json([cell or "null" for cell in cells] if "" in cells else cells))
        except msgspec.DecodeError:
            return None
        return numbers if len(numbers) == len(cells) else None

    def _value(self, name: str, cell: str, row: int, failures: Failures) -> Any:
        cell = cell.strip()
        if cell in _MISSING:
            return None
        if not (self.decimal_comma and "." in cell):
            plain = cell.replace(",", ".") if self.decimal_comma else cell
            found = float(plain) if plain.isascii() and plain.isdigit() else plain_number(plain.replace("−", "-"))
            if found is not None:
                return found if math.isfinite(found) else None
        if _DISPLAYED.fullmatch(cell):
            example = "1234,5 like the others" if self.decimal_comma else "1234.5"
            reason = f"column {shown(name)} has {shown(cell)}; write numbers plainly, as {example}"
            failures.setdefault(row, ("syntax", f"{reason}, or list the column in `categories`"))
        return cell


def _holds(cells: list[str]) -> Holds:
    with suppress(msgspec.DecodeError):
        _NUMBERS.decode(f"[{','.join(cells)}]")
        return "numbers"
    there = [cell for cell in cells if cell not in _MISSING]
    if is_written_out(there):
        return "nested"
    if any(re.fullmatch(r"0\d+", cell) for cell in cells):
        return "words"
    others = [cell for cell in there if plain_number(cell) is None and not _DISPLAYED.fullmatch(cell)]
    if len(others) <= len(there) / 2:
        return "numbers"
    return holds_strings(there)


def _is_json(cell: str) -> bool:
    with suppress(ValueError, RecursionError):
        return cell[0] in "[{" and _ANY_JSON.decode(cell) is not None
    return False


def _label(cell: str) -> Any:
    if cell.lower() in ("true", "false"):
        return cell.lower() == "true"
    with suppress(ValueError):
        value = float(cell) if "." in cell else int(cell)
        if str(value) == cell and abs(value) < 2**63:
            return value
    return cell
