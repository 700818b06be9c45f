"""What each part of the monitor is given when it looks at the stream."""

from collections.abc import Mapping
from dataclasses import dataclass

from streamcot.learning.learner import Learner
from streamcot.monitoring.alarms import Board, Moment
from streamcot.scoring.scorer import ScoredBatch


@dataclass(slots=True)
class Look:
    now: Moment
    digest: ScoredBatch  # of the records since the last look
    learner: Learner
    board: Board
    names: Mapping[int, str]  # of hashed columns
    repair: bool  # whether the learner may be changed
