"""The engine of a learner that is shown only a sample of what the scorers served."""

import numpy as np
import pytest

from streamcot import engine as engine_module
from streamcot.engine import Engine, EngineState, Reported
from streamcot.events.batch import Dense, JoinedLabel, Records
from streamcot.scoring.cap import FlagCap
from streamcot.scoring.serving import answer
from streamcot.settings.root import Settings

SETTINGS = Settings()
BATCH, ONSET, END = 500, 20_000, 40_000


def test_a_broken_view_is_named_and_healed_from_a_fifth_of_the_records():
    dice = np.random.default_rng(0)
    engine, centres = Engine(SETTINGS.learning, SETTINGS.monitoring, SETTINGS.output), dice.normal(0, 1, (2, 3, 6))
    alarms, errors = [], []
    for first in range(0, END, BATCH):
        truth, sampled = dice.integers(3, size=BATCH), dice.random(BATCH) < 0.2
        left, right = centres[:, truth] + dice.normal(size=(2, BATCH, 6))
        views = {"6:left": left, "6:right": right + 3 * (first >= ONSET)}
        keys, times = np.arange(first, first + BATCH, dtype=np.uint64), np.full(BATCH, np.nan)
        whole, hollow = (
            Records(keys, times, {key: Dense(kept, values[kept]) for key, values in views.items()})
            for kept in (np.ones(BATCH, bool), sampled)
        )
        served = answer(engine.learner.model, whole, SETTINGS.output, None, FlagCap())
        errors.append(np.mean(np.array([*served.classes, -1])[served.served["label"]] != truth))
        rows = range(0, BATCH, 50) if first < ONSET / 2 else ()
        labels = [JoinedLabel(whole, r, int(truth[r]), r + 1, first + r) for r in rows]
        outcome = engine.process(hollow, labels, {}, Reported(served.served, sampled))
        assert np.array_equal(outcome.predictions.served, served.served)
        alarms += outcome.alarms
    raised, cleared = [alarm for alarm in alarms if alarm.kind == "input"]
    assert {alarm.view for alarm in alarms} <= {"right", None} and cleared.state == "cleared"
    assert ONSET <= raised.at < ONSET + 3000 and engine.status().records == END
    assert not engine.learner.benched and np.mean(errors[-10:]) < np.mean(errors[30:40]) + 0.02


@pytest.mark.parametrize("seed", range(3))
def test_a_position_in_the_stream_finds_its_place_in_the_sample(seed, monkeypatch):
    monkeypatch.setattr(engine_module, "KNOTS", 64)
    dice, state, truth = np.random.default_rng(seed), EngineState(records=30, seen=30), {-5: -5, 10: 10}
    for _ in range(300):
        records = int(dice.integers(100))
        sampled = int(dice.choice([records, records // 7]))
        state.pass_over(records, sampled)
        state.seen += sampled
        truth[state.records] = state.seen
    found = [state.seen_before(position) for position in truth]
    assert len(state.knots) <= 64 and found == sorted(found)
    assert found[:2] == [-5, 10] and found[-20:] == list(truth.values())[-20:]
