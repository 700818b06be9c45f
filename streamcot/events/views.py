"""One view of many records: from the values that were sent to arrays, sorted by the shape that each has."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from streamcot.events import arrays
from streamcot.events.batch import Array, Dense, Rows, Sparse, only, view_key, view_name
from streamcot.events.columns import FEWEST_ROWS, Columns, Parsed, by_name, from_dicts, from_structs
from streamcot.events.encoder import Encoder
from streamcot.events.entries import Entries, hash_columns, hash_objects, hash_texts
from streamcot.events.forms import Shape, Shaped, as_text, bare, combined, shaped, text_lead
from streamcot.events.hints import Hints
from streamcot.events.objects import has_words, is_flat
from streamcot.events.terms import tokenized
from streamcot.events.values import MAX_VALUES, MAX_WIDTH, Cells, Unusable, any_given, chosen, given, plain, shown
from streamcot.events.wrappings import may_be_written_out, untyped
from streamcot.settings.fields import MAX_VIEWS

LONGEST_VIEW_NAME = 256
VOTERS = 64  # So many records of a batch have a say in whether a view of several fields is text.
_ONLY = np.ones(1, bool)

Problem = tuple[int, str]  # a row, and why its view was left out


class ViewReader:
    """Collects the views of `count` records. `leads` keeps each view's `text_lead` from one batch to the next."""

    def __init__(self, count: int, hints: Hints, leads: dict[str, int]) -> None:
        self.views: dict[str, Rows] = {}
        self.problems: list[Problem] = []
        self._all, self._hints, self._vocabulary, self._leads = np.arange(count), hints, hints.vocabulary, leads

    def read(self, name: str, cells: Any, kind: str | None = None, rows: Array | None = None) -> None:
        """Add a view from a frame or `Cells`, with one for each record or for each of `rows`."""
        rows, keys = self._all if rows is None else rows, self._hints.keys(name)
        code_key = self._hints.code_key(name) if keys.categories else None
        many = len(cells) >= FEWEST_ROWS
        if (isinstance(cells, np.ndarray) or (many and type(cells) is list)) and not (there := given(cells)).all():
            cells, rows = chosen(cells, there), rows[there]
        if name in self._hints.ignored or not len(cells):
            return
        may_be_objects = many and not code_key and kind in (None, "object")
        if not code_key and (matrix := arrays.matrix(cells, kind)) is not None:
            self.add_matrix(name, matrix, rows)
        elif may_be_objects and type(cells) is list and isinstance(cells[0], Parsed):
            self._add_columns(name, rows, from_structs(cells, keys))
        else:
            values = plain(cells)
            if may_be_objects and (columns := from_dicts(values, keys)):
                self._add_columns(name, rows, columns)
            else:
                self._sort(name, rows, values, lambda value: shaped(value, kind, keys, code_key))

    def read_named(self, cells: Any) -> None:
        """Add the views of records that each have them in one object, by name."""
        if columns := by_name(cells):
            for name, values in columns.items():
                self.read(name, values)
            return
        found: dict[str, dict[int, Any]] = defaultdict(dict)
        for row, views in enumerate(cells):
            if views and len(views) > MAX_VIEWS:
                self.problems.append((row, f"there are {len(views)} views; the limit is {MAX_VIEWS}"))
            elif views:
                for name, value in views.items():
                    found[name][row] = value
        for name, by_row in found.items():
            self.read(name, list(by_row.values()), rows=np.array(list(by_row)))

    def read_one(self, views: Mapping[str, Any]) -> None:
        """As `read_named` for the only record, with none of the steps that pay only for many."""
        for name, value in views.items():
            keys = self._hints.keys(name)
            if keys.categories or keys.ignored or type(value) in (list, np.ndarray):
                self.read(name, [value])
                continue
            try:
                shape, value = shaped(value, None, keys)
            except Unusable as problem:
                self._refuse(self._all, f"view {shown(name)}: {problem}")
            else:
                self._add(name, shape, self._all, [value])

    def read_several(self, name: str, paths: Sequence[str], columns: Sequence[Cells], kind: str | None) -> None:
        """Add a view that is made of several fields."""
        keys = self._hints.keys(name)
        names = [path.removeprefix("views.").removeprefix(f"{name}.") for path in paths]  # As in the default shape.
        columns = [cells for key, cells in zip(names, columns, strict=True) if key not in keys.ignored]
        names = [key for key in names if key not in keys.ignored]
        if not names or name in self._hints.ignored:
            return
        is_text = kind is None and self._is_text(name, columns)
        if len(self._all) >= FEWEST_ROWS and not is_text and all(_is_simple(cells, kind) for cells in columns):
            there = any_given(columns)
            table = {key: chosen(cells, there) for key, cells in zip(names, columns, strict=True)}
            self._add_columns(name, self._all[there], table)
        else:
            form = partial(combined, names, kind=kind, is_text=is_text, keys=keys)
            self._sort(name, self._all, _by_record(columns, kind), form)

    def embed(self, name: str, columns: Sequence[Cells], model: Encoder) -> None:
        """Add a text view as the arrays that a sentence model makes of it, along with its words."""
        if name in self._hints.ignored:
            return
        for rows, texts in self._groups(name, self._all, _by_record(columns, "text"), as_text).values():
            words = Sparse(np.ones(len(rows), bool), *hash_texts(list(map(tokenized, texts)), self._vocabulary))
            self.views[view_key(name, model.shape)] = Dense(self._present(rows), arrays.finite(model(texts)), words)

    def add_matrix(self, name: str, matrix: Array, rows: Array | None = None) -> None:
        rows, width = self._all if rows is None else rows, matrix.shape[1]
        if width > MAX_WIDTH:
            self._refuse(rows, f"view {shown(name)} has {width:,} numbers; the limit is {MAX_WIDTH:,}")
        elif matrix.size and name not in self._hints.ignored:
            self._keep(name, width, Dense(self._present(rows), self._hints.numbers(name, matrix)))

    def finish(self) -> tuple[dict[str, Rows], list[Problem]]:
        """The views by key, without those that take a record past the limit on its values."""
        views = dict(sorted(self.views.items()))
        if sum([view.values.size for view in views.values()]) <= MAX_VALUES:
            return views, self.problems
        totals = np.zeros(len(self._all), int)
        for key, view in list(views.items()):
            sizes = np.zeros_like(totals)
            sizes[view.present] = view.values.shape[1] if isinstance(view, Dense) else np.diff(view.starts)
            if (over := totals + sizes > MAX_VALUES).any():
                reason = f"view {shown(view_name(key))} takes the record past {MAX_VALUES:,} values in all its views"
                self._refuse(np.flatnonzero(over), reason)
                views[key] = only(view, view.present & ~over)
            totals += sizes * ~over
        return {key: view for key, view in views.items() if view.present.any()}, self.problems

    def _add_columns(self, name: str, rows: Array, columns: Columns) -> None:
        if columns and len(rows):
            self._add_object(name, rows, hash_columns(columns, self._vocabulary))

    def _keep(self, name: str, shape: Shape, view: Rows) -> None:
        if len(str(name)) > LONGEST_VIEW_NAME:  # It is repeated in predictions, alarms and metrics.
            reason = f"the name of view {shown(name)} is longer than {LONGEST_VIEW_NAME} characters"
            self._refuse(np.flatnonzero(view.present), reason)
        else:
            self.views[view_key(name, shape)] = view

    def _refuse(self, rows: Array, reason: str) -> None:
        self.problems += [(row, reason) for row in rows.tolist()]

    def _is_text(self, name: str, columns: Sequence[Cells]) -> bool:
        """Most records decide for all, so that a title such as 1984, or a null price, does not change the shape."""
        if any(isinstance(cells, np.ndarray) for cells in columns):
            lead = -VOTERS
        else:
            lead = self._leads.get(name, 0) + text_lead(_by_record([cells[:VOTERS] for cells in columns], None))
        self._leads[name] = max(-VOTERS, min(lead, VOTERS))
        return lead >= 0

    def _sort(self, name: str, rows: Array, cells: list[Any], form: Callable[[Any], Shaped]) -> None:
        for shape, (its_rows, values) in self._groups(name, rows, cells, form).items():
            self._add(name, shape, np.array(its_rows), values)

    def _groups(
        self, name: str, rows: Array, cells: list[Any], form: Callable[[Any], Shaped]
    ) -> dict[Shape, tuple[list[int], list[Any]]]:
        groups: dict[Shape, tuple[list[int], list[Any]]] = defaultdict(lambda: ([], []))
        for row, cell in zip(rows.tolist(), cells, strict=True):
            try:
                shape, value = form(cell)
            except Unusable as problem:
                self.problems.append((row, f"view {shown(name)}: {problem}"))
                continue
            if shape:
                groups[shape][0].append(row)
                groups[shape][1].append(value)
        return groups

    def _add(self, name: str, shape: Shape, rows: Array, values: list[Any]) -> None:
        if shape == "text":
            self._keep(name, shape, Sparse(self._present(rows), *hash_texts(values, self._vocabulary)))
        elif shape == "object":
            self._add_object(name, rows, hash_objects(values, self._vocabulary))
        elif shape:
            self.add_matrix(name, np.array(values), rows)

    def _add_object(self, name: str, rows: Array, entries: Entries) -> None:
        self._keep(name, "object", self._hints.entries(name, Sparse(self._present(rows), *entries)))

    def _present(self, rows: Array | list[int]) -> Array:
        if len(self._all) == 1:
            return _ONLY
        present = np.zeros(len(self._all), bool)
        present[rows if len(rows) < len(present) else ...] = True
        return present


def _by_record(columns: Sequence[Cells], kind: str | None) -> list[Any]:
    """The fields of each record, out of their wrappings."""
    unwrap = untyped if kind == "object" else lambda cell: bare(cell, kind)
    return list(zip(*(map(unwrap, plain(cells)) for cells in columns), strict=True))


def _is_simple(cells: Cells, kind: str | None) -> bool:
    """Whether a field of a view that is made of several holds nothing but an object's numbers and categories."""
    if kind not in (None, "object"):
        return False
    if isinstance(cells, np.ndarray):
        return cells.ndim == 1
    if not is_flat(cells):
        return False
    strings = () if kind else (cell for cell in set(cells) if isinstance(cell, str))
    return not any(has_words(cell) or may_be_written_out(cell) for cell in strings)
