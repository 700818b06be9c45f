import random

import numpy as np
import pytest
from pydantic import ValidationError

from streamcot.errors import UserError
from streamcot.labelling import defaults
from streamcot.labelling.delays import Delays
from streamcot.monitoring.monitor import Monitor
from streamcot.settings.labels import LabelSettings
from streamcot.state import index
from tests.labelling.rig import DAY, Rig

SETTINGS = {"default": "fine", "default_after": "10 days"}


def record(n, day, value=0.0):
    return {"id": n, "time": day * DAY, "views": {"v": [value]}}


def payments(count, days=40, share=0.02):
    """Frauds are reported 1 to 9 days late."""
    draw, timed = random.Random(0), []
    for n in range(count):
        day, fraud = n * days / count, draw.random() < share
        timed.append((day, record(n, day, draw.gauss(3 * fraud, 1))))
        if fraud:
            timed.append((day + draw.uniform(1, 9), {"id": n, "label": "fraud"}))
    return [event for day, event in sorted(timed, key=lambda pair: pair[0]) if day < days]


def test_real_labels_are_learned_as_they_come_and_default_ones_keep_pace(tmp_path):
    events = payments(40_000)
    rig = Rig(tmp_path, learns=False, **SETTINGS).feed(events)
    came = {event["id"]: n for n, event in enumerate(event for event in events if "label" in event)}
    real = [(position, weight, corrects) for _, position, label, weight, corrects, _ in rig.learned if label == "fraud"]
    silent = {position: weight for _, position, label, weight, *_ in rig.learned if label == "fine"}
    assert real == [(position, 1, position in silent) for position in came]
    assert len(silent) == rig.counts.defaulted < 40_000 / 3 and not rig.pipeline.maturing
    for start, stop, arrived in ((0, 30_000, 1), (33_000, 37_000, 0.5), (39_400, 40_000, 0)):
        weight = sum(weight for position, weight in silent.items() if start <= position < stop)
        assert weight / (stop - start) == pytest.approx(arrived, abs=0.06)


def test_the_model_is_measured_once_on_each_record_when_its_wait_is_over(tmp_path, monkeypatch):
    outcomes, watch = [], Monitor.observe
    monkeypatch.setattr(Monitor, "observe", lambda *given: outcomes.append(given[1].outcomes) or watch(*given))
    events = payments(600, 24, 0.1)
    rig = Rig(tmp_path, **SETTINGS).feed(events)
    outcomes, fraud = np.concatenate(outcomes), rig.pipeline.engine.learner.classes.number("fraud")
    positions, frauds = outcomes["position"].tolist(), {event["id"] for event in events if "label" in event}
    assert len({*positions}) == len(positions) > 200 and max(positions) < 350
    assert (outcomes["label"] == fraud).tolist() == [position in frauds for position in positions]
    # It answers long before the first wait is over, and never with the rare class alone.
    served = [label for label, *_ in rig.served]
    assert -1 not in served[100:] and served[:250].count(fraud) < 40


@pytest.mark.parametrize("shape", [(1, 1), (1, 6), (5, 2)])
def test_the_delays_are_learned_though_young_records_hide_the_long_ones(shape):
    rng, delays = np.random.default_rng(0), Delays()
    late = rng.beta(*shape, (96, 20))  # 20 labels for each cohort of 1,000 records, over a wait and a half
    for turn in range(1, 96):
        ages = np.arange(turn, 0, -1)[:, None] / 64
        came, waiting = ((late[:turn] <= ages) & (late[:turn] > ages - 1 / 64)).sum(1), ages[:, 0] <= 1
        delays.add(ages[waiting, 0] - 1 / 64, ages[waiting, 0], np.full(waiting.sum(), 1000), came[waiting])
    ages = np.linspace(0, 1, 9)
    assert delays.arrived(ages) == pytest.approx([(late <= age).mean() for age in ages], abs=0.04)
    assert delays.rate == pytest.approx(0.02, rel=0.05)


def test_batches_and_restarts_change_nothing(tmp_path):
    events, settings = payments(500, 16, 0.1), SETTINGS | {"ask_per_day": 3}
    whole = Rig(tmp_path / "whole", **settings).feed(events)
    cut = Rig(tmp_path / "cut", **settings).feed(events, 7, restarts=(20, 55, 70))
    assert {label for _, _, label, *_ in whole.learned} == {"fine", "fraud"}
    assert (cut.learned, cut.served, cut.queries) == (whole.learned, whole.served, whole.queries)


