"""What a migration works on: the stored JSON, in which a number stands for each array."""

from typing import Any

import numpy as np

Json = dict[str, Any]


class Arrays(list[np.ndarray]):
    """`arrays[node["notes"]]` reads one. Two fields may share an array, so add a new one and change none."""

    def add(self, array: np.ndarray) -> int:
        """The number to put in the tree."""
        self.append(array)
        return len(self) - 1
