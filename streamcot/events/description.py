"""How the input was read, for `check`, the summaries and the page. It holds no value that only a few records have."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from streamcot.events.columnar import Kind
from streamcot.events.values import shown

CLASSES_SHOWN = 30


class ColumnDescription(Struct, frozen=True):
    name: str
    kind: Kind
    missing: float  # the share of the view's records without it
    size: int = 0  # a vector's length, or how many categories or tags the sample has
    numbers: float = 0  # in a column of words and numbers, the share of its values that are numbers

    @property
    def read_as(self) -> str:
        unit = "number" if self.kind == "vector" else "value"
        kind = f"{self.kind} ({self.size:,} {unit}{'s' * (self.size != 1)})" if self.size else self.kind
        return f"{kind}, but a number in {percent(self.numbers)}" if self.numbers else kind


class ViewDescription(Struct, frozen=True):
    name: str
    kind: Literal["vector", "text", "object"]
    read_as: str  # the same in words, with a vector's length
    present: float  # the share of the records that have it
    missing: float = 0  # the share of a vector's numbers that are missing
    columns: list[ColumnDescription] = []  # an object's, by name
    rare_columns: int = 0  # further ones that few records have, whose names may be values


class InputWarning(Struct, frozen=True):
    """Something that may have been read otherwise than it was meant."""

    kind: str  # one of a few fixed words
    subject: str  # the view, column, class or setting
    message: str  # names it, with the likely cause and the way out; settings are between backticks
    view: str | None = None


class Description(Struct, frozen=True):
    records: int = 0  # read since the start of the process
    views: list[ViewDescription] = []
    classes: dict[str, int] = {}  # labels read, commonest class first
    warnings: list[InputWarning] = []

    def view_lines(self, among: str = "the records") -> Iterator[str]:
        for view in self.views:
            gaps = f"; {percent(view.missing)} of its numbers are missing" if view.missing else ""
            yield f"{shown(view.name)}: {view.read_as}, in {percent(view.present)} of {among}{gaps}"
            names = [shown(column.name) for column in view.columns]
            wide, wider = max(map(len, names), default=0), max([24, *(len(column.read_as) for column in view.columns)])
            for name, column in zip(names, view.columns, strict=True):
                yield f"  {name:{wide}}  {column.read_as:{wider}} {percent(column.missing):>4} missing"
            if view.rare_columns:
                yield f"  and {view.rare_columns:,} that few records have"

    def class_counts(self) -> str:
        counts = [f"{shown(name)} ({count:,})" for name, count in list(self.classes.items())[:CLASSES_SHOWN]]
        more = len(self.classes) - len(counts)
        return ", ".join(counts) + (f", and {more:,} more" if more else "")


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"
