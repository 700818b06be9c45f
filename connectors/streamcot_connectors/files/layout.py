"""Which columns of a CSV or Parquet file are the id, the label and the views."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Literal

from streamcot.errors import UserError
from streamcot.events.mapping import RANGE, starts
from streamcot.events.objects import has_words
from streamcot.events.terms import folded
from streamcot.events.values import shown
from streamcot.events.wrappings import unwrapped
from streamcot.settings.fields import MAX_VIEWS, Fields, View
from streamcot_connectors.files.parts import Part

Holds = Literal["numbers", "words", "text", "nested"]  # "words" are categories; "text" is prose.

OTHER_COLUMNS = "columns"  # The view that is made of those which belong to no other.
_NUMBERED = re.compile(r"(.+?)[-_. \[]?(\d+)\]?")
_INDEX = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # Row numbers that pandas and R write.
_UNLABELLED = ("NA", "N/A", "n/a", "na", "?", "-", ".")  # Each could be a class too, but hardly that of most rows.
log = logging.getLogger(__name__)


class Layout:
    """Makes fields of the columns, and maps them to views if the settings do not.

    A field is a column, or an array of numbered columns (`image_0`, `image_1`).
    """

    def __init__(
        self, file: str, columns: Mapping[str, Holds], fields: Fields, part: Part, sample: Callable[[str], list[Any]]
    ) -> None:
        """`sample` gives a column's first cells."""
        self._file, self._holds = file, {**dict.fromkeys(part.partition, "words"), **columns}
        paths = {role: path for role in ("label", "time", "entity", "audit") if (path := getattr(fields, role))}
        roles = {role: self._find(path) or path for role, path in paths.items()}
        ids = [self._find(path) or path for path in fields.id]
        taken = {*_among(self._holds, [*ids, *roles.values()]), *fields.ignore}
        free = [name for name in self._holds if name not in taken and not _INDEX.fullmatch(name)]
        self.arrays = self._arrays(free, fields)
        self.numbered = fields.id == ["id"] and not self._find("id")  # Rows go by their number.
        if free in ([], list(RANGE)) and self._find(fields.label) and (free or not self.numbered):  # Labels alone.
            self.numbered, views = False, {}
        else:
            needed = [(path, "id") for path in fields.id if not self.numbered]
            for path, role in needed + [(paths[role], role) for role in paths if role in fields.model_fields_set]:
                self._needed(path, role)
            views = {name: self._checked(name, view) for name, view in fields.views.items()}
            views = views or ({} if columns.get("views") == "nested" else self._views(free))
        no_label = fields.no_label
        if roles["label"] in columns and no_label is None:
            no_label = self._placeholders(sample(roles["label"]))
        self.fields = fields.model_copy(update={**roles, "id": ids, "views": views, "no_label": no_label})
        viewed = {path for view in views.values() for path in view.fields} or {"views"}
        self.arrays = {name: members for name, members in self.arrays.items() if name in viewed}
        self.roles = _among(columns, [*ids, *roles.values(), *(() if views else RANGE)])
        self.plain = _among(columns, viewed)
        if not self._find(self.fields.label):
            log.warning('%s has no column "label"; name the one with the labels in the `label` setting', file)

    def _placeholders(self, labels: list[Any]) -> list[Any]:
        found = [word for word in _UNLABELLED if labels.count(word) > len(labels) / 2]
        for word in found:
            log.warning(
                "%s has the label %s in most first rows, so it is no label; if it is a class, set `no_label: []`",
                self._file,
                shown(word),
            )
        return found

    def _find(self, path: str) -> str | None:
        """The path as the file spells it."""
        if path in self._holds or self._holds.get(path.partition(".")[0]) == "nested":
            return path
        return next((name for name in self._holds if folded(name) == folded(path)), None)

    def _needed(self, path: str, setting: str) -> str:
        if found := self._find(path):
            return found
        names = ", ".join(map(shown, list(self._holds)[:30])) + (", …" if len(self._holds) > 30 else "")
        raise UserError(f"{self._file} has no column {shown(path)}, which `{setting}` names; it has {names}")

    def _checked(self, name: str, view: View) -> View:
        within = [column for column in self._holds if [column.rpartition(".")[0]] == view.fields]
        if within and view.fields[0] not in {*self.arrays, *self._holds}:  # An object, spread over dotted columns.
            return view.model_copy(update={"fields": within, "kind": view.kind or "object"})
        paths = [path if path in self.arrays else self._needed(path, f"views.{name}") for path in view.fields]
        return view.model_copy(update={"fields": paths})

    def _arrays(self, free: list[str], fields: Fields) -> dict[str, list[str]]:
        runs: dict[str, dict[int, str]] = defaultdict(dict)
        for name in free:
            match = _NUMBERED.fullmatch(name)
            if match and self._holds[name] == "numbers" and name not in fields.categories:
                runs[match[1]].setdefault(int(match[2]), name)
        return {
            stem: [run[number] for number in sorted(run)]
            for stem, run in runs.items()
            if stem not in self._holds and len(run) > 1 and min(run) <= 1 and max(run) - min(run) == len(run) - 1
        }

    def _views(self, free: list[str]) -> dict[str, View]:
        in_arrays = {name for members in self.arrays.values() for name in members}
        views = {stem: View.model_construct(fields=[stem]) for stem in self.arrays}
        groups: dict[str, list[str]] = defaultdict(list)
        for name in free:
            prefix, dot, _ = name.removeprefix("views.").partition(".")
            if self._holds[name] in ("text", "nested"):
                views[name] = View.model_construct(fields=[name], kind="text" if self._holds[name] == "text" else None)
            elif name not in in_arrays:
                groups[prefix if dot else OTHER_COLUMNS].append(name)
        for prefix, members in list(groups.items()):
            if prefix != OTHER_COLUMNS and (len(members) == 1 or prefix in views):
                groups[OTHER_COLUMNS] += groups.pop(prefix)
        for prefix, members in groups.items():
            views[prefix + "_" * (prefix in views)] = View.model_construct(fields=members, kind="object")
        if not 0 < len(views) <= MAX_VIEWS:
            raise UserError(
                f"the columns of {self._file} make {len(views)} views, and 1 to {MAX_VIEWS} are needed; "
                "name them in the `views` setting"
            )
        return {name.removeprefix("views."): view for name, view in views.items()}


def is_written_out(strings: list[str]) -> bool:
    """Whether a sample of a column is mostly lists or objects, in JSON or another notation."""
    return sum(not isinstance(unwrapped(text), str) for text in strings[:20]) > len(strings[:20]) / 2


def holds_strings(strings: list[str]) -> Holds:
    """Prose is several words, and seldom the same."""
    if is_written_out(strings):
        return "nested"
    prose = list(filter(has_words, strings))
    return "text" if len(prose) > len(strings) / 2 and len(set(prose)) > len(prose) / 2 else "words"


def is_category(column: str, categories: Collection[str]) -> bool:
    return column in categories or column.rpartition(".")[2] in categories


def _among(columns: Iterable[str], paths: Iterable[str]) -> list[str]:
    return list(filter(starts(paths).__contains__, columns))
