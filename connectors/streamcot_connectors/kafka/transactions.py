"""Transactions that a producer upstream leaves open. Nothing behind one can be read until it ends."""

import logging

from streamcot_connectors.kafka.client import Partition
from streamcot_connectors.kafka.watch import Survey

log = logging.getLogger(__name__)

OVERDUE_SECONDS = 30.0


class OpenTransactions:
    def __init__(self) -> None:
        self.overdue: set[Partition] = set()
        self._since: dict[tuple[Partition, int], float] = {}  # by the offset at which each begins

    def see(self, survey: Survey) -> None:
        blocked = [(partition, end) for partition, end in survey.end.items() if survey.high[partition] > end]
        self._since = {place: self._since.get(place, survey.time) for place in blocked}
        overdue = {partition for (partition, _), since in self._since.items() if survey.time >= since + OVERDUE_SECONDS}
        for partition in overdue - self.overdue:
            log.warning(
                "%s[%d]: a producer's transaction at offset %d has been open for %d s, and the %d messages from there "
                "on cannot be read until it ends",
                *partition,
                survey.end[partition],
                OVERDUE_SECONDS,
                survey.high[partition] - survey.end[partition],
            )
        self.overdue = overdue
