"""What each message is, by the fields that are not views: a record, a label, both, or of no use."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from msgspec import Struct

from streamcot.events import mapping
from streamcot.events.batch import Array, Label
from streamcot.events.columns import FEWEST_ROWS
from streamcot.events.identity import canonical, hash_entities
from streamcot.events.mapping import RANGE, are_plain_ids, check_id, column, starts
from streamcot.events.messages import Failures, Table
from streamcot.events.values import Unusable, all_seconds, any_given, plain, seconds, shown
from streamcot.events.wrappings import untyped
from streamcot.settings.fields import MESSAGE_KEY, Fields


class Sorted(Struct, frozen=True):
    """n messages. Each is a record, has a label or a range, or is among the failures."""

    ids: list[Any]  # (n,)
    labels: dict[int, Label]  # by row
    ranges: dict[int, tuple[float, float, Label]]
    has_views: Array  # (n,) bool
    is_record: Array  # (n,) bool


class Origin(Struct, frozen=True):
    """The messages behind a table, for the few rows whose mapped fields leave doubt."""

    held: Callable[[int], Any]  # a row's whole message
    is_binary: Callable[[int], bool]


class Roles:
    def __init__(self, fields: Fields) -> None:
        self._fields = fields
        self._no_label = {canonical(label) for label in fields.no_label or ()}
        paths = [path for view in fields.views.values() for path in view.fields] or ["views"]
        # A label may have the id, time and entity too, so these make no record of it, even if they are part of a view.
        self._views = [path for path in paths if path not in (*fields.id, fields.time, fields.entity)] or paths

    def sort(
        self, table: Table, count: int, failures: Failures, origin: Origin | None, labels_only: Array | bool = False
    ) -> Sorted:
        """Adds to `failures`. `labels_only` marks the messages of a labels topic."""
        labels = self._labels(table, count, failures)
        columns = [column(table, path, count) for path in self._views]
        has_views = any_given(columns)
        for row in filter(origin.is_binary, labels) if origin else ():  # Protobuf has no way to leave a field out.
            has_views[row] = any(plain(cells[row : row + 1])[0] not in (None, "", [], {}) for cells in columns)
        is_record = has_views & np.logical_not(labels_only)
        for row in np.flatnonzero(~is_record).tolist():
            if row not in labels and row not in failures:
                failure = origin and self._fault(origin, row, np.broadcast_to(labels_only, count)[row])
                failures.update({row: failure} if failure else {})
                is_record[row] = True
        ranges = self._ranges(table, [row for row in labels if not has_views[row]], labels, count, failures)
        ids = self._ids(table, count, failures, ranges)
        is_record[list(failures)] = False
        for row in [*failures, *ranges]:
            labels.pop(row, None)
        return Sorted(ids, labels, ranges, has_views, is_record)

    def times(self, table: Table, count: int, own: Array | None) -> tuple[Array, list[tuple[int, str]]]:
        """(n,) seconds, the message's `own` where the field has none, and the rows whose field is unreadable."""
        times, problems = np.full(count, np.nan) if own is None else np.array(own, np.float64), []
        cells = list(column(table, self._fields.time, count)) if self._fields.time else []
        if cells.count(None) == len(cells):
            return times, []
        if len(cells) >= FEWEST_ROWS and (found := all_seconds(cells)) is not None:
            return np.where(np.isnan(found), times, found), []
        for row, cell in enumerate(cells):
            try:
                if not math.isnan(time := seconds(untyped(cell))):
                    times[row] = time
            except Unusable as problem:
                problems.append((row, str(problem)))
        return times, problems

    def entities(self, table: Table, count: int) -> tuple[Array, dict[int, str]]:
        cells = plain(column(table, path, count)) if (path := self._fields.entity_path) else []
        if cells.count(None) == len(cells):
            return np.zeros(count, np.uint64), {}
        return hash_entities(cells if are_plain_ids(cells) else list(map(mapping.as_entity, cells)))

    def _ids(self, table: Table, count: int, failures: Failures, ranges: dict[int, Any]) -> list[Any]:
        parts = [list(plain(column(table, path, count))) for path in self._fields.id]
        for path, cells in zip(self._fields.id, parts, strict=True):
            for row, cell in () if are_plain_ids(cells) else enumerate(cells):
                if problem := check_id(cell, path):
                    cells[row] = ""
                    if row not in ranges:
                        failures.setdefault(row, ("id", problem))
        return parts[0] if len(parts) == 1 else list(map(list, zip(*parts, strict=True)))

    def _labels(self, table: Table, count: int, failures: Failures) -> dict[int, Label]:
        labels: dict[int, Label] = {}
        spelt: dict[str, Label] = {}
        for row, cell in enumerate(column(table, self._fields.label, count)):
            if cell is None:
                continue
            try:
                if type(cell) is not str:
                    label = mapping.as_label(cell, self._no_label)
                elif (label := spelt.get(cell)) is None:
                    label = spelt[cell] = mapping.as_label(cell, self._no_label)
            except Unusable as problem:
                failures.setdefault(row, ("label", str(problem)))
            else:
                if label is not None:
                    labels[row] = label
        return labels

    def _ranges(
        self, table: Table, rows: Sequence[int], labels: dict[int, Label], count: int, failures: Failures
    ) -> dict[int, tuple[float, float, Label]]:
        """Among labels that come alone, those that have a start or an end, and no id in the message itself."""
        ends = [table[name] for name in RANGE if name in table] if rows else []
        ends = [plain(cells) for cells in ends if not isinstance(cells, list) or cells.count(None) < count]
        if not ends:
            return {}
        rows = [row for row in rows if any(cells[row] is not None for cells in ends) and row not in failures]
        own = [path for path in self._fields.id if MESSAGE_KEY not in starts([path])]
        ids, ranges = [plain(column(table, path, count)) for path in own] if rows else [], {}
        for row in rows:
            if not ids or any(cells[row] in (None, "") for cells in ids):
                try:
                    ranges[row] = *mapping.as_range(column(table, name, count)[row] for name in RANGE), labels[row]
                except Unusable as problem:
                    failures[row] = "label", str(problem)
        return ranges

    def _fault(self, origin: Origin, row: int, labels_only: bool) -> tuple[str, str] | None:
        """Why a message with no label and no view to answer is of no use; None for a record of nulls."""
        held: dict[str, Any] = {}
        with suppress(Unusable):
            held = origin.held(row)
        label, others = self._fields.label, held.keys() - starts(mapping.role_paths(self._fields))
        if not labels_only and not starts(self._views).isdisjoint(held):
            return None
        if not starts([label]).isdisjoint(held) and (labels_only or not others):
            return "tombstone", "a label that is null"
        has = f"the message has {shown(list(held))}"
        if labels_only:
            return "fields", f"no label under {shown(label)}; {has}, so name its field in the `label` setting"
        lacks = f"no views under {shown(self._views)} and no label under {shown(label)}"
        return "fields", f"{lacks}; {has}, so name its fields in the `views` and `label` settings"
