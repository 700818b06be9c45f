import time

import pytest


class Clock:
    """Stands in for the `time` module in the recorder and the status."""

    monotonic = staticmethod(time.monotonic)

    def __init__(self):
        self.now = 1_700_000_000.0  # 22:13:20 UTC

    def time(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    for module in ("recorder", "status"):
        monkeypatch.setattr(f"streamcot.telemetry.{module}.time", clock)
    return clock
