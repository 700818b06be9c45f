"""Profiles the input from a sample of it: how each view was read, and what may have been misread."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamcot.events import checks, columnar
from streamcot.events.batch import Array, Batch, Dense, Label, Records, Rows, view_name
from streamcot.events.checks import ENOUGH, SEVERAL, Labelled, Warnings
from streamcot.events.columnar import Column
from streamcot.events.description import ColumnDescription, Description, InputWarning, ViewDescription
from streamcot.events.identity import ENTITY_BIT, canonical
from streamcot.events.sample import Sample
from streamcot.events.shapes import described
from streamcot.events.values import shown
from streamcot.settings.fields import MAX_VIEWS, Fields

log = logging.getLogger(__name__)

RUN = 4096  # records in a row, among which repeated ids are counted
MOST_NAMES = 100_000
MOST_COUNTED = 4096  # classes, and shapes of views
MOST_WARNINGS = 50


class Profile:
    """Call `see` with each batch as it is decoded, and `finish` at the end of a file. Nothing of it is stored.

    The sample is examined whenever half of it is new, which is ever more seldom, and for a new view or a class that
    looks like a placeholder. Each warning is logged once.
    """

    def __init__(self, fields: Fields, renames: Mapping[str, Label] | None = None, quiet: bool = False) -> None:
        self.description = Description()  # never changed in place, so that other threads may read it
        self._fields, self._quiet = fields, quiet
        self._renames = {canonical(old): canonical(new) for old, new in (renames or {}).items()}
        self._sample = Sample()
        self._views: Counter[str] = Counter()  # records, by `view_key`
        self._classes: Counter[tuple[Label, type]] = Counter()  # The type keeps True and 1 apart.
        self._labels = self._labels_examined = 0
        self._run = np.empty(0, np.uint64)
        self._repeats: list[InputWarning] = []
        self._names: dict[int, str] = {}
        self._unmet: Mapping[str, str] = {}
        self._columns: dict[str, tuple[list[ColumnDescription], int]] = {}  # by `view_key`, as last known
        self._logged: set[tuple[str, str]] = set()

    def see(self, batch: Batch, sampled: Array | None = None) -> None:
        """Of a fleet's records, only the `sampled` ones have come whole."""
        records = batch.records if sampled is None or sampled.all() else batch.records.take(np.flatnonzero(sampled))
        if batch.names and len(self._names) < MOST_NAMES:
            self._names.update(item for item in batch.names.items() if item[0] < ENTITY_BIT)
        views, classes = len(self._views), len(self._classes)
        if len(records):
            self._unmet = batch.unmet
            self._sample.add(records)
            _count(self._views, {key: int(np.count_nonzero(view.present)) for key, view in records.views.items()})
            if len(self._run) < RUN:
                self._run = np.concatenate([self._run, records.keys[:RUN]])
        if batch.labels:
            self._sample.add_labels(batch)
            self._labels += len(batch.labels)
            _count(self._classes, Counter((event.label, type(event.label)) for event in batch.labels))
        new_classes = islice(reversed(self._classes), len(self._classes) - classes)
        news = views < len(self._views) <= MAX_VIEWS or any(checks.is_placeholder(str(c)) for c, _ in new_classes)
        if news or self._sample.is_half_new or self._labels > 4 * self._labels_examined:
            self._examine(final=False)

    def next_file(self) -> None:
        """Rows that go by their number have the same ids in each."""
        self._repeats, self._run = self._repeats or list(checks.of_ids(self._run)), self._run[:0]

    def finish(self) -> Description:
        self._examine(final=True)
        return self.description

    @np.errstate(all="ignore")  # Users' numbers may overflow.
    def _examine(self, final: bool) -> None:
        records, drawn, labels = self._sample.take()
        labelled, classes = self._labelled(labels, drawn), Counter[str]()
        for (label, _), count in self._classes.items():
            classes[self._class(label)] += count
        if len(self._run) >= RUN or len(self._run) == self._sample.seen:
            self._repeats = list(checks.of_ids(self._run))
            self._run = self._run[:0] if len(self._run) >= RUN else self._run
        counts, views = dict(classes.most_common()), []
        warnings = [
            *self._of_unmet(final),
            *checks.of_classes(counts, placeholders=self._fields.no_label is None),
            *self._repeats,
            *checks.of_times(records.times),
            *_of_widths(records),
        ]
        for key in self._usual_shapes():
            if rows := records.views.get(key):
                warnings += [replace(w, view=view_name(key)) for w in self._of_view(key, rows, drawn, labelled)]
            views.append(self._described(key, rows, drawn))
        self.description = Description(self._sample.seen, views, counts, warnings[:MOST_WARNINGS])
        self._labels_examined = self._labels
        for warning in () if self._quiet else self.description.warnings:
            if (warning.kind, warning.subject) not in self._logged and len(self._logged) < MOST_COUNTED:
                self._logged.add((warning.kind, warning.subject))
                log.warning("%s", warning.message, extra={"kind": warning.kind})

    def _class(self, label: Label) -> str:
        return self._renames.get(spelling := canonical(label), spelling)

    def _labelled(self, labels: list[Label | None], drawn: int) -> Labelled:
        numbers: dict[Label | None, int] = {None: -1}
        classes = np.array([numbers.setdefault(label, len(numbers)) for label in labels], int)
        places = np.flatnonzero(classes[:drawn] >= 0)
        return Labelled(classes, interleaved=not len(places) or places[-1] - places[0] >= 2 * len(places))

    def _usual_shapes(self) -> list[str]:
        """By name, each view's commonest shape, and others that a tenth of the records have."""
        found: dict[str, list[str]] = defaultdict(list)
        for key, count in self._views.most_common():
            if not found[view_name(key)] or (count >= self._sample.seen / 10 and len(found[view_name(key)]) < 3):
                found[view_name(key)].append(key)
        return [key for name in sorted(list(found)[: 2 * MAX_VIEWS]) for key in found[name]]

    def _of_view(self, key: str, rows: Rows, drawn: int, labelled: Labelled) -> list[InputWarning]:
        name, columns = view_name(key), self._columns_of(key, rows, drawn)
        if leaks := list(checks.of_presence(name, rows.present, labelled)):
            return leaks
        found = list(checks.of_columns(name, columns, labelled))
        if isinstance(rows, Dense) or any(warning.kind == "leak" for warning in found):
            return found
        found += checks.of_text(name, rows, self._names) if key.startswith("text:") else ()
        return [*found, *checks.of_terms(name, rows, self._names, labelled)]

    def _columns_of(self, key: str, rows: Rows, drawn: int) -> list[Column]:
        if isinstance(rows, Dense):
            kind: columnar.Kind = "vector" if rows.values.shape[1] > 1 else "number"
            return [Column(view_name(key), kind, rows.present, columnar.of_array(rows))]
        columns = columnar.of_object(rows, self._names) if key.startswith("object:") else None
        if columns and (having := int(rows.present[:drawn].sum())):
            self._columns[key] = _described(columns, drawn, having)
        return columns or []

    def _described(self, key: str, rows: Rows | None, drawn: int) -> ViewDescription:
        name, shape, share = view_name(key), key.partition(":")[0], self._views[key] / self._sample.seen
        if shape == "object":
            return ViewDescription(name, "object", described(key), share, 0, *self._columns.get(key, ([], 0)))
        if shape == "text":
            return ViewDescription(name, "text", "text", share)
        values = rows.values[: rows.present[:drawn].sum()] if rows else np.empty(0)
        missing = float(np.isnan(values).sum() / max(values.size, 1))
        read_as = f"a vector of {described(key)}" if shape.isdecimal() and shape != "1" else described(key)
        return ViewDescription(name, "vector", read_as, share, missing)

    def _of_unmet(self, final: bool) -> Warnings:
        for path, setting in self._unmet.items() if final or self._sample.seen >= ENOUGH else ():
            message = f"no record has had {shown(path)}, which `{setting}` names; is it misspelt?"
            yield InputWarning("unmet", path, message)


