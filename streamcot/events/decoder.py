"""Messages, table rows or Python dicts to a `Batch`, through the field mapping."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np

from streamcot.events import encoder
from streamcot.events.batch import Array, Batch, LabelEvent, RangeLabel, Records, Reject, Rows
from streamcot.events.binary import BinaryReader
from streamcot.events.columns import Frame
from streamcot.events.forms import LONE_KEY
from streamcot.events.hints import Hints
from streamcot.events.identity import hash_ids
from streamcot.events.keys import KeyReader
from streamcot.events.mapping import column, field_types, role_paths, starts
from streamcot.events.messages import Failures, MessageParser, Table
from streamcot.events.numeric import parse_numeric
from streamcot.events.roles import Origin, Roles
from streamcot.events.values import Cells, chosen, given, plain
from streamcot.events.views import Problem, ViewReader
from streamcot.events.wrappings import untyped
from streamcot.settings.fields import MAX_VIEWS, MESSAGE_KEY, Fields

_TRUE = (True, "true", "True", "TRUE", "1")
_NO_HASH, _NO_TIME = np.zeros(1, np.uint64), np.full(1, np.nan)

Messages = Sequence[bytes | None]


class Decoder:
    """Give each thread a decoder of its own."""

    def __init__(self, fields: Fields) -> None:
        self.fields = fields
        self._roles = Roles(fields)
        self._hints = Hints(fields)
        self._keys = KeyReader(fields.key_format)
        self._leads: dict[str, int] = {}
        self._binary = BinaryReader(fields)
        self._encoders = {name: encoder.load(view.encoder) for name, view in fields.views.items() if view.encoder}
        self._view_fields = starts([path for view in fields.views.values() for path in view.fields] or ["views"])
        self._names = list(field_types(fields)) if fields.views else []
        self._may_be_numeric = not (fields.views or fields.categories or "views" in starts(role_paths(fields)))
        self._needs_keys = MESSAGE_KEY in starts([*fields.id, fields.entity or ""])
        self._entity_names: dict[int, str] = {}
        self._unmet = {path: f"views.{name}" for name, view in fields.views.items() for path in view.fields}
        for role in ("time", "entity"):
            if role in fields.model_fields_set and (path := getattr(fields, role)):
                self._unmet[path] = role

    @cached_property
    def _parser(self) -> MessageParser:
        """Tables need none, and their columns may have names that it cannot take."""
        return MessageParser(field_types(self.fields), self._binary)

    def decode(
        self,
        messages: Messages,
        places: Array,
        keys: Messages | None = None,
        times: Array | None = None,
        labels_only: Array | bool = False,
        more: Table | None = None,
    ) -> Batch:
        """`times` are the messages' own, `labels_only` marks those of a labels topic, and `more` has further fields."""
        table, failures, matrices = self._parse(messages, keys)
        table |= more or {}
        if self._unmet:
            unmet = self._unmet.items()
            self._unmet = {path: name for path, name in unmet if not given(column(table, path, len(places))).any()}
        return self._batch(table, places, failures, self._origin(messages), times, labels_only, matrices)

    def identify(self, messages: Messages, keys: Messages | None = None) -> list[int | None]:
        """For each message, its id's hash if `decode` would make a record of it. No view is read."""
        table, failures, _ = self._parse(messages, keys)
        found = self._roles.sort(table, len(messages), failures, self._origin(messages))
        pairs = zip(hash_ids(found.ids).tolist(), found.is_record, strict=True)
        return [key if is_record else None for key, is_record in pairs]

    def decode_table(self, table: Table, places: Array, failures: Failures) -> Batch:
        """Rows of a CSV or Parquet file, as the cells of each column."""
        self._unmet = {}  # The header has shown that the fields are there.
        batch = self._batch(table, places, failures)
        lone = [view.fields[0] for view in self.fields.views.values() if view.kind == "object" and not view.fields[1:]]
        if len(lone) == 1 and LONE_KEY not in table:  # Show the column under its own name.
            names = {key: name for key, name in batch.names.items() if name.partition("=")[0] == LONE_KEY}
            batch.names.update({key: lone[0] + name.removeprefix(LONE_KEY) for key, name in names.items()})
        return batch

    def records(self, items: Sequence[Mapping[str, Any]]) -> Records:
        """Python dicts as records without ids: the mapping's fields if it names views, or else each view by name."""
        if len(items) == 1 and not self.fields.views and len(items[0]) <= MAX_VIEWS:
            reader = ViewReader(1, self._hints, self._leads)
            reader.read_one(items[0])
            views, problems = reader.finish()
            if problems:
                raise ValueError(min(problems)[1])
            return Records(_NO_HASH, _NO_TIME, views, _NO_HASH)
        table: Table = {name: _field(items, name) for name in self._names} or {"views": cast(Cells, items)}
        views, problems = self._views(table, len(items), {})
        times, untimed = self._roles.times(table, len(items), None)
        if problems or untimed:
            row, reason = min(problems + untimed)
            raise ValueError(f"record {row}: {reason}" if len(items) > 1 else reason)
        entities, self._entity_names = self._roles.entities(table, len(items))
        return Records(np.zeros(len(items), np.uint64), times, views, entities)

    def new_names(self) -> dict[int, str]:
        """By hash: the terms and keys that were first met since the last call or batch, and the last entities."""
        entities, self._entity_names = self._entity_names, {}
        return self._hints.vocabulary.new_names() | entities

    def _parse(self, messages: Messages, keys: Messages | None) -> tuple[Table, Failures, dict[str, Array] | None]:
        numeric = parse_numeric(messages, self._parser.wanted) if self._may_be_numeric else None
        table, failures = (numeric[0], {}) if numeric else self._parser.table(messages)
        if self._needs_keys:
            table[MESSAGE_KEY] = self._keys.values(keys or [None] * len(messages), self._parser)
        return table, failures, numeric[1] if numeric else None

    def _origin(self, messages: Sequence[Any]) -> Origin:
        binary = bool(self.fields.views and (self.fields.protobuf or self.fields.schema_registry))
        return Origin(
            lambda row: self._parser.value(messages[row]), lambda row: binary and self._binary.claims(messages[row])
        )

    def _batch(
        self,
        table: Table,
        places: Array,
        failures: Failures,
        origin: Origin | None = None,
        times: Array | None = None,
        labels_only: Array | bool = False,
        matrices: dict[str, Array] | None = None,
    ) -> Batch:
        count = len(places)
        found = self._roles.sort(table, count, failures, origin, labels_only)
        keys, afters, labelled = hash_ids(found.ids), np.cumsum(found.is_record), list(found.labels)
        times, untimed = self._roles.times(table, count, times)
        entities, self._entity_names = self._roles.entities(table, count)
        problems = [(row, "time", reason) for row, reason in untimed if row not in failures]

        def records_at(wanted: Array) -> Records:
            rows = np.flatnonzero(wanted)
            cells = {name: chosen(table[name], wanted) for name in self._view_fields & table.keys() if not matrices}
            ready = {name: chosen(matrix, wanted[found.has_views]) for name, matrix in (matrices or {}).items()}
            views, faults = self._views(cells, len(rows), ready)
            problems.extend((int(rows[row]), "view", reason) for row, reason in faults)
            return Records(keys[rows], times[rows], views, entities[rows])

        records = records_at(found.is_record)
        brings_views = np.zeros(count, bool)
        brings_views[labelled] = (found.has_views & ~found.is_record)[labelled]
        brought = records_at(brings_views) if brings_views.any() else Records()
        audits = column(table, self.fields.audit, count) if labelled else []
        facts = (keys, afters, places, times, np.cumsum(brings_views) * brings_views)
        events = []
        for row, key, after, place, time, nth in zip(labelled, *(f[labelled].tolist() for f in facts), strict=True):
            label, audit = found.labels[row], audits[row] is not None and untyped(audits[row]) in _TRUE
            record = brought.take(slice(nth - 1, nth)) if nth else None
            events.append(LabelEvent(key, label, after, place, None if time != time else time, audit, record))
        ranges = [
            RangeLabel(int(entities[row]), start, end, label, int(afters[row]), places[row].item())
            for row, (start, end, label) in found.ranges.items()
        ]
        problems += [(row, kind, reason) for row, (kind, reason) in failures.items()]
        rejects = [Reject(places[row].item(), kind, reason) for row, kind, reason in sorted(problems)]
        ids, places = list(chosen(found.ids, found.is_record)), places[found.is_record]
        return Batch(ids, places, records, events, rejects, self.new_names(), ranges, self._unmet, count)

    def _views(self, table: Table, count: int, matrices: dict[str, Any]) -> tuple[dict[str, Rows], list[Problem]]:
        reader = ViewReader(count, self._hints, self._leads)
        for name, matrix in matrices.items():
            reader.add_matrix(name, matrix)
        if not self.fields.views:
            reader.read_named(table.get("views", []))
        for name, view in self.fields.views.items():
            columns = [column(table, path, count) for path in view.fields]
            if view.encoder:
                reader.embed(name, columns, self._encoders[name])
            elif len(columns) == 1:
                reader.read(name, columns[0], view.kind)
            else:
                reader.read_several(name, view.fields, columns, view.kind)
        return reader.finish()


def batch_size(fields: Fields, usual: int) -> int:
    """How many messages to decode at once. A transformer takes milliseconds for each, and holds up all else."""
    models = [encoder.load(view.encoder) for view in fields.views.values() if view.encoder]
    return min([usual, *(512 if isinstance(model, encoder.StaticEncoder) else 64 for model in models)])


def _field(items: Sequence[Mapping[str, Any]], name: str) -> Cells:
    if isinstance(items, Frame):
        return list(plain(items.cells.get(name, [None] * len(items))))
    return [item.get(name) for item in items]
