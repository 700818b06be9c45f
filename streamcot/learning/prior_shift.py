"""Prior shift: the class mix of the latest predictions, in log odds against its usual level.

Where classes come in runs, a shift says what comes next. Where inputs wander but the classes do not, it shows the
model's passing bias. Stacking gives it a coefficient: above 0, below 0, or on a shuffled stream about 0.
"""

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array
from streamcot.scoring.model import pad_classes

LATEST = 64  # records
USUAL = 1000
KEPT = 64  # checks; a label that comes later than that says nothing of shifts


class PriorShift(Struct):
    usual: Array = field(default_factory=lambda: np.empty(0, np.float32))  # (classes,) the mean prediction
    positions: list[int] = []  # from which each shift stood
    shifts: list[Array] = []  # each (classes,), in log odds

    def see(self, probabilities: Array, applied: Array, end: int) -> None:
        """`applied` is the bias that these predictions were made with; it is undone, or it would feed itself."""
        classes = probabilities.shape[1]
        odds = probabilities[-LATEST:] * np.exp(-pad_classes(applied[:classes], classes))
        latest, usual = (odds / odds.sum(1, keepdims=True)).mean(0), pad_classes(self.usual, classes)
        self.usual = usual + (latest - usual) * np.float32(max(1 / (len(self.shifts) + 1), LATEST / USUAL))
        shift = np.log((latest + 0.1 * self.usual + 1e-4) / (1.1 * self.usual + 1e-4))
        self.positions, self.shifts = [*self.positions[1 - KEPT :], end], [*self.shifts[1 - KEPT :], shift]

    def bias(self, coefficient: float, classes: int) -> Array:
        return pad_classes(coefficient * self.shifts[-1] if self.shifts else np.zeros(0, np.float32), classes)

    def at(self, positions: Array, classes: int) -> Array:
        """(n, classes) the shift that stood when each of these records was served."""
        checks = np.searchsorted(self.positions, positions, side="right")
        table = [np.empty(0, np.float32), *self.shifts]
        return np.stack([pad_classes(table[check], classes) for check in checks.tolist()])
