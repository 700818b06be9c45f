"""What callers pass, as the dicts and labels that the decoder reads."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from streamcot.events.batch import Label
from streamcot.events.mapping import check_label
from streamcot.events.terms import is_prose

GATHERED = "columns"  # The view of loose numbers and categories, named as in a CSV file.
BARE = "x"  # The view of an array or a text that comes with no name.
_WHOLE = (list, dict, np.ndarray, tuple)
_NUMBERS = frozenset({int, float, bool, np.float64, np.float32, np.int64, np.int32, np.bool_})


def row(x: Any) -> Mapping[str, Any]:
    if isinstance(x, Mapping):
        return x
    if isinstance(x, str | list | tuple | np.ndarray):
        return {BARE: x}
    if hasattr(x, "to_dict") and x.ndim == 1:
        return dict(zip(map(str, x.index), _cells(x), strict=True))
    raise TypeError(f"a record is a dict, an array or a text, and not {type(x).__name__}")


def content(record: Mapping[str, Any]) -> bytes | None:
    """Bytes that tell whether a record is the same as another, or as it was; None if it is of unusual types."""
    try:
        return msgspec.msgpack.encode(record, enc_hook=_array_content)
    except (TypeError, ValueError, OverflowError, RecursionError):
        return None


def rows(xs: Any) -> list[Mapping[str, Any]]:
    """The records in a data frame, in a dict with a column for each view, or in any other collection."""
    if hasattr(xs, "columns") or isinstance(xs, Mapping):
        columns = {str(name): _cells(column) for name, column in xs.items()}
        if len(lengths := {len(column): name for name, column in columns.items()}) > 1:
            counts = ", ".join(f'{length:,} in "{name}"' for length, name in lengths.items())
            raise ValueError(f"the views have different numbers of records: {counts}")
        return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    return list(map(row, _cells(xs)))


def as_views(records: Sequence[Mapping[str, Any]], views: Iterable[str]) -> list[Mapping[str, Any]]:
    """Gather each record's loose numbers and categories into one view. A name that has been a view stays one."""
    known, found = set(views), []
    for record in records:
        if not known.issuperset(record):
            record = _gathered(record, known)
            known.update(name for name, value in record.items() if value is not None)
        found.append(record)
    return found


def label(y: Any) -> Label | None:
    y = y.item() if isinstance(y, np.generic) else y
    if y is None or (isinstance(y, str | float) and (y == "" or y != y)):
        return None
    if problem := check_label(y):
        raise ValueError(problem.partition("; name")[0])
    return y


def labels(ys: Any, count: int) -> list[Label | None]:
    found = list(map(label, [None] * count if ys is None else _cells(ys)))
    if len(found) != count:
        raise ValueError(f"there are {count:,} records but {len(found):,} labels; give None for a record with no label")
    return found


def _gathered(record: Mapping[str, Any], known: set[str]) -> Mapping[str, Any]:
    kinds = set(map(type, record.values()))
    if kinds <= _NUMBERS and known.isdisjoint(record):
        return {GATHERED: dict(record)}
    views = {
        name: value
        for name, value in record.items()
        if isinstance(value, _WHOLE)
        or (name != GATHERED and (name in known or (type(value) is str and is_prose(value))))
    }
    if len(views) == len(record) or (views and GATHERED not in known and kinds.isdisjoint(_NUMBERS)):
        return record  # A title of one word is still a text.
    loose = {name: value for name, value in record.items() if name not in views}
    return views | {GATHERED: {GATHERED: views[GATHERED], **loose} if GATHERED in views else loose}


def _cells(column: Any) -> list[Any]:
    """One value for each record. pandas has several spellings for a missing one."""
    if hasattr(column, "columns"):
        return list(rows(column))
    if hasattr(column, "iloc"):
        return column.astype(object).where(column.notna(), None).tolist()
    if isinstance(column, str) or not hasattr(column, "__iter__"):
        raise TypeError(f"a batch needs a value for each record, and not one {type(column).__name__}")
    return column.tolist() if isinstance(column, np.ndarray) and column.ndim == 1 else list(column)


def _array_content(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.hasobject:
        raise TypeError
    return value.dtype.str, value.tobytes()
