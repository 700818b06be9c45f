"""The time that a stream has reached, going by its records."""

import numpy as np
from msgspec import Struct
from numpy.lib.stride_tricks import sliding_window_view

from streamcot.events.batch import Array

VOTERS = 5
"""The clock is the median of so many of the latest event times, since any one producer's may be wrong."""
LAG = VOTERS // 2  # so it shows the time of this many records before


class Clock(Struct):
    latest: list[float] = []  # the last VOTERS times

    def read(self, times: Array) -> Array:
        """The time at each of these records; NaN until a record has had one."""
        timed = np.isfinite(times)
        if not self.latest and not timed.any():
            return np.full(len(times), np.nan)
        history = np.r_[self.latest or [times[timed][0]] * VOTERS, times[timed]]
        medians = np.sort(sliding_window_view(history, VOTERS))[:, LAG]
        if not self.latest:
            medians[0] = np.nan
        self.latest = history[-VOTERS:].tolist()
        return medians[np.cumsum(timed)]
