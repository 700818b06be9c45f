"""What detectors and repair may read of the learner."""

from collections.abc import Callable
from dataclasses import dataclass

from streamcot.events.batch import Array, Label
from streamcot.learning.ensemble.prequential import PrequentialWindow
from streamcot.learning.propensity import LabelPropensity
from streamcot.learning.windows import Window
from streamcot.scoring.model import Model


@dataclass(frozen=True, slots=True)
class LearnerSummary:
    model: Model
    classes: list[Label | None]  # all that labels have named, of which the model may not have the last yet
    labels: int  # how many have come
    labelled: Window
    pool: Callable[[], tuple[Window, Array]]  # the pool, and which of it is an even sample; costly
    prequential: PrequentialWindow
    propensity: LabelPropensity
    benched: list[str]
    refits: int
    up_to_date: bool  # the model was fitted after the last command
