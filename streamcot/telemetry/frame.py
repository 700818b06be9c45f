"""A reading, with what the recorder has counted up to it."""

from collections import Counter

from msgspec import Struct

from streamcot.telemetry.reading import Reading


class Frame(Struct, frozen=True, kw_only=True):
    """It is replaced whole, so the figures of a scrape or a page always belong to one moment."""

    reading: Reading
    time: float
    progressed: float  # when the loop last read a message, or had none to read
    done: Counter[tuple[str, str]]  # by the engine, in this process
    raised: dict[tuple[str, str], int]  # alarms, by kind and view
    served: dict[str, int]  # predictions, by class; "" is the null label
    batches: list[int]  # for each bucket of latency, not cumulative
    batch_seconds: float
    minutes: tuple[tuple[float, Counter[str]], ...]  # a live daemon's `totals`, once a minute for the last hour

    def rise(self, total: str, seconds: float) -> int:
        """By how much one of the `totals` has risen in that time, or since the start."""
        then = next((counts for time, counts in reversed(self.minutes) if time <= self.time - seconds), Counter[str]())
        return totals(self.reading)[total] - then[total]


def totals(reading: Reading) -> Counter[str]:
    return Counter(
        predictions=reading.predictions,
        labels=reading.labels,
        unjoined=sum(count for reason, count in reading.unjoined.items() if reason != "before_default"),
        dead_letters=reading.dead_letters,
        missed=reading.missed,
        snapshot_failures=reading.snapshot_failures,
        snapshot_fallbacks=reading.snapshot_fallbacks,
        lag=sum(reading.lag.values()),
    )
