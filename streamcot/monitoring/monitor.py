"""The monitor: windowed statistics in, alarms and repairs out."""

from collections.abc import Mapping

from msgspec import Struct

from streamcot.learning.learner import Learner, Verdict
from streamcot.monitoring.alarms import Alarm
from streamcot.monitoring.status import MonitorStatus
from streamcot.scoring.scorer import Digest
from streamcot.settings.monitoring import MonitoringSettings


class Monitor(Struct):
    estimated_accuracy: float | None = None

    def stride(self, at: int) -> int:
        """How many records may pass before the next look."""
        return 64

    def observe(
        self,
        at: int,
        digest: Digest,
        verdicts: list[Verdict],
        learner: Learner,
        names: Mapping[int, str],
        settings: MonitoringSettings,
    ) -> list[Alarm]:
        """Take in the records, and the labels, that came since the last look; `at` records have been read."""
        self.estimated_accuracy = float(digest.served["confidence"].mean())
        return []

    def status(self) -> MonitorStatus:
        return MonitorStatus(estimated_accuracy=self.estimated_accuracy)
