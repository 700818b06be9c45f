import numpy as np
import pytest

from streamcot.learning.commands import ForgetLabels
from streamcot.monitoring.detectors.errors import CASE
from streamcot.repair.concept_change import Forgetting
from tests.monitoring.world import warmed


@pytest.mark.parametrize(("served", "forgotten"), [([0], [0]), ([0, 1], None)])
def test_every_class_is_forgotten_only_for_errors_that_were_served_as_several(served, forgotten):
    learner = warmed("array", "peer").state.learner.summary()
    notes = learner.labelled.notes[-60:]
    notes = notes[~np.isin(notes["label"], served)]
    cases = np.zeros(len(notes), CASE)
    cases["position"], cases["label"], cases["served"] = (
        notes["position"],
        notes["label"],
        np.resize(served, len(notes)),
    )
    cases["wrong"], cases["weight"], cases["expected"] = True, 1, 0.05
    assert Forgetting().forget(learner, cases) == [ForgetLabels(notes["position"].min(), forgotten)]
