"""Files that are made from code and kept in the repository."""

import os
from pathlib import Path

ROOT = Path(__file__).parents[1]


def assert_stored(name, text):
    path = ROOT / name
    if os.environ.get("REGENERATE"):
        path.write_text(text, encoding="utf-8")
    assert path.read_text(encoding="utf-8") == text, f"{name} is out of date: run `make generated`"
