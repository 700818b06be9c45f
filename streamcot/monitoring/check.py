"""What each part of the monitor is given when it looks at the stream."""

from collections.abc import Mapping
from dataclasses import dataclass

from streamcot.learning.summary import LearnerSummary
from streamcot.monitoring.alarms import Board, Moment
from streamcot.scoring.scorer import ScoredBatch


@dataclass(slots=True)
class Check:
    now: Moment
    scored: ScoredBatch  # of the records since the last look
    learner: LearnerSummary
    board: Board
    names: Mapping[int, str]  # of hashed columns
    repair: bool  # whether the learner may be changed
