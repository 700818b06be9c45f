"""A cap on the share of records that are served the positive class, which goes to the likeliest of them.

The threshold rises to the quantile of the latest probabilities that leaves that share. Since it lags a burst, a token
bucket holds the cap itself: each record earns `share` of a flag, and at most BURST flags are saved up.
"""

import numpy as np
from msgspec import Struct, field, structs

from streamcot.events.batch import Array
from streamcot.scoring.model import Model
from streamcot.scoring.scorer import ScoredBatch

BURST = 16  # flags
WINDOW = 32, 512, 65_536  # The quantile is over the records that earn so many flags: at least and at most so many.
STEPS = 16  # times that it is taken anew in one window


class FlagCap(Struct):
    """Each process that serves has its own. It goes by counts of records, so batches make no difference."""

    records: int = 0
    latest: Array = field(default_factory=lambda: np.empty(0, np.float32))  # probabilities of the positive class
    threshold: float = 0.0
    flags: float = 0.0  # that were left
    flagged_at: int = 0  # after the last one, which was at this count of records

    def __call__(self, scored: ScoredBatch, model: Model, share: float | None) -> ScoredBatch:
        """Records over the cap are served the likeliest other class."""
        if share is None or model.decision is None or model.live_classes < 2:
            return scored
        positive, served = model.decision[0], scored.served.copy()
        flagged = served["label"] == positive
        rows = np.flatnonzero(flagged & ~self._allowed(scored.probabilities[:, positive], flagged, share))
        others = np.where(np.arange(len(model.classes)) == positive, -1, scored.probabilities[rows])
        served["label"][rows], served["confidence"][rows] = others.argmax(1), others.max(1)
        served["twin"][rows] = np.where(served["twin"][rows] == positive, others.argmax(1), served["twin"][rows])
        return structs.replace(scored, served=served)

    def _allowed(self, probabilities: Array, flagged: Array, share: float) -> Array:
        window = int(np.clip(WINDOW[0] / share, *WINDOW[1:]))
        allowed, step, start = np.zeros(len(flagged), bool), window // STEPS, 0
        while start < len(flagged):
            some = probabilities[start : start + step - self.records % step]
            for row in np.flatnonzero(flagged[start : start + len(some)] & (some >= self.threshold)).tolist():
                if (flags := min(self.flags + share * (self.records + row + 1 - self.flagged_at), BURST)) >= 1:
                    allowed[start + row], self.flags, self.flagged_at = True, flags - 1, self.records + row + 1
            self.latest = np.concatenate([self.latest, some])[-window:]
            self.records, start = self.records + len(some), start + len(some)
            if not self.records % step:
                self.threshold = float(np.quantile(self.latest, 1 - share, method="lower"))
        return allowed
