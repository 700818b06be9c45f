"""How the class mix of the latest predictions swings about its usual level.

Where classes come in runs, a swing says what comes next. Where inputs wander but the classes do not, it shows the
model's passing bias. Labels tell the referee which it is, and on a shuffled stream that it is neither.
"""

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array
from streamcot.learning.panel import pad_classes

LATEST = 64  # records
USUAL = 1000
KEPT = 64  # looks; a label that comes later than that says nothing of swings


class Swings(Struct):
    usual: Array = field(default_factory=lambda: np.empty(0, np.float32))  # (classes,) the mean prediction
    positions: list[int] = []  # from which each swing stood
    swings: list[Array] = []  # each (classes,), in log odds

    def see(self, probabilities: Array, applied: Array, end: int) -> None:
        """`applied` is the shift that these predictions were made with; it is undone, or it would feed itself."""
        classes = probabilities.shape[1]
        odds = probabilities[-LATEST:] * np.exp(-pad_classes(applied[:classes], classes))
        latest, usual = (odds / odds.sum(1, keepdims=True)).mean(0), pad_classes(self.usual, classes)
        self.usual = usual + (latest - usual) * np.float32(max(1 / (len(self.swings) + 1), LATEST / USUAL))
        swing = np.log((latest + 0.1 * self.usual + 1e-4) / (1.1 * self.usual + 1e-4))
        self.positions, self.swings = [*self.positions[1 - KEPT :], end], [*self.swings[1 - KEPT :], swing]

    def shift(self, tilt: float, classes: int) -> Array:
        return pad_classes(tilt * self.swings[-1] if self.swings else self.usual, classes)

    def at(self, positions: Array, classes: int) -> Array:
        """(n, classes) the swing that stood when each of these records was served."""
        looks = np.searchsorted(self.positions, positions, side="right")
        table = [np.empty(0, np.float32), *self.swings]
        return np.stack([pad_classes(table[look], classes) for look in looks.tolist()])
