"""What detectors and repair are given at each check of the stream."""

from collections.abc import Mapping
from dataclasses import dataclass

from streamcot.events.batch import Array
from streamcot.learning.summary import LearnerSummary
from streamcot.monitoring.alarms import Moment
from streamcot.scoring.scorer import ScoredBatch


@dataclass(frozen=True, slots=True)
class Check:
    now: Moment
    scored: ScoredBatch  # the records since the last check
    outcomes: Array  # OUTCOME, of the labels since then
    learner: LearnerSummary
    names: Mapping[int, str]  # of hashed columns and entities

    def excluded(self, view: str) -> bool:
        """Whether the view with this key has lost its weight, in all records or in some."""
        return view in self.learner.benched or view in self.learner.model.gates
