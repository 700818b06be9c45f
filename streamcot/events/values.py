"""Single values as producers write them: JSON, and numbers and times in strings."""

import json
import math
import operator
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import reduce
from itertools import compress, repeat
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw, Struct, StructMeta

from streamcot.events.batch import Array

Cells = list[Any] | Array
"""One field of n messages: a value, JSON text, a struct or None for each; or (n,) or (n, width) floats or NaN."""

MAX_WIDTH = 16_384  # numbers in an array view, or values in an object view
MAX_VALUES = 20_000  # numbers, values and distinct words in all the views of a record
LONGEST_TEXT = 30_000  # The characters of a text that are read. What it is about has shown by then.

# Codes with a leading zero, such as "007", are not numbers.
_NUMBER = re.compile(r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_NO_NUMBER = re.compile(r"|null|#?n/a|[-+]?(nan(\(\w*\))?|inf|infinity)", re.IGNORECASE)
_DATE = re.compile(r"\d{4}([-/])\d\d\1\d\d(?:[T ]\d|$)", re.ASCII)
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_NULL = Raw(b"null")
_ENDLESS = 9.2e18  # Java and Postgres write the largest 64-bit integer for a time that never comes.
_LATEST_SECONDS = 1e11  # The year 5138. A larger time is in a smaller unit.


class Unusable(ValueError):
    """A message or a value that cannot be read. The text says why, for the person who must mend it."""


def parse(text: bytes | str) -> Any:
    """Read JSON, with the NaN and Infinity that Python writes, and a byte order mark."""
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        pass
    try:
        text = text if isinstance(text, str) else text.decode("utf-8-sig")
        if _SURROGATE.search(text):  # Java and JavaScript can cut a text inside an emoji, and UTF-8 has no half ones.
            text = json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace")
        return json.loads(text)
    except json.JSONDecodeError as error:
        why = error.msg.lower().removesuffix(" at")
        raise Unusable(f"not valid JSON: {why} at character {error.pos + 1}") from None
    except UnicodeDecodeError as error:
        raise Unusable(f"byte {error.start + 1} is not UTF-8; write the text in UTF-8") from None
    except RecursionError:
        raise Unusable("the JSON is nested too deeply") from None
    except ValueError:
        raise Unusable("a number has thousands of digits") from None


def number(value: Any) -> float | None:
    """The number that a value stands for: NaN if that is missing, None if it is something else.

    A time in ISO 8601 stands for its Unix seconds.
    """
    return _instant(value) if isinstance(value, str) and _DATE.match(value) else plain_number(value)


def plain_number(value: Any) -> float | None:
    if isinstance(value, str):
        value = unicodedata.normalize("NFKC", value).strip()
        if _NUMBER.fullmatch(value):
            return float(value)
        return math.nan if _NO_NUMBER.fullmatch(value) else None
    try:
        return math.nan if value is None else float(value)
    except OverflowError:
        return math.nan
    except (TypeError, ValueError):
        return None


def seconds(value: Any) -> float:
    """Unix seconds from ISO 8601 (UTC unless it says otherwise), or from seconds, ms, µs or ns since 1970."""
    if isinstance(value, date):
        value = value.isoformat()
    if (count := plain_number(value)) is not None:
        while _LATEST_SECONDS < abs(count) < _ENDLESS:
            count /= 1000
        return count if abs(count) < _ENDLESS else math.nan
    if isinstance(value, str) and (count := _instant(value)) is not None:
        return count
    raise Unusable(
        f"the time {shown(value)} is neither ISO 8601 (2024-01-31T09:00:00Z) nor a count since 1970; "
        "write it so, or set `time` to another field or to null"
    )


def all_seconds(cells: list[Any]) -> Array | None:
    """`seconds` of many, with no Python for each, if all are nulls and either numbers or plain ISO 8601."""
    kinds = set(map(type, cells)) - {type(None)}
    try:
        if kinds <= {int, float}:
            counts = np.array(cells, np.float64)
            counts[~(np.abs(counts) < _ENDLESS)] = np.nan
            while (finer := np.abs(counts) > _LATEST_SECONDS).any():
                counts[finer] /= 1000
            return counts
        texts = list(filter(None, cells))
        if kinds != {str} or not all(map(_DATE.match, texts)):
            return None
        moments = list(map(datetime.fromisoformat, texts))
        epoch = datetime(1970, 1, 1, tzinfo=UTC if moments[0].tzinfo else None)
        counts = np.full(len(cells), np.nan)
        counts[list(map(bool, cells))] = list(map(timedelta.total_seconds, map(operator.sub, moments, repeat(epoch))))
    except (ValueError, OverflowError, TypeError, IndexError):
        return None
    return counts if "0002" <= min(texts) <= max(texts) < "9999" else None


def shown(value: Any) -> str:
    """A user's value for a message: short, and with no control characters."""
    try:
        text = json.dumps(value, ensure_ascii=False, default=str).encode(errors="replace").decode()
    except RecursionError:
        return "[[[…"
    return text if len(text) <= 60 else text[:59] + "…"


def given(cells: Cells) -> Array:
    """Which cells hold something."""
    if isinstance(cells, np.ndarray):
        return ~np.isnan(cells) if cells.ndim == 1 else ~np.logical_and.reduce(np.isnan(cells), axis=1)
    kinds = set(map(type, cells))
    if type(None) not in kinds and (Raw not in kinds or (len(kinds) == 1 and _NULL not in cells)):
        return np.ones(len(cells), bool)
    there = bytearray([cell is not None and (type(cell) is not Raw or cell != _NULL) for cell in cells])
    return np.frombuffer(there, bool)


def any_given(columns: Sequence[Cells]) -> Array:
    """Which rows hold something in any of the columns."""
    there = given(columns[0])
    for cells in columns[1:]:
        if there.all():
            break
        there |= given(cells)
    return there


def transposed(rows: Iterable[tuple[Any, ...]], width: int) -> list[list[Any]]:
    """Several times as fast as `zip(*rows)`."""
    flat: list[Any] = reduce(list.__iadd__, rows, [])
    return [flat[n::width] for n in range(width)]


def chosen(cells: Cells, wanted: Array) -> Cells:
    if wanted.all():
        return cells
    return cells[wanted] if isinstance(cells, np.ndarray) else list(compress(cells, wanted.tolist()))


def plain(cells: Cells) -> list[Any]:
    """A Python value for each cell. JSON text that cannot be parsed becomes its `Unusable`."""
    if isinstance(cells, np.ndarray):
        values = cells.tolist() if cells.ndim == 1 else cells
        return [value if there else None for value, there in zip(values, given(cells).tolist(), strict=True)]
    kinds = set(map(type, cells)) if isinstance(cells, list) else set()  # A frame is plain.
    if Raw not in kinds and StructMeta not in map(type, kinds):
        return cells
    if kinds == {Raw}:
        with suppress(ValueError, RecursionError):
            return list(map(msgspec.json.decode, cells))
    return [_plain(cell) if isinstance(cell, Raw | Struct) else cell for cell in cells]


def checked(values: Iterable[Any]) -> None:
    """Raise the first `Unusable` that `plain` left among these."""
    for value in values:
        if isinstance(value, Unusable):
            raise value


def _instant(text: str) -> float | None:
    """Databases write the years 1 and 9999 for no date at all."""
    try:
        bare = text.partition("[")[0].strip().removesuffix(" UTC")  # Java adds [the zone].
        moment = datetime.fromisoformat(bare.replace("/", "-"))
    except ValueError:
        return math.nan if text.startswith("0000-00-00") else None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() if 1 < moment.year < 9999 else math.nan


def _plain(cell: Raw | Struct) -> Any:
    try:
        return parse(msgspec.json.encode(cell))
    except Unusable as problem:
        return problem
