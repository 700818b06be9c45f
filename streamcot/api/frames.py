"""Data frames of any library that River takes, such as pandas, Polars and PyArrow."""

from collections.abc import Iterable, Sequence
from typing import Any

from river.utils import dataframe

from streamcot.events.batch import Array


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns")


def columns(table: Any) -> Iterable[tuple[Any, Any]]:
    """The names and columns of a frame or a dict."""
    return (table if hasattr(table, "items") else dataframe.into_frame(table).to_dict(as_series=False)).items()


def series(values: Sequence[Any], like: Any) -> Any:
    return dataframe.to_native_series(values, name=None, like=dataframe.into_frame(like))


def frame(table: Array, names: Sequence[Any], like: Any) -> Any:
    return dataframe.to_native_frame(table, columns=names, like=dataframe.into_frame(like))
