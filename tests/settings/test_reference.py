"""The tables in docs/settings.md come from the settings' own docstrings."""

import ast
import inspect
import json
from itertools import groupby, pairwise
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic_core import to_jsonable_python

from streamcot.settings.loading import keys
from streamcot.settings.root import Settings
from streamcot.settings.section import Section
from tests.stored import assert_stored

PAGE = Path(__file__).parents[2] / "docs" / "settings.md"
MARKER = "<!-- `make generated` writes the rest of this page from the settings. -->\n"


def docstrings(section=Settings, above=()):
    """By key. Pydantic could read them, but it would do so at every start of the program."""
    found = {}
    for owner in section.__mro__:
        if issubclass(owner, Section):
            for field, after in pairwise(ast.parse(inspect.getsource(owner)).body[0].body):
                if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                    found[*above, field.target.id] = after.value.value
    for name, field in section.model_fields.items():
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, Section):
                found |= docstrings(kind, (*above, name))
    return found


def meaning(field, docstring):
    text = " ".join(docstring.split()).replace("|", "\\|")
    words = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    return text + (" One of " + ", ".join(f"`{word}`" for word in words) + "." if words else "")


def default(field):
    if field.is_required():
        return "required"
    value = to_jsonable_python(field.get_default(call_default_factory=True))
    return "" if value is None or isinstance(value, dict) or value == [] else f"`{json.dumps(value)}`".replace('"', "")


def page():
    fields, said = keys(), docstrings()
    meanings = {key: meaning(field, said[key]) for key, field in fields.items()}
    sections = {key[0] for key in fields if len(key) > 1}
    text = PAGE.read_text().partition(MARKER)[0] + MARKER
    for section, members in groupby(
        sorted(fields, key=lambda key: key[0] in sections), lambda k: k[0] in sections and k[0]
    ):
        text += f"\n## `{section}`\n\n{meanings[section,]}\n" if section else "\n## Top level\n"
        text += "\n| key | default | meaning |\n| --- | --- | --- |\n"
        for key in members:
            if key != (section,):
                text += f"| `{'.'.join(key[bool(section) :])}` | {default(fields[key])} | {meanings[key]} |\n"
    return text


def test_reference_is_up_to_date():
    assert_stored("docs/settings.md", page())
