"""Messages, table rows or Python dicts to a `Batch`, through the field mapping."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np

from streamcot.events.batch import Array, Batch, LabelEvent, Records, Reject, Rows
from streamcot.events.hashing import Vocabulary
from streamcot.events.identity import hash_entities, hash_ids
from streamcot.events.mapping import (
    LONGEST_ID,
    check_id,
    check_label,
    column,
    field_types,
    is_entity,
    key_value,
    starts,
)
from streamcot.events.messages import Failures, MessageParser, Table
from streamcot.events.numeric import parse_numeric
from streamcot.events.values import Unusable, any_given, chosen, given, plain, seconds, shown
from streamcot.events.views import Problem, ViewReader
from streamcot.settings.fields import MAX_VIEWS, MESSAGE_KEY, Fields


class Decoder:
    """Give each thread a decoder of its own."""

    def __init__(self, fields: Fields) -> None:
        self.fields = fields
        self._vocabulary = Vocabulary(fields.categories)
        self._leads: dict[str, int] = {}
        self._registry = _registry(fields)
        self._encoders = {name: _encoder(view.encoder) for name, view in fields.views.items() if view.encoder}
        paths = [path for view in fields.views.values() for path in view.fields] or ["views"]
        self._view_fields = starts(paths)
        # A label may have the id, time and entity too, so these make no record of it, even if they are part of a view.
        self._paths = [path for path in paths if path not in (*fields.id, fields.time, fields.entity)] or paths
        self._needs_keys = MESSAGE_KEY in starts([*fields.id, fields.entity or ""])
        self._entity_names: dict[int, str] = {}
        # By path, the setting that names it: the fields of records that have been null or absent in every message.
        self.unmet = {path: f"views.{name}" for name, view in fields.views.items() for path in view.fields}
        for role in ("time", "entity"):
            if role in fields.model_fields_set and (path := getattr(fields, role)):
                self.unmet[path] = role

    @cached_property
    def _parser(self) -> MessageParser:
        """Tables need none, and their columns may have names that it cannot take."""
        return MessageParser(field_types(self.fields), self._registry)

    def decode(
        self,
        messages: Sequence[bytes | None],
        places: Array,
        keys: Sequence[bytes | None] | None = None,
        times: Array | None = None,
        labels_only: Array | bool = False,
    ) -> Batch:
        """`times` are the messages' own, in seconds. `labels_only` marks those from a labels topic."""
        table, failures, matrices = self._parse(messages, keys)
        for path in list(self.unmet):
            if given(column(table, path, len(messages))).any():
                del self.unmet[path]
        return self._batch(table, places, failures, times, labels_only, messages, matrices)

    def identify(
        self, messages: Sequence[bytes | None], keys: Sequence[bytes | None] | None = None
    ) -> list[int | None]:
        """For each message, its id's hash if `decode` would make a record of it. No view is read."""
        table, failures, _ = self._parse(messages, keys)
        ids, _, _, is_record = self._classify(table, len(messages), failures, messages)
        return [key if wanted else None for key, wanted in zip(hash_ids(ids).tolist(), is_record, strict=True)]

    def decode_table(self, table: Table, places: Array, failures: Failures) -> Batch:
        """Rows of a CSV or Parquet file, as the cells of each column."""
        return self._batch(table, places, failures, None, False, None)

    def records(self, items: Sequence[Mapping[str, Any]]) -> Records:
        """Python dicts as records without ids: the mapping's fields if it names views, or else each view by name.

        In either form, an item may name its entity.
        """
        names = field_types(self.fields) if self.fields.views else ()
        table: Table = {name: [item.get(name) for item in items] for name in names} or {"views": list(items)}
        if not names and (entity := self.fields.entity_path) and any(entity in item for item in items):
            table[entity] = [item.get(entity) for item in items]
            table["views"] = [{name: view for name, view in item.items() if name != entity} for item in items]
        views, problems = self._views(table, len(items))
        times = self._times(table, len(items), None, problems)
        if problems:
            row, reason = min(problems)
            raise ValueError(f"record {row}: {reason}" if len(items) > 1 else reason)
        return Records(np.zeros(len(items), np.uint64), times, views, self._entities(table, len(items)))

    def new_names(self) -> dict[int, str]:
        """By hash: the terms and keys that were first met since the last call or batch, and the last entities."""
        entities, self._entity_names = self._entity_names, {}
        return self._vocabulary.new_names() | entities

    def _parse(
        self, messages: Sequence[bytes | None], keys: Sequence[bytes | None] | None
    ) -> tuple[Table, Failures, dict[str, Array] | None]:
        numeric = None if self.fields.views else parse_numeric(messages, self._parser.wanted)
        table, failures = (numeric[0], {}) if numeric else self._parser.table(messages)
        if self._needs_keys:
            table[MESSAGE_KEY] = [key_value(key, self._parser) for key in keys or [None] * len(messages)]
        return table, failures, numeric[1] if numeric else None

    def _classify(
        self, table: Table, count: int, failures: Failures, messages: Sequence[bytes | None] | None
    ) -> tuple[list[Any], dict[int, Any], Array, Array]:
        """The ids, the labels by row, which rows have views, and which are records."""
        labels = self._labels(table, count, failures)
        has_views = any_given([column(table, path, count) for path in self._paths])
        is_record = has_views.copy()
        for row in np.flatnonzero(~has_views).tolist():
            if row not in labels and row not in failures:
                is_record[row] = messages is None or self._is_blank_record(messages[row], row, failures)
        ids = self._ids(table, count, failures)
        is_record[list(failures)] = False
        return ids, labels, has_views, is_record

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
        ids, labels, has_views, is_record = self._classify(table, count, failures, messages)
        is_record &= np.logical_not(labels_only)
        keys = hash_ids(ids)
        untimed: list[Problem] = []
        times = self._times(table, count, times, untimed)
        entities = self._entities(table, count)
        problems = [(row, "time", reason) for row, reason in untimed if row not in failures]

        def records_at(wanted: Array) -> Records:
            rows = np.flatnonzero(wanted)
            if matrices:
                views, faults = self._arrays({name: chosen(m, wanted[has_views]) for name, m in matrices.items()})
            else:
                cells = {name: chosen(table[name], wanted) for name in self._view_fields & table.keys()}
                views, faults = self._views(cells, len(rows))
            problems.extend((int(rows[row]), "view", reason) for row, reason in faults)
            return Records(keys[rows], times[rows], views, entities[rows])

        records = records_at(is_record)
        labelled = [row for row in labels if row not in failures]
        brings_views = np.zeros(count, bool)
        brings_views[labelled] = (has_views & ~is_record)[labelled]
        brought = records_at(brings_views) if brings_views.any() else Records()
        audits = column(table, self.fields.audit, count) if labelled else []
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
        return Batch(list(chosen(ids, is_record)), places[is_record], records, events, rejects, self.new_names())

    def _ids(self, table: Table, count: int, failures: Failures) -> list[Any]:
        parts = [plain(column(table, path, count)) for path in self.fields.id]
        for path, cells in zip(self.fields.id, parts, strict=True):
            if _are_plain_ids(cells):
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
        cells = list(column(table, self.fields.time, count)) if self.fields.time else []
        if cells.count(None) == len(cells):
            return times
        for row, cell in enumerate(cells):
            try:
                if not math.isnan(time := seconds(cell)):
                    times[row] = time
            except Unusable as problem:
                problems.append((row, str(problem)))
        return times

    def _entities(self, table: Table, count: int) -> Array:
        cells = plain(column(table, path, count)) if (path := self.fields.entity_path) else []
        if cells.count(None) == len(cells):
            return np.zeros(count, np.uint64)
        if not _are_plain_ids(cells):
            cells = [cell if is_entity(cell) else None for cell in cells]
        hashes, self._entity_names = hash_entities(cells)
        return hashes

    def _is_blank_record(self, message: bytes | None, row: int, failures: Failures) -> bool:
        """Tell what a message with no view and no label is: a record of nulls, a null label, or a mistake."""
        held: dict[str, Any] = {}
        with suppress(Unusable):
            held = self._parser.value(message)
        if not starts(self._paths).isdisjoint(held):
            return True
        if starts([self.fields.label]).isdisjoint(held):
            failures[row] = (
                "fields",
                f"no views under {shown(self._paths)} and no label under {shown(self.fields.label)}; the message "
                f"has {shown(list(held))}, so name its fields in the `views` and `label` settings",
            )
        return False

    def _arrays(self, matrices: dict[str, Any]) -> tuple[dict[str, Rows], list[Problem]]:
        reader = ViewReader(len(next(iter(matrices.values()))), self._vocabulary, self._leads)
        for name, matrix in matrices.items():
            reader.add_matrix(name, matrix)
        return dict(sorted(reader.views.items())), reader.problems

    def _views(self, table: Table, count: int) -> tuple[dict[str, Rows], list[Problem]]:
        reader = ViewReader(count, self._vocabulary, self._leads)
        if not self.fields.views:
            _read_named(reader, list(table["views"]))
        for name, view in self.fields.views.items():
            columns = [column(table, path, count) for path in view.fields]
            if view.encoder:
                reader.embed(name, columns, self._encoders[name])
            elif len(columns) == 1:
                reader.read(name, columns[0], view.kind)
            else:
                reader.read_several(name, view.fields, columns, view.kind)
        return dict(sorted(reader.views.items())), reader.problems


def batch_size(fields: Fields, usual: int) -> int:
    """How many messages to decode at once. A sentence model takes milliseconds for each, and holds up all else."""
    return min(usual, 64) if any(view.encoder for view in fields.views.values()) else usual


def _are_plain_ids(cells: list[Any]) -> bool:
    kinds = set(map(type, cells))
    return kinds <= {int} or (kinds == {str} and "" not in cells and max(map(len, cells)) <= LONGEST_ID)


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
    from streamcot.events.encoder import load

    return load(model)
