"""How many records have a view, against how many usually do."""

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array
from streamcot.monitoring.alarms import AlarmSet, Finding
from streamcot.monitoring.baseline import FOR_GOOD, LASTING, Baseline

WINDOW = 128
FLOOR = 0.15  # of all records


class PresenceDetector(Struct):
    had: Array = field(default_factory=lambda: np.empty(0, bool))  # (WINDOW,) which of the latest records had it
    share: float = 1.0  # of them
    usual: float = 1.0
    baseline: Baseline = field(default_factory=Baseline)

    @property
    def missing(self) -> bool:
        return self.baseline.episode is not None

    def see(self, name: str, had: Array, alarms: AlarmSet) -> None:
        baseline, now, why = self.baseline, alarms.now, "is back"
        self.had = had[-WINDOW:] if len(had) >= WINDOW else np.concatenate([self.had, had])[-WINDOW:]
        self.share = int(np.count_nonzero(self.had)) / len(self.had)
        if len(self.had) < WINDOW:
            return
        figures = np.array([self.share])
        excess = baseline.excess(figures, FLOOR, now, also=np.ones(1))  # Coming more often is no fault.
        # An absence may recur, as at night. One that merely lasts is an outage.
        baseline.see(figures, excess, now, harmful=baseline.lasted(now, LASTING[0] // 2, LASTING[1] * 0.75))
        if not baseline.score:
            self.usual += (self.share - self.usual) / min(baseline.checks, 16)
        if baseline.lasted(now, *FOR_GOOD):
            self.baseline, why = Baseline(), "has been missing for so long that this is now usual"
        if not self.missing:
            alarms.clear("missing", name, f'View "{name}" {why}.')
            return
        share = f"{self.share:.0%}" if self.share else "none"
        message = f'View "{name}" is in {share} of the latest records; it is usually in {self.usual:.0%}.'
        if not alarms.find("missing", name):
            alarms.raise_("missing", name, Finding(self.usual - self.share, message))
        alarms.update("missing", name, message, "Records without it are predicted from their other views, if any.")
