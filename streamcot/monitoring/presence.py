"""How many records have a view, against how many usually do."""

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array
from streamcot.monitoring.alarms import Finding
from streamcot.monitoring.check import Check
from streamcot.monitoring.envelope import FIRST_LOOKS, FOR_GOOD, Envelope

WINDOW = 128
FLOOR = 0.15  # of all records


class Presence(Struct):
    had: Array = field(default_factory=lambda: np.empty(0, bool))  # (WINDOW,) which of the latest records had it
    share: float = 1.0  # of them
    usual: float = 1.0
    envelope: Envelope = field(default_factory=Envelope)

    @property
    def missing(self) -> bool:
        return self.envelope.episode is not None

    def watch(self, name: str, had: Array, check: Check) -> None:
        envelope, why = self.envelope, "is back"
        self.had = had[-WINDOW:] if len(had) >= WINDOW else np.concatenate([self.had, had])[-WINDOW:]
        self.share = int(np.count_nonzero(self.had)) / len(self.had)
        if len(self.had) < WINDOW:
            return
        # Coming more often is no fault.
        ceiling = 1.0 if envelope.bounds is None or envelope.looks < FIRST_LOOKS else envelope.bounds[1, 0]
        envelope.see(np.array([min(self.share, ceiling)]), FLOOR, check.now)
        if not envelope.score:
            self.usual += (self.share - self.usual) / min(envelope.looks, 16)
        if envelope.lasted(check.now, *FOR_GOOD):
            self.envelope, why = Envelope(), "has been missing for so long that this is now usual"
        if self.missing:
            message = f'View "{name}" is in {self.share:.0%} of the latest records; it is usually in {self.usual:.0%}.'
            check.board.sound("missing", name, Finding(self.usual - self.share, message))
        else:
            check.board.clear("missing", name, f'View "{name}" {why}.')
