"""What callers pass, as the dicts and labels that the decoder reads."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date
from typing import Any
from uuid import UUID

import msgspec
import numpy as np

from streamcot.api import frames
from streamcot.events.batch import Array, Label, Records
from streamcot.events.columns import Frame
from streamcot.events.identity import canonical, hash_entities
from streamcot.events.mapping import check_id, check_label
from streamcot.events.terms import is_prose
from streamcot.events.values import Unusable, seconds, shown

GATHERED = "columns"  # The view of loose numbers and categories, named as in a CSV file.
BARE = "x"  # The view of an array or a text that comes with no name.
_WHOLE = (list, dict, np.ndarray, tuple)
_TEXT = frozenset({str})
_NUMBERS = frozenset({int, float, bool, np.float64, np.float32, np.int64, np.int32, np.bool_})
_LOOSE = _NUMBERS | {str, type(None)}


def row(x: Any) -> Mapping[str, Any]:
    if type(x) is dict or isinstance(x, Mapping):  # River's transformers also name features by numbers and tuples.
        return x if _TEXT.issuperset(map(type, x)) else {str(name): value for name, value in x.items()}
    if isinstance(x, str | list | tuple | np.ndarray):
        return {BARE: x}
    if hasattr(x, "to_dict") and x.ndim == 1:
        return dict(zip(map(str, x.index), _cells(x), strict=True))
    raise TypeError(f"a record is a dict, an array or a text, and not {type(x).__name__}")


def content(record: Mapping[str, Any]) -> bytes | None:
    """Bytes that tell whether a record is the same as another, or as it was; None if it is of unusual types."""
    try:
        return _PACKER.encode(record)
    except (TypeError, ValueError, OverflowError, RecursionError):
        return None


def rows(xs: Any) -> Sequence[Mapping[str, Any]]:
    """The records in a data frame, in a dict with a column for each view, or in any other collection."""
    if frames.is_frame(xs) or isinstance(xs, Mapping):
        columns = {str(name): _column(column) for name, column in frames.columns(xs)}
        if len(lengths := {len(column): name for name, column in columns.items()}) > 1:
            counts = ", ".join(f'{length:,} in "{name}"' for length, name in lengths.items())
            raise ValueError(f"the views have different numbers of records: {counts}")
        return Frame(columns)
    return list(map(row, _cells(xs)))


def as_views(records: Sequence[Mapping[str, Any]], views: Iterable[str]) -> Sequence[Mapping[str, Any]]:
    """Gather each record's loose numbers and categories into one view. A name that has been a view stays one."""
    known, found = set(views), []
    if isinstance(records, Frame):
        if all(name in known or isinstance(cells, Frame) for name, cells in records.cells.items()):
            return records
        loose = (isinstance(cells, np.ndarray) or _are_loose(cells) for cells in records.cells.values())
        if known.isdisjoint(records.cells) and all(loose):
            return Frame({GATHERED: records})
    for record in records:
        if not known.issuperset(record):
            record = _gathered(record, known)
            known.update(name for name, value in record.items() if value is not None)
        found.append(record)
    return found


def require_mapped(given: Sequence[Mapping[str, Any]], records: Records, paths: list[str]) -> None:
    """Refuse a record that has fields but none of the views'. One whose views are null is served from the priors."""
    viewless = np.ones(len(given), bool)
    for view in records.views.values():
        viewless &= ~view.present
    for number in viewless.nonzero()[0].tolist():
        if (record := given[number]) and not any(_has(record, path) for path in paths):
            place = f"record {number}: " if len(given) > 1 else ""
            has = "this is a bare value" if record.keys() == {BARE} else f"this has {shown(list(record))}"
            expected = ", ".join(map(shown, paths[:30])) + ", …" * (len(paths) > 30)
            raise ValueError(f"{place}no view was found: the `views` setting expects a dict with {expected}, and {has}")


