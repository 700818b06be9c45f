"""Alarms and repairs depend on the events alone."""

import numpy as np

from streamcot.engine import Engine, EngineState
from streamcot.events.batch import Dense, JoinedLabel, Records
from streamcot.settings.learning import LearningSettings
from streamcot.settings.monitoring import MonitoringSettings
from streamcot.settings.output import OutputSettings
from streamcot.state import snapshot
from tests.monitoring.world import MEANS

RECORDS = 3600


def replayed(cuts, between):
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=RECORDS)
    first, second = MEANS[:2, labels] + rng.normal(size=(2, RECORDS, 6))
    first[1500:] = first[1500:, ::-1] + 2
    labels[2900:] = (labels[2900:] + 1) % 4
    views = {"6:a": Dense(np.ones(RECORDS, bool), first), "6:b": Dense(np.ones(RECORDS, bool), second)}
    records = Records(np.arange(RECORDS, dtype=np.uint64), np.arange(RECORDS) / 10, views)
    state, told = EngineState(), ([], [], [])
    for start, stop in zip([0, *cuts], [*cuts, RECORDS], strict=True):
        engine = Engine(LearningSettings(), MonitoringSettings(), OutputSettings(explain=True), state)
        part, rows = records.take(slice(start, stop)), [row for row in range(start, stop) if row % 25 == 0]
        outcome = engine.process(
            part, [JoinedLabel(part, r - start, int(labels[r]), r - start + 1, r) for r in rows], {}
        )
        answers = outcome.predictions.served.tolist(), np.nan_to_num(outcome.predictions.estimated_accuracy).tolist()
        for whole, new in zip(told, (outcome.alarms, *answers), strict=True):
            whole += new
        state = between(state)
    return told


def test_batch_cuts_and_snapshots_change_nothing(tmp_path):
    def restored(state):
        snapshot.write(tmp_path / "state", snapshot.pack(state))
        return snapshot.read(tmp_path / "state", EngineState)

    whole = replayed([], lambda state: state)
    assert [(alarm.state, alarm.kind) for alarm in whole[0]][:3] == [
        ("raised", "input"),
        ("cleared", "input"),
        ("raised", "error"),
    ]
    assert replayed(sorted(np.random.default_rng(1).choice(RECORDS, 30, replace=False).tolist()), restored) == whole
