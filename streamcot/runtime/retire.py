"""Retiring the classes that have next to no labels. The rest are numbered anew, so the model is fitted afresh."""

import logging

import numpy as np
from msgspec.structs import replace

from streamcot.engine import EngineState
from streamcot.learning.classes import ENOUGH, MAX_CLASSES
from streamcot.learning.learner import Learner
from streamcot.learning.windows import Window, joined
from streamcot.repair.concept_change import Forgetting
from streamcot.scoring.model import Model
from streamcot.settings.learning import LearningSettings

log = logging.getLogger(__name__)

_KEPT = (
    "classes",
    "positive",
    "pool",
    "young",
    "benched",
    "updated_at",
    "labels",
    "refits",
    "pseudo_labels",
    "failures",
)


def retired(state: EngineState, settings: LearningSettings) -> EngineState:
    old = state.learner
    table = np.append(old.classes.retire(state.seen), -1)  # so that -1, which is no class, stays
    labelled = joined([old.labelled, *old.waiting])
    notes = labelled.notes.copy()
    notes["label"], notes["served"] = table[notes["label"]], table[notes["served"]]
    learner = Learner(**{name: getattr(old, name) for name in _KEPT}, model=Model(version=old.model.version + 1))
    if len(kept := np.flatnonzero(notes["label"] >= 0)):
        learner.waiting = [Window(labelled.records, notes).take(kept)]
        learner.update(state.seen, frozen=True)
        learner.adopt(learner.refit(state.seen, settings)())
    log.warning(
        "the labels named more than %d classes, so the %d with fewer than %d labels were dropped; are ids being "
        "sent as labels?",
        MAX_CLASSES,
        np.count_nonzero(table[:-1] < 0),
        ENOUGH,
    )
    return _forget_classes(replace(state, learner=learner, scored=[], outcomes=[]))


def _forget_classes(state: EngineState) -> EngineState:
    state.monitor.forget_classes(state.seen)
    return replace(state, repair=replace(state.repair, forgetting=Forgetting()))
