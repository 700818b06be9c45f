"""What labels and predictions show: errors, the mix of classes, and accuracy."""

import numpy as np
import pytest

from streamcot.engine import Engine
from streamcot.events.batch import JoinedLabel
from streamcot.settings.learning import LearningSettings
from streamcot.settings.monitoring import MonitoringSettings
from streamcot.settings.output import OutputSettings
from tests.monitoring.world import CLASSES, WARM, World, warmed

ROTATED = CLASSES[1:] + CLASSES[:1]


def errors(world):
    return [state for state, kind, _ in world.story if kind == "error"]


def held(world):
    """How many labels from before the change the learner still has, by class."""
    learner, notes = world.state.learner, world.state.learner.labelled.notes
    counts = np.bincount(notes["label"][notes["position"] < WARM - 128], minlength=4)
    return dict(zip(learner.classes.names, counts.tolist(), strict=True))


def test_a_new_concept_raises_the_alarm_and_the_old_labels_are_forgotten():
    world = warmed("array", "peer").play(448, labelled=0.04, concept=ROTATED)
    assert errors(world) == ["raised"] and not any(held(world).values())
    world.play(1536, labelled=0.06, concept=ROTATED)
    assert errors(world) == ["raised", "cleared"] and world.accuracy() > 0.9 and not world.benched


def test_old_labels_return_under_the_names_that_their_classes_have_now():
    before = held(warmed("array", "peer"))
    after = held(warmed("array", "peer").play(1536, labelled=0.06, concept=ROTATED))
    assert [after[name] for name in ROTATED] == pytest.approx([before[name] for name in CLASSES], abs=3)


def test_without_self_repair_nothing_is_forgotten_and_the_estimate_falls():
    world = warmed("array", "peer")
    world.frozen = True
    world.play(1280, labelled=0.06, concept=ROTATED)
    assert errors(world) == ["raised"] and all(held(world).values()) and world.status.estimated_accuracy < 0.3


def test_when_two_classes_swap_the_others_keep_their_labels():
    world = warmed("array", "peer").play(
        2048, labelled=0.06, concept=["bee", "ant", "cat", "dog"], mix=[0.15, 0.15, 0.35, 0.35]
    )
    before, after = held(warmed("array", "peer")), held(world)
    assert errors(world)[0] == "raised" and world.accuracy() > 0.9
    assert (after["cat"], after["dog"]) == (before["cat"], before["dog"])
    assert (after["ant"], after["bee"]) != (before["ant"], before["bee"])


def test_a_shift_in_the_mix_of_classes_is_named_and_clears():
    world = warmed("array", "peer").play(768, mix=[0.05, 0.25, 0.35, 0.35])
    [alarm] = [alarm for alarm in world.alarms if alarm.kind == "prior"]
    assert alarm.columns[0] == "ant" and 0.1 < alarm.effect < 0.3 and not world.benched
    assert not world.play(1024).status.alarms


def test_a_class_that_comes_late_gets_its_figures():
    world = World(("array", "peer")).play(768, labelled=0.05, mix=[0.5, 0.5, 0, 0])
    assert sorted(world.status.recall) == ["ant", "bee"]
    status = world.play(1024, labelled=0.1).status
    assert sorted(status.recall) == sorted(status.precision) == CLASSES and errors(world) == []
    assert status.balanced_accuracy == pytest.approx(np.mean(list(status.recall.values())))


def noisy(seed):
    rng = np.random.default_rng(seed)
    return {view: lambda row: (row + 1.6 * rng.normal(size=6)).tolist() for view in ("array", "peer")}


@pytest.fixture
def weak():
    """A model that is often in doubt."""
    return World(("array", "peer")).play(2048, labelled=0.05, **noisy(0))


def test_the_estimate_holds_the_truth_with_no_labels(weak):
    weak.play(2048, **noisy(1))
    low, high = weak.status.estimated_interval
    assert low < weak.accuracy(1000) < high < low + 0.4


def test_labelling_the_doubtful_is_no_rise_in_errors(weak):
    weak.play(4096, labelled=lambda _, confidence: 0.3 if confidence < 0.7 else 0.005, **noisy(1))
    assert errors(weak) == [] and weak.status.estimated_accuracy == pytest.approx(weak.accuracy(1000), abs=0.07)


def test_labelling_only_mistakes_is_no_change_of_concept(weak):
    weak.play(2048, labelled=lambda right, _: 0 if right else 0.3, **noisy(1))
    assert errors(weak) == [] and weak.state.learner.labelled.notes["position"].min() < 128
    assert weak.status.accuracy is None


def test_audits_are_the_sample_where_there_are_some(weak):
    weak.play(2048, labelled=lambda right, _: 0 if right else 0.3, audit=0.05, **noisy(1))
    assert errors(weak) == [] and weak.status.accuracy == pytest.approx(weak.accuracy(2048), abs=0.1)


def test_late_labels_of_the_first_records_are_no_rise_in_errors():
    world = warmed("array", "peer")
    engine = Engine(LearningSettings(), MonitoringSettings(), OutputSettings(), world.state)
    held = world.state.learner.labelled
    names, labels = world.state.learner.classes.names, held.notes["label"].tolist()
    late = [
        JoinedLabel(held.records, row, names[labels[row]], 0, row, ((labels[row] + 1) % 4, 0, 0.9)) for row in range(50)
    ]
    engine.process(held.records.take(slice(0)), late, {})
    assert errors(world.play(256)) == []
