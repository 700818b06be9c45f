"""Single values as producers write them: JSON, and numbers and times in strings."""

import json
import math
import re
import unicodedata
from datetime import UTC, date, datetime
from typing import Any

import msgspec

# Codes with a leading zero, such as "007", are not numbers.
_NUMBER = re.compile(r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_NO_NUMBER = frozenset({"", "nan", "inf", "-inf", "infinity", "-infinity", "null", "n/a", "#n/a"})
_LATEST_SECONDS = 1e11  # The year 5138. A larger time is in a smaller unit.


class Unusable(ValueError):
    """A message or a value that cannot be read. The text says why, for the person who must mend it."""


def parse(text: bytes | str) -> Any:
    """Read JSON, with the NaN and Infinity that Python writes, and a byte order mark."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise Unusable(
            f"not valid JSON: {error.msg.lower().removesuffix(' at')} at character {error.pos + 1}"
        ) from None
    except UnicodeDecodeError as error:
        raise Unusable(f"byte {error.start + 1} is not UTF-8; write the text in UTF-8") from None
    except RecursionError:
        raise Unusable("the JSON is nested too deeply") from None
    except ValueError:
        raise Unusable("a number has thousands of digits") from None


def number(value: Any) -> float | None:
    """The number that a value stands for: NaN if that is missing, None if it is something else."""
    if isinstance(value, str):
        value = unicodedata.normalize("NFKC", value).strip()
        if _NUMBER.fullmatch(value):
            return float(value)
        return math.nan if value.lower() in _NO_NUMBER else None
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
    if (count := number(value)) is not None:
        while _LATEST_SECONDS < abs(count) < math.inf:
            count /= 1000
        return count if math.isfinite(count) else math.nan
    try:
        moment = datetime.fromisoformat(value.strip().replace("/", "-").removesuffix(" UTC"))
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, AttributeError):
        raise Unusable(
            f"the time {shown(value)} is neither ISO 8601 (2024-01-31T09:00:00Z) nor a count since 1970; "
            "write it so, or set `time` to another field or to null"
        ) from None


def shown(value: Any) -> str:
    """A user's value for a message: short, and with no control characters."""
    text = json.dumps(value, ensure_ascii=False, default=str).encode(errors="replace").decode()
    return text if len(text) <= 60 else text[:59] + "…"


def plain(cells: list[Any]) -> list[Any]:
    """Parse the cells that are still JSON text. One that cannot be parsed becomes its `Unusable`."""
    kinds = set(map(type, cells))
    if msgspec.Raw not in kinds:
        return cells
    if len(kinds) == 1:
        try:
            return list(map(msgspec.json.decode, cells))
        except (ValueError, RecursionError):
            pass
    return [_plain(cell) if isinstance(cell, msgspec.Raw) else cell for cell in cells]


def _plain(cell: msgspec.Raw) -> Any:
    try:
        return parse(bytes(cell))
    except Unusable as problem:
        return problem