def label(y: Any, no_label: Collection[str]) -> Label | None:
    """`no_label` has the canonical spellings of those that stand for none."""
    y = y.item() if isinstance(y, np.generic) else y
    if y is None or (isinstance(y, str | float) and (y == "" or y != y)):
        return None
    if problem := check_label(y):
        raise ValueError(problem.partition("; name")[0])
    return None if no_label and canonical(y) in no_label else y


def for_each(values: Any, count: int, what: str) -> list[Any]:
    """A batch's labels, entities or times."""
    found = [None] * count if values is None else _cells(values)
    if len(found) != count:
        raise ValueError(f"there are {count:,} records but {len(found):,} {what}; give None for a record that has none")
    return found


def entities(values: list[Any]) -> tuple[Array, dict[int, str]]:
    """Their hashes, 0 for a missing one, and their names by hash."""
    return hash_entities(list(map(_entity, values)))


def times(values: list[Any]) -> Array:
    """Unix seconds, NaN for a missing one."""
    try:
        return np.array([seconds(str(v) if isinstance(v, np.datetime64) else v) for v in map(_given, values)])
    except Unusable as problem:
        raise ValueError(str(problem).partition(";")[0]) from None


def _has(value: Any, path: str) -> bool:
    """Whether a dotted path leads to a field, or to a null on the way."""
    if not isinstance(value, Mapping):
        return True
    root, _, rest = path.partition(".")
    return path in value or (root in value and _has(value[root], rest))


def _entity(value: Any) -> Any:
    value = _given(value.item() if isinstance(value, np.generic) else list(value) if type(value) is tuple else value)
    if value is None or value == "":
        return None
    if not isinstance(value, str | int | float | list | UUID) or check_id(value, ""):
        raise ValueError(f"the entity {shown(value)} is not a short string, a number or a tuple of them")
    return str(value) if isinstance(value, UUID) else value


def _given(value: Any) -> Any:
    """None for NaN and NaT."""
    return None if isinstance(value, float | date | np.datetime64) and value != value else value


def _gathered(record: Mapping[str, Any], known: set[str]) -> Mapping[str, Any]:
    if known.isdisjoint(record) and _are_loose(record.values()):
        return {GATHERED: dict(record)}
    views = {
        name: value
        for name, value in record.items()
        if isinstance(value, _WHOLE)
        or (name != GATHERED and (name in known or (type(value) is str and is_prose(value))))
    }
    if len(views) == len(record) or (
        views and GATHERED not in known and _NUMBERS.isdisjoint(map(type, record.values()))
    ):
        return record  # A title of one word is still a text.
    loose = {name: value for name, value in record.items() if name not in views}
    return views | {GATHERED: {GATHERED: views[GATHERED], **loose} if GATHERED in views else loose}


def _are_loose(values: Collection[Any]) -> bool:
    """A quick test for numbers, nulls and single words."""
    kinds = set(map(type, values))
    return kinds <= _LOOSE and not (str in kinds and is_prose("".join([v for v in values if type(v) is str])))


def _column(column: Any) -> Any:
    """As `_cells`, but a frame and a series of floats stay whole."""
    if frames.is_frame(column):
        return rows(column)
    return column.to_numpy(np.float64) if hasattr(column, "iloc") and column.dtype in ("f4", "f8") else _cells(column)


def _cells(column: Any) -> list[Any]:
    """One value for each record. pandas has several spellings for a missing one."""
    if frames.is_frame(column):
        return list(rows(column))
    if hasattr(column, "iloc"):
        return (
            column.tolist()
            if column.dtype in (int, bool)
            else column.astype(object).where(column.notna(), None).tolist()
        )
    if hasattr(column, "to_pylist"):  # PyArrow's own values are no numbers or strings.
        return column.to_pylist()
    if isinstance(column, str) or not hasattr(column, "__iter__"):
        raise TypeError(f"a batch needs a value for each record, and not one {type(column).__name__}")
    plain = isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind != "M"
    return column.tolist() if plain else list(column)


def _array_content(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.hasobject:
        raise TypeError
    return value.dtype.str, value.tobytes()


_PACKER = msgspec.msgpack.Encoder(enc_hook=_array_content)
