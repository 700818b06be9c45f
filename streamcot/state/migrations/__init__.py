"""Upgrading what an older release stored, as it is read.

Each area's module may define `snapshot`, `release` and `report`, for the three things that are stored: the daemon's
state, a model on the fleet's model topic, and a scorer's report. Each is called with `(tree: Json, arrays: Arrays)`
and changes the tree in place. A field that is new and has a default needs nothing.

Index segments and `views/` files are bare arrays that are read in place. Their layout is the same in both formats;
a new one must take a new file suffix.
"""

import numpy as np

from streamcot.state.migrations import features, labelling, learning, monitoring, runtime
from streamcot.state.migrations.tree import Arrays, Json

AREAS = (features, monitoring, labelling, learning, runtime)
"""In the order that they run: each finds its own part where format 1 had it, since what holds it moves later."""

FORMAT_1_DTYPES = {
    "place": [("lane", "<i4"), ("offset", "<i8")],
    "served": [("label", "<i2"), ("twin", "<i2"), ("confidence", "<f4")],
}
"""The structured arrays that the fleet's messages gave by name."""


def from_format_1(name: str, tree: Json, stored: list[np.ndarray]) -> Arrays:
    root = name if name == "snapshot" else "report" if "mark" in tree else "release"
    arrays = Arrays(stored)
    for area in AREAS:
        if migrate := getattr(area, root, None):
            migrate(tree, arrays)
    return arrays