def test_a_label_that_comes_too_late_corrects_the_default(tmp_path):
    rig = Rig(tmp_path, **SETTINGS).feed([record(n, n) for n in range(20)])
    rig.restart()
    rig.feed([{"id": 2, "label": "fraud"}])
    rig.pipeline.engine.rest()
    learner = rig.pipeline.engine.learner
    notes = learner.labelled.notes
    assert [learner.classes.names[n] for n in notes["label"][notes["position"] == 2]] == ["fraud"]


def test_a_held_label_can_be_corrected(tmp_path):
    events = [record(0, 0), {"id": 0, "label": "fraud"}, record(1, 1), {"id": 0, "label": "refund"}]
    rig = Rig(tmp_path, learns=False, **SETTINGS).feed(events + [record(n, n) for n in range(2, 20)], 3)
    assert [(label, corrects) for _, at, label, _, corrects, _ in rig.learned if at == 0] == [("refund", False)]


def test_neither_a_wrong_clock_nor_a_pause_cuts_a_wait_short(tmp_path):
    days = [n / 10 for n in range(50)] + [50 + n / 10 for n in range(150)]
    events = [record(n, {20: 9000, 90: 0}.get(n, day)) for n, day in enumerate(days)]
    rig = Rig(tmp_path, learns=False, **SETTINGS).feed(events)
    waits = [days[at] - days[position] for at, position, *_ in rig.learned if position >= 50]
    assert len(waits) > 60 and np.median(waits) > 3  # With no real label yet, any delay up to 10 is as likely.
    assert 90 < rig.pipeline.state().defaults.cohorts[0].start <= 100


def test_memory_is_bounded_when_labels_are_many_and_their_weights_make_up_for_it(tmp_path, monkeypatch):
    monkeypatch.setattr(defaults, "ROOM", (16, 1 << 20))
    rig = Rig(tmp_path, learns=False, **SETTINGS).feed(payments(20_000, 20, share=0.5))
    assert max(len(cohort.labels) for cohort in rig.pipeline.state().defaults.cohorts) == 16
    last = {position: (label, weight) for _, position, label, weight, *_ in rig.learned if position < 10_000}
    weights = [sum(weight for label, weight in last.values() if label == name) for name in ("fraud", "fine")]
    assert weights == pytest.approx([5000, 5000], rel=0.12)


def test_the_horizon_stretches_over_the_wait(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "TAIL", 16)
    events = payments(1000, share=0.1)
    short = Rig(tmp_path / "short", learns=False, horizon=5, **SETTINGS).feed(events, 50, restarts=(8,))
    assert short.learned == Rig(tmp_path / "long", learns=False, **SETTINGS).feed(events).learned


def test_held_labels_are_learned_once_the_setting_is_gone(tmp_path):
    rig = Rig(tmp_path, learns=False, **SETTINGS).feed([record(0, 0), {"id": 0, "label": "fraud"}])
    rig.restart({})
    assert [label for _, _, label, *_ in rig.feed([record(1, 1)]).learned] == ["fraud"]


def test_labels_of_records_from_before_the_setting_do_not_make_their_class_the_only_one(tmp_path):
    rig = Rig(tmp_path, learns=False).feed([record(0, 0)])
    rig.restart(SETTINGS)
    rig.feed([record(1, 1), {"id": 0, "label": "fraud"}])
    assert not rig.learned and rig.counts.unjoined == {"before_default": 1}


def test_records_without_times_are_refused(tmp_path):
    with pytest.raises(UserError, match="default_after goes by event time"):
        Rig(tmp_path, **SETTINGS).feed([{"id": 1, "views": {"v": [1]}}])


def test_the_settings_come_as_a_pair_and_take_any_class_and_spelling_of_time():
    for wait in (3600, "3600", "01:00:00", "PT1H"):
        assert LabelSettings(default=False, default_after=wait).default_after.total_seconds() == 3600
    for alone in ({"default": 0}, {"default_after": 5}):
        with pytest.raises(ValidationError, match="both"):
            LabelSettings(**alone)
