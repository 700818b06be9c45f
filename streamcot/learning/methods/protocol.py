"""What a method declares, is given and returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from msgspec import Struct

from streamcot.events.batch import Array
from streamcot.features.maps import FeatureMap
from streamcot.features.spaces import Space
from streamcot.learning.heads import FittedHead
from streamcot.learning.training_set import Guess, TrainingSet
from streamcot.learning.windows import Window
from streamcot.scoring.model import Head
from streamcot.scoring.trees import Trees


class MethodState(Struct, frozen=True):
    """What a method keeps from a refit, for its updates until the next."""

    views: list[str]
    arrays: dict[str, Array]


@dataclass(frozen=True)
class Fit:
    """A method's result. It is empty where the method does not apply."""

    heads: Mapping[str, FittedHead] = field(default_factory=dict)  # by view
    joint: FittedHead | None = None  # a head over several views
    trees: Trees | None = None
    guess: Guess | None = None  # for later methods to start from
    weights: Mapping[str, Array] = field(default_factory=dict)  # by view, on its basis: for warm starts
    state: MethodState | None = None
    pseudo_labels: Mapping[str, int] = field(default_factory=dict)  # how many each view took
    problem: str | None = None  # why a head that was asked for is not there

    @property
    def all_heads(self) -> list[tuple[str | None, FittedHead]]:
        return [*self.heads.items(), *([(None, self.joint)] if self.joint else [])]


Needed = Mapping[str, Fit]
"""The results of the methods that one `needs`, in that order. That of one that failed is empty."""


@dataclass(frozen=True)
class Method:
    name: str  # in metrics and snapshots
    prior_weight: float  # its weight in the ensemble, relative to the others, before any label has judged it
    fit: Callable[[TrainingSet, Needed], Fit]
    needs: tuple[str, ...] = ()
    uses_pool: bool = False  # it learns from unlabelled records too, so the twin does without it
    calibrated: bool = False  # its probabilities hold without stacking, even for a rare class
    update: Callable[[MethodState, Mapping[str, FeatureMap], Window, int], tuple[Space, Head] | None] | None = None
    """Between refits: a head from its state, the feature maps, the label window and the number of classes."""


def best_guess(training: TrainingSet, needed: Needed) -> Guess:
    """That of the last of these methods that has one."""
    guesses = [fit.guess for fit in needed.values() if fit.guess]
    return guesses[-1] if guesses else training.vote({})


def warm_starts(needed: Needed) -> dict[str, Array]:
    return {view: weights for fit in needed.values() for view, weights in fit.weights.items()}