def _count(counts: Counter[Any], more: Mapping[Any, int]) -> None:
    for key, count in more.items():
        if key in counts or len(counts) < MOST_COUNTED:
            counts[key] += count


def _described(columns: list[Column], drawn: int, having: int) -> tuple[list[ColumnDescription], int]:
    """Those that enough records have, and how many others there are. A key's numbers and categories make one."""
    numbers = {column.name: column.given for column in columns if column.kind == "number"}
    mixed = numbers.keys() & {column.name for column in columns if column.kind == "category"}
    found = []
    for column in columns:
        given, share = column.given, 0.0
        if column.name in mixed and column.kind == "number":
            continue
        if column.name in mixed and column.kind == "category":
            given = given | numbers[column.name]
            share = float(numbers[column.name].sum() / given.sum())
        # A key that few records have may be a value, as in a sparse vector, and the page has no login.
        if given.sum() >= min(SEVERAL, having / 2):
            size = column.values.shape[1] if column.kind == "vector" else len(column.spellings)
            missing = 1 - int(given[:drawn].sum()) / having
            found.append(ColumnDescription(column.name, column.kind, missing, size * (column.kind != "text"), share))
    return found, len(columns) - len(mixed) - len(found)


def _of_widths(records: Records) -> Warnings:
    widths: dict[str, Array] = defaultdict(lambda: np.zeros(len(records), int))
    for key, rows in records.views.items():
        if isinstance(rows, Dense):
            widths[view_name(key)][rows.present] = rows.values.shape[1]
    for name, found in widths.items():
        yield from checks.of_widths(name, found[found > 0])
