"""Repair under a worker whose refits come late."""

import numpy as np

from streamcot.learning.commands import ForgetLabels, RestoreLabels
from streamcot.repair.concept_change import Forgetting
from streamcot.settings.learning import LearningSettings
from tests.monitoring.world import CLASSES, WARM, warmed


def test_old_labels_are_not_reviewed_by_a_model_that_still_holds_them():
    learner = warmed("array", "peer").state.learner
    forgetting, old = Forgetting(learner.labelled, WARM, reviews=[0, 0]), len(learner.labelled)
    learner.apply(ForgetLabels(WARM - 640))
    begun = learner.refit(WARM, LearningSettings())
    assert forgetting.review(learner.summary()) == [] and len(forgetting.aside) == old
    learner.adopt(begun())
    assert [type(command) for command in forgetting.review(learner.summary())] == [RestoreLabels]


def test_the_pool_starts_again_after_a_change_of_concept():
    world = warmed("array", "peer").play(640, labelled=0.06, concept=CLASSES[1:] + CLASSES[:1])
    pool, _ = world.state.learner.pool.frozen()
    assert np.min(pool.notes["position"]) > WARM - 600
