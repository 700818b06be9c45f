"""Faults in one view, through the real engine."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest

from streamcot.engine import Engine
from streamcot.errors import UserError
from streamcot.runtime import accepting
from streamcot.settings.learning import LearningSettings
from streamcot.settings.monitoring import MonitoringSettings
from streamcot.settings.output import OutputSettings
from tests.monitoring.world import WARM, draw, warmed

HEALED = [("raised", "input", "array"), ("cleared", "input", "array")]


def offset(row):
    return [value + 3 * (-1) ** column for column, value in enumerate(row)]


def unpaired(view):
    rng = np.random.default_rng(1)
    return lambda _: draw(rng, view, rng.integers(4))


def test_a_long_drought_of_labels_raises_nothing_and_loses_nothing():
    world = warmed("array", "peer")
    before = world.accuracy(1024)
    world.play(16_000)
    assert world.story == [] and world.accuracy(2048) > before - 0.02


@pytest.mark.parametrize(
    "fault",
    [offset, lambda row: row[2:] + row[:2], lambda row: [100 * value for value in row]],
    ids=["offset", "rewired", "unit"],
)
def test_a_changed_view_is_benched_and_taught_again_without_labels(fault):
    world = warmed("array", "peer")
    before = world.accuracy(1024)
    world.play(1792, array=fault)
    assert world.story == HEALED and world.benched <= {"array"}
    assert world.alarms[0].at <= WARM + 200 and world.alarms[0].effect > 0.5
    assert world.accuracy(768) > before - 0.05


def test_a_stuck_view_sits_out_until_it_moves_again_and_the_alarm_can_come_again():
    world, stuck = warmed("array", "peer"), lambda _: [1.0] * 6
    world.play(1280, array=stuck)
    assert world.status.views["array"].benched and "stuck at one value" in world.alarms[0].message
    world.play(768)
    assert world.story == HEALED and not world.status.views["array"].benched
    assert world.play(256, array=stuck).story == [*HEALED, HEALED[0]]


def test_a_second_fault_is_healed_after_the_first():
    world = warmed("array", "peer").play(1280, array=offset).play(1536, array=offset, peer=offset)
    assert world.story == [*HEALED, ("raised", "input", "peer"), ("cleared", "input", "peer")]
    assert world.accuracy() > 0.9


def test_a_slow_drift_is_named_and_followed():
    world, plain = warmed("array", "peer"), warmed("array", "peer")
    plain.repair = False
    for step, each in product(range(30), (world, plain)):
        each.play(128, array=lambda row, by=step / 8: [value + by * (-1) ** c for c, value in enumerate(row)])
    assert world.story[0] == HEALED[0] and not any(view == "peer" for _, _, view in world.story)
    assert world.accuracy(1024) > max(plain.accuracy(1024) - 0.02, 0.9)


def test_a_view_that_changes_shape_is_learned_anew():
    world = warmed("array", "peer").play(1792, array=lambda row: [*row[::-1], row[0] + row[1], 0.5])
    assert world.story == HEALED and "from 6 to 8" in world.alarms[0].message
    assert world.status.views["array"].disagreement < 0.3 and world.accuracy() > 0.85


def test_when_all_views_move_none_is_named_or_benched():
    world = warmed("array", "peer").play(1024, array=offset, peer=offset)
    assert world.story[0] == ("raised", "input", None)
    assert not world.benched and not any(view for _, _, view in world.story)


def test_a_missing_view_is_named_and_the_others_serve():
    world = warmed("array", "peer").play(512, array=lambda _: None)
    assert world.story == [("raised", "missing", "array")] and world.alarms[0].at <= WARM + 200
    assert world.accuracy() > 0.75 and world.status.views["array"].present == 0
    assert world.play(512).story[1:] == [("cleared", "missing", "array")]


def test_of_two_unpaired_views_only_labels_can_blame_one():
    world = warmed("array", "peer").play(384, array=unpaired("array"))
    assert world.story == [("raised", "agreement", None)] and world.alarms[0].at <= WARM + 300 and not world.benched
    world.play(768, labelled=0.06, array=unpaired("array"))
    assert world.benched == {"array"} and ("raised", "agreement", "array") in world.story
    world.play(1536, labelled=0.06)
    assert not world.status.alarms and not world.status.views["array"].benched


def test_of_three_views_the_odd_one_is_blamed_without_labels():
    world = warmed("array", "object", "text").play(384, text=unpaired("text"))
    assert world.story == [("raised", "agreement", "text")] and world.benched == {"text"}


@pytest.mark.parametrize(
    ("view", "fault", "column", "words"),
    [
        ("array", lambda row: [*row[:3], 0.0, *row[4:]], "[3]", "stuck"),
        ("object", lambda row: row | {"w": row["w"] * 1000}, "w", "w is"),
        ("object", lambda row: row | {"x": None}, "x", "more often empty"),
        ("object", lambda row: row | {"flag": 2}, "flag", "higher"),
        ("text", lambda text: text + " unsubscribe", "unsubscribe", "unsubscribe"),
    ],
    ids=["dead column", "unit", "gap", "constant", "term"],
)
def test_an_alarm_names_the_column_or_term(view, fault, column, words):
    world = warmed("array", "object", "text").play(256, **{view: fault})
    assert world.story == [("raised", "input", view)]
    assert column in world.alarms[0].columns and words in world.alarms[0].message


def test_a_change_that_does_no_harm_benches_nothing_and_becomes_usual():
    world = warmed("array", "object", "text").play(3328, object=lambda row: row | {"flag": 2})
    assert world.story == [("raised", "input", "object"), ("cleared", "input", "object")] and not world.benched


def test_an_object_is_healed_too():
    world = warmed("array", "object", "text")
    world.play(1280, object=lambda row: {key: 50 * value + 100 for key, value in row.items()})
    assert world.story == [("raised", "input", "object"), ("cleared", "input", "object")]
    assert world.benched == {"object"} and world.status.views["object"].disagreement < 0.3


def test_text_in_new_words_is_learned_from_the_other_views():
    world = warmed("array", "object", "text").play(1792, text=lambda text: text[::-1])
    assert world.story == [("raised", "input", "text"), ("cleared", "input", "text")]
    assert world.benched == {"text"} and world.status.views["text"].disagreement < 0.3


@pytest.mark.parametrize("setting", ["repair", "frozen"])
def test_operators_can_keep_the_alarms_and_stop_the_repairs(setting):
    world = warmed("array", "peer")
    setattr(world, setting, setting == "frozen")
    version = world.state.learner.model.version
    world.play(1024, labelled=0.02, array=offset)
    assert world.story[0] == HEALED[0] and not world.benched
    assert (world.state.learner.model.version == version) == world.frozen


def test_a_brief_change_of_shape_costs_no_labels():
    world = warmed("array", "peer").play(192, array=lambda row: row[:4]).play(1024)
    assert world.story == HEALED and not world.status.views["array"].benched
    assert world.state.learner.labelled.records.views["6:array"].present.all()


def test_the_alarms_say_what_was_done():
    world = warmed("array", "peer").play(256, array=lambda _: [1.0] * 6)
    assert all('"array" is benched' in alarm.message for alarm in [*world.alarms, *world.status.alarms])


def test_a_view_that_is_broken_on_some_records_loses_only_those():
    def sometimes():
        rng = np.random.default_rng(0)
        return lambda row: (12 * rng.normal(size=6)).tolist() if rng.random() < 0.3 else row

    world, plain, without = (warmed("array", "peer") for _ in range(3))
    plain.repair = False
    world.play(1536, array=sometimes()), plain.play(1536, array=sometimes()), without.play(1536, array=lambda _: None)
    assert world.story == HEALED[:1] and not world.benched and 0.6 < world.status.views["array"].weight < 0.8
    assert world.accuracy(1024) > max(plain.accuracy(1024) + 0.05, without.accuracy(1024))
    assert world.play(768).story == HEALED and not world.state.learner.model.gates


def test_a_view_that_shows_a_new_class_keeps_its_weight():
    world = warmed("array", "peer")
    world.play(1024, labelled=0.03, concept=["eel"] * 4, array=lambda row: [value / 4 + 9 for value in row])
    assert not world.status.views["array"].benched and world.accuracy(256) > 0.9


def test_a_mild_move_costs_a_view_no_weight_before_labels_have_judged_it():
    def mild(row):
        return [value + 1.6 * (-1) ** column for column, value in enumerate(row)]

    world = warmed("array", "peer").play(192, array=mild)
    world.state.learner.labelled = world.state.learner.labelled.take(slice(None, None, 8))  # Labels are far apart.
    assert world.play(256, array=mild).status.views["array"].weight == 1 and world.story[0] == HEALED[0]
    assert "labels" in world.status.alarms[0].action


def test_a_person_can_accept_a_change_while_the_daemon_runs(tmp_path):
    def dull(row):
        return [value + 4 * np.sin(1e4 * value) for value in row]

    world = warmed("array", "peer").play(384, array=dull)
    engine = Engine(LearningSettings(), MonitoringSettings(), OutputSettings(), world.state)
    assert world.story == HEALED[:1] and world.status.views["array"].weight < 1
    (tmp_path / "lock").touch()

    def accept(view):
        with ThreadPoolExecutor() as pool:
            asked = pool.submit(accepting.request, tmp_path, view)
            while not asked.done():
                world.alarms += accepting.serve(tmp_path, engine)
            return asked.result()

    with pytest.raises(UserError, match="the views are array, peer"):
        accept("arary")
    assert [alarm.message for alarm in accept("array")] == ["A person has accepted the change."]
    assert world.play(1536, array=dull).story == HEALED and world.status.views["array"].weight == 1
    assert world.play(256, array=lambda row: [50 * value for value in row]).story == [*HEALED, HEALED[0]]
    with pytest.raises(UserError, match="no daemon answered"):
        accepting.request(tmp_path, "array", wait=0)
    assert not list((tmp_path / "accept").iterdir())
