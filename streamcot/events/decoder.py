"""Messages, table rows or Python dicts to a `Batch`, through the field mapping."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import compress
from operator import itemgetter
from typing import Any

import numpy as np
from msgspec import Raw

from streamcot.events.batch import Array, Batch, LabelEvent, Records, Reject, Rows
from streamcot.events.hashing import Vocabulary
from streamcot.events.identity import hash_ids
from streamcot.events.mapping import NULL, check_id, check_label, column, field_types, key_value
from streamcot.events.messages import Failures, MessageParser, Table
from streamcot.events.numeric import parse_numeric
from streamcot.events.values import Unusable, seconds, shown
from streamcot.events.views import Problem, ViewReader
from streamcot.settings.fields import MAX_VIEWS, MESSAGE_KEY, Fields


class Decoder:
    """What comes out for a message depends on that message alone. Give each thread a decoder of its own."""

    def __init__(self, fields: Fields) -> None:
        self.fields = fields
        self._vocabulary = Vocabulary(fields.categories)
        self._parser = MessageParser(field_types(fields), _registry(fields))
        self._encoders = {name: _encoder(view.encoder) for name, view in fields.views.items() if view.encoder}
        paths = [path for view in fields.views.values() for path in view.fields] or ["views"]
        self._view_fields = {*paths, *(path.partition(".")[0] for path in paths)}
        self._needs_keys = any(path.partition(".")[0] == MESSAGE_KEY for path in fields.id)

    def decode(
        self,
        messages: Sequence[bytes | None],
        places: Array,
        keys: Sequence[bytes | None] | None = None,
        times: Array | None = None,
        labels_only: Array | bool = False,
    ) -> Batch:
        """`times` are the messages' own, in seconds. `labels_only` marks those from a labels topic."""
        numeric = None if self.fields.views else parse_numeric(messages, self._parser.wanted)
        table, failures = (numeric[0], {}) if numeric else self._parser.table(messages)
        if self._needs_keys:
            table[MESSAGE_KEY] = [key_value(key, self._parser) for key in keys or [None] * len(messages)]
        return self._batch(table, places, failures, times, labels_only, messages, numeric[1] if numeric else None)

    def decode_table(self, table: Table, places: Array, failures: Failures) -> Batch:
        """Rows of a CSV or Parquet file, as a list of cells for each column."""
        return self._batch(table, places, failures, None, False, None)

    def records(self, items: Sequence[Mapping[str, Any]]) -> Records:
        """Python dicts as records without ids: the mapping's fields if it names views, or else each view by name."""
        names = field_types(self.fields) if self.fields.views else ()
        table: Table = {name: [item.get(name) for item in items] for name in names} or {"views": list(items)}
        views, problems = self._views(table, len(items))
        times = self._times(table, len(items), None, problems)
        self._vocabulary.new_names()
        if problems:
            row, reason = min(problems)
            raise ValueError(f"record {row}: {reason}" if len(items) > 1 else reason)
        return Records(np.zeros(len(items), np.uint64), times, views)

    def _batch(
        self,
        table: Table,
        places: Array,
        failures: Failures,
        times: Array | None,
        labels_only: Array | bool,
        messages: Sequence[bytes | None] | None,
        matrices: dict[str, Array] | None = None,
    ) -> Batch:
        count = len(places)
        labels = self._labels(table, count, failures)
        has_views = self._has_views(table, count)
        is_record = has_views.copy()
        for row in np.flatnonzero(~has_views).tolist():
            if row not in labels and row not in failures:
                is_record[row] = messages is None or self._is_blank_record(messages[row], row, failures)
        ids = self._ids(table, count, failures)
        is_record &= np.logical_not(labels_only)
        is_record[list(failures)] = False
        keys = hash_ids(ids)
        untimed: list[Problem] = []
        times = self._times(table, count, times, untimed)
        problems = [(row, "time", reason) for row, reason in untimed if row not in failures]

        def records_at(wanted: Array) -> Records:
            rows, chosen = np.flatnonzero(wanted), wanted.tolist()
            chosen_cells = {name: list(compress(table[name], chosen)) for name in self._view_fields & table.keys()}
            views, faults = self._views(chosen_cells, len(rows), matrices)
            problems.extend((int(rows[row]), "view", reason) for row, reason in faults)
            return Records(keys[rows], times[rows], views)

        records = records_at(is_record)
        labelled = [row for row in labels if row not in failures]
        brings_views = np.zeros(count, bool)
        brings_views[labelled] = (has_views & ~is_record)[labelled]
        brought = records_at(brings_views) if brings_views.any() else Records()
        audits = column(table, self.fields.audit, count)
        facts = (keys, np.cumsum(is_record), places, times, np.cumsum(brings_views) * brings_views)
        events = [
            LabelEvent(
                key,
                labels[row],
                after,
                place,
                None if math.isnan(time) else time,
                audits[row] in (True, "true", "True", "TRUE", "1"),
                brought.take(slice(nth - 1, nth)) if nth else None,
            )
            for row, key, after, place, time, nth in zip(labelled, *(f[labelled].tolist() for f in facts), strict=True)
        ]
        problems += [(row, kind, reason) for row, (kind, reason) in failures.items()]
        rejects = [Reject(places[row].item(), kind, reason) for row, kind, reason in sorted(problems)]
        ids = list(compress(ids, is_record.tolist()))
        self._vocabulary.new_names()
        return Batch(ids, places[is_record], records, events, rejects)

    def _ids(self, table: Table, count: int, failures: Failures) -> list[Any]:
        parts = [column(table, path, count) for path in self.fields.id]
        for path, cells in zip(self.fields.id, parts, strict=True):
            if set(map(type, cells)) <= {str, int} and "" not in cells:
                continue
            for row, cell in enumerate(cells):
                if problem := check_id(cell, path):
                    failures.setdefault(row, ("id", problem))
                    cells[row] = ""
        return parts[0] if len(parts) == 1 else list(map(list, zip(*parts, strict=True)))

    def _labels(self, table: Table, count: int, failures: Failures) -> dict[int, Any]:
        cells = column(table, self.fields.label, count)
        labels = {row: cell for row, cell in enumerate(cells) if cell is not None and cell != "" and cell == cell}
        for row, label in labels.items():
            if problem := check_label(label):
                failures.setdefault(row, ("label", problem))
        return labels

    def _times(self, table: Table, count: int, own: Array | None, problems: list[Problem]) -> Array:
        times = np.full(count, np.nan) if own is None else np.array(own, np.float64)
        cells = column(table, self.fields.time, count) if self.fields.time else []
        if cells.count(None) == len(cells):
            return times
        for row, cell in enumerate(cells):
            try:
                if not math.isnan(time := seconds(cell)):
                    times[row] = time
            except Unusable as problem:
                problems.append((row, str(problem)))
        return times

    def _has_views(self, table: Table, count: int) -> Array:
        if not self.fields.views:
            return np.array([cell is not None for cell in table["views"]], bool)
        found = np.zeros(count, bool)
        for path in {path for view in self.fields.views.values() for path in view.fields}:
            cells = column(table, path, count)
            found |= np.array([c is not None and (type(c) is not Raw or c != NULL) for c in cells], bool)
            if found.all():
                break
        return found

    def _is_blank_record(self, message: bytes | None, row: int, failures: Failures) -> bool:
        """Tell what a message with no view and no label is: a record of nulls, a null label, or a mistake."""
        given: dict[str, Any] = {}
        with suppress(Unusable):
            given = self._parser.value(message)
        paths = [path for view in self.fields.views.values() for path in view.fields] or ["views"]
        if any(path in given or path.partition(".")[0] in given for path in paths):
            return True
        if self.fields.label not in given and self.fields.label.partition(".")[0] not in given:
            failures[row] = (
                "fields",
                f"no views under {shown(paths)} and no label under {shown(self.fields.label)}; the message has "
                f"{shown(list(given))}, so name its fields in the `views` and `label` settings",
            )
        return False

    def _views(
        self, table: Table, count: int, matrices: dict[str, Array] | None = None
    ) -> tuple[dict[str, Rows], list[Problem]]:
        reader = ViewReader(count, self._vocabulary)
        if matrices and count:
            for name, matrix in matrices.items():
                reader.add_matrix(name, matrix if len(matrix) == count else matrix[table["views"]])
        elif not self.fields.views:
            _read_named(reader, table["views"])
        for name, view in self.fields.views.items():
            columns = [column(table, path, count) for path in view.fields]
            if view.encoder:
                reader.embed(name, columns, self._encoders[name])
            elif len(columns) == 1:
                reader.read(name, columns[0], view.kind)
            else:
                reader.read_several(name, view.fields, columns, view.kind)
        return dict(sorted(reader.views.items())), reader.problems


def _read_named(reader: ViewReader, cells: list[Any]) -> None:
    """Read the `views` objects of the contract's shape."""
    if cells and all(cells) and set(map(len, cells)) == {len(cells[0])} and len(cells[0]) <= MAX_VIEWS:
        with suppress(KeyError):
            for name, values in {name: list(map(itemgetter(name), cells)) for name in cells[0]}.items():
                reader.read(name, values)
            return
    found: dict[str, dict[int, Any]] = defaultdict(dict)
    for row, views in enumerate(cells):
        if views and len(views) > MAX_VIEWS:
            reader.problems.append((row, f"there are {len(views)} views; the limit is {MAX_VIEWS}"))
        elif views:
            for name, value in views.items():
                found[name][row] = value
    for name, by_row in found.items():
        reader.read(name, list(by_row.values()), rows=np.array(list(by_row)))


def _registry(fields: Fields) -> Any:
    if fields.schema_registry is None:
        return None
    from streamcot.events.registry import Registry

    return Registry(fields.schema_registry.get_secret_value()).read


def _encoder(model: str) -> Any:
    from streamcot.features.encoder import load

    return load(model)
