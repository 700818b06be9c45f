"""The detectors of views by themselves, on far more records than an engine could be given."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from streamcot.events.batch import SERVED, Dense, Records
from streamcot.monitoring.alarms import AlarmSet, Moment
from streamcot.monitoring.check import Check
from streamcot.monitoring.detectors.figures import record_figures
from streamcot.monitoring.detectors.views import Views
from streamcot.monitoring.groups import GROUPS
from streamcot.scoring.model import Model
from streamcot.scoring.scorer import ScoredBatch
from streamcot.scoring.typicality import fit_statistics

LEARNER = SimpleNamespace(classes=["a", "b", "c"], benched=[], model=Model())
NAMES = {number: f"m{number}" for number in range(1, 51)}


def dense(table):
    return Dense(np.ones(len(table), bool), table)


class Watch:
    def __init__(self):
        self.views, self.alarms, self.at, self.rng = Views(), AlarmSet(), 0, np.random.default_rng(0)

    def see(self, table, classes=0, entities=0):
        """The alarms that these records raise."""
        served, entities = np.zeros(len(table), SERVED), np.broadcast_to(entities, len(table)).astype(np.uint64)
        served["label"] = classes
        records = Records(entities, np.full(len(table), np.nan), {"0:v": dense(table)}, entities)
        for start in range(0, len(table), 64):
            self.at += 64
            self.alarms.now, rows = Moment(self.at), slice(start, start + 64)
            scored = ScoredBatch(records.take(rows), served[rows], None, {})
            self.views.see(Check(self.alarms.now, scored, None, LEARNER, NAMES), self.alarms)
        return [alarm for alarm in self.alarms.take_changes() if alarm.state == "raised"]

    def noise(self, count, width=6):
        return self.rng.normal(size=(count, width))


def test_awkward_columns_and_a_tiny_shift_raise_nothing():
    watch, shape = Watch(), (64_000, 8)
    rng, shift = watch.rng, 0.1 * (np.arange(shape[0]) > 20_000)[:, None]
    rare, absurd = rng.random((2, *shape))
    columns = [rng.normal(shift, 1, shape), rng.standard_cauchy(shape), rng.lognormal(0, 2, shape), np.ones(shape)]
    columns += [(rare < 0.02) * rng.lognormal(3, 2, shape), np.where(absurd < 0.002, 1e300, rare)]
    assert watch.see(np.hstack([*columns, np.where(rare < 0.3, np.nan, absurd), rare < 0.5])) == []


@settings(max_examples=50, deadline=None, derandomize=True)
@given(arrays(np.float64, (2, 16, 3), elements=st.floats(allow_infinity=False)))
def test_any_numbers_give_finite_figures(tables):
    assert np.isfinite(record_figures(fit_statistics(dense(tables[0])), dense(tables[1]), np.zeros(16))).all()


def test_a_change_that_keeps_every_column_as_it_was_is_seen_in_how_they_vary_together():
    watch = Watch()
    mix = watch.noise(3, 24)
    assert watch.see(watch.noise(3200, 3) @ mix) == []
    [alarm] = watch.see(watch.noise(192, 3) @ mix * (-1) ** np.arange(24))
    assert "vary together" in alarm.message


def test_an_alarm_gives_the_column_before_and_after_in_its_own_unit():
    watch = Watch()
    watch.see(20 + 2 * watch.noise(3200))
    [alarm] = watch.see(20 + 2 * watch.noise(256) + [0, 6, 0, 0, 0, 0])
    [shift] = alarm.shifts
    assert (shift.column, shift.before) == ("[1]", pytest.approx(20, abs=0.5)) and 23 < shift.after < 27


def test_a_standing_alarm_is_raised_again_by_a_further_change_and_not_by_the_first_going_on():
    watch = Watch()
    table = np.column_stack([watch.noise(6400), np.arange(6400)])
    table[6000:, 2] += 3
    before = watch.see(table[:5952])
    assert {column for alarm in before for column in alarm.columns} <= {"[6]"} and len(before) <= 2
    [alarm] = watch.see(table[5952:])
    assert alarm.columns == ["[2]"] and alarm.at <= 6200


def test_a_run_of_a_known_class_is_no_fault_of_the_view_and_the_same_move_without_it_is():
    for served, expected in (2, []), (0, ["v"]):
        watch = Watch()
        classes = watch.rng.choice(3, 3200, p=[0.5, 0.45, 0.05])
        watch.see(watch.noise(3200) + 4 * (classes == 2)[:, None], classes)
        assert [alarm.view for alarm in watch.see(watch.noise(640) + 4, served)] == expected


@pytest.fixture
def plant():
    """Fifty machines, each at its own level."""
    watch = Watch()
    levels = 2 * watch.noise(51)

    def run(count, change=lambda table, _: table, machines=range(1, 51)):
        entities = watch.rng.choice(machines, count)
        return watch.see(change(levels[entities] + watch.noise(count), entities[:, None]), entities=entities)

    assert run(12_800) == []
    return run, watch


@pytest.mark.parametrize("fault", [lambda x: x + 3 * np.eye(6)[2], lambda x: x * 0 + 1], ids=["offset", "stuck"])
def test_one_machine_in_fifty_is_named_and_then_a_second(plant, fault):
    run, watch = plant
    [first] = run(1536, lambda table, machine: np.where(machine == 7, fault(table), table))
    assert first.entities == ["m7"] and "m7" in first.message and first.columns
    assert watch.alarms.standing[0].effect >= first.effect
    [second] = run(1280, lambda table, machine: np.where((machine == 7) | (machine == 9), fault(table), table))
    assert second.entities == ["m9", "m7"]
    assert run(3200) == [] and not watch.alarms.standing


def test_a_known_machine_that_sends_all_the_records_is_no_fault(plant):
    assert plant[0](640, machines=[3]) == []


def test_countless_entities_take_bounded_room_and_hide_no_steady_one():
    watch = Watch()

    def run(count, offset):
        entities = np.where(
            watch.rng.random(count) < 0.1, watch.rng.integers(1, 6, count), watch.rng.integers(99, 2**40, count)
        )
        return watch.see(watch.noise(count) + offset * (entities == 3)[:, None], entities=entities)

    assert run(12_800, 0) == [] and len(watch.views.by_name["v"].inputs.entities.usual.keys) == GROUPS
    assert [alarm.entities for alarm in run(1280, 3)] == [["m3"]]
