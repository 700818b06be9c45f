"""The tables in docs/settings.md come from the settings' own docstrings."""

import json
from itertools import groupby
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic_core import to_jsonable_python

from streamcot.settings.loading import keys
from tests.stored import assert_stored

PAGE = Path(__file__).parents[2] / "docs" / "settings.md"
MARKER = "<!-- `make generated` writes the rest of this page from the settings. -->\n"


def meaning(field):
    text = " ".join(field.description.split()).replace("|", "\\|")
    words = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    return text + (" One of " + ", ".join(f"`{word}`" for word in words) + "." if words else "")


def default(field):
    if field.is_required():
        return "required"
    value = to_jsonable_python(field.get_default(call_default_factory=True))
    return "" if value is None or isinstance(value, dict) or value == [] else f"`{json.dumps(value)}`".replace('"', "")


def page():
    fields = keys()
    sections = {key[0] for key in fields if len(key) > 1}
    text = PAGE.read_text().partition(MARKER)[0] + MARKER
    for section, members in groupby(
        sorted(fields, key=lambda key: key[0] in sections), lambda k: k[0] in sections and k[0]
    ):
        text += f"\n## `{section}`\n\n{meaning(fields[section,])}\n" if section else "\n## Top level\n"
        text += "\n| key | default | meaning |\n| --- | --- | --- |\n"
        for key in members:
            if key != (section,):
                text += f"| `{'.'.join(key[bool(section) :])}` | {default(fields[key])} | {meaning(fields[key])} |\n"
    return text


def test_reference_is_up_to_date():
    assert_stored("docs/settings.md", page())
