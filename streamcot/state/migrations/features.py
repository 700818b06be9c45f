"""From format 1 to format 2: texts get openings, so that old labels teach character pieces as new ones do."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from streamcot.state.migrations.tree import Arrays, Json

OPENING = 256


def snapshot(tree: Json, arrays: Arrays) -> None:
    """A text was only the hashes of its words. Their spellings were kept for alarms; their order was not."""
    words = {int(column): name.encode() for column, name in tree.get("shapes", {}).get("names", {}).items()}
    for rows in _texts(tree):
        spelled = [words.get(column) for column in arrays[rows["columns"]].tolist()]
        texts = [b" ".join(filter(None, spelled[a:b]))[:OPENING] for a, b in pairwise(arrays[rows["starts"]].tolist())]
        rows["openings"] = arrays.add(np.array(texts, "S"))


def _texts(node: Any) -> Iterator[Json]:
    """The rows of every text view, wherever records are kept."""
    if isinstance(node, list):
        for item in node:
            yield from _texts(item)
    elif isinstance(node, dict):
        for key, value in node.items():
            if key.startswith("text:") and isinstance(value, dict) and value.get("type") == "Sparse":
                yield value
            else:
                yield from _texts(value)
