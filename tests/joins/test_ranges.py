import numpy as np
import pytest

from streamcot.joins import ranges
from tests.labelling.rig import Rig


def readings(start, stop):
    """Three machines take turns, one record a second."""
    return [{"id": n, "time": 1e9 + n, "entity": f"m{n % 3}", "views": {"v": [n % 7]}} for n in range(start, stop)]


def worn(start, end, entity="m1", label="worn"):
    return {"entity": entity, "from": 1e9 + start, "until": 1e9 + end, "label": label}


def test_a_short_range_labels_each_of_its_entitys_records(tmp_path):
    rig = Rig(tmp_path, learns=False).feed([*readings(0, 100), worn(10, 22)])
    assert [(position, label) for _, position, label, *_ in rig.learned] == [(n, "worn") for n in range(10, 23, 3)]
    assert rig.counts.read == 1 and not rig.pipeline.waiting


def test_a_long_range_is_sampled_and_weighted_evenly_though_old_records_are_thinned(tmp_path, monkeypatch):
    monkeypatch.setattr(ranges, "RECENT", 64)
    rig = Rig(tmp_path, learns=False).feed([*readings(0, 9000), worn(0, 8990)], 100)
    positions, weights = np.array([(position, weight) for _, position, _, weight, *_ in rig.learned]).T
    assert len(positions) == ranges.SAMPLE and (positions % 3 == 1).all()
    assert np.average(positions, weights=weights) == pytest.approx(4500, rel=0.15)
    assert sum(map(len, rig.pipeline.state().ranges.listed)) < 700


def test_a_range_that_is_not_over_labels_the_rest_when_it_is_however_the_stream_is_cut(tmp_path):
    events = [worn(5, 9, "m2"), *readings(0, 30), worn(20, 50), {"id": 3, "label": "new"}, *readings(30, 80)]
    whole = Rig(tmp_path / "whole", learns=False).feed(events)
    assert sorted(position for _, position, *_ in whole.learned) == [3, 5, 8, *range(22, 50, 3)]
    for size in (1, 8):
        assert Rig(tmp_path / str(size), learns=False).feed(events, size, restarts=(4, 35)).learned == whole.learned


def test_a_later_range_corrects_an_earlier_one_and_a_repeat_changes_nothing(tmp_path):
    events = [*readings(0, 100), worn(10, 22), worn(10, 22), worn(19, 22, label="fine")]
    learned = Rig(tmp_path, learns=False).feed(events).learned
    assert [(at, label, corrects) for _, at, label, _, corrects, _ in learned[5:]] == [
        (19, "fine", True),
        (22, "fine", True),
    ]


def test_ranges_with_no_record_are_counted(tmp_path):
    rig = Rig(tmp_path, learns=False).feed([*readings(0, 50), worn(-90, -10), worn(0, 9, "m9")])
    assert not rig.learned and rig.counts.unjoined == {"no_record": 1} and rig.pipeline.waiting == 1


def test_a_range_overrules_default_labels(tmp_path):
    events = [*readings(0, 420), worn(0, 400), *readings(420, 700)]
    rig = Rig(tmp_path, default="fine", default_after=200).feed(events)
    rig.pipeline.engine.rest()
    learner = rig.pipeline.engine.learner
    notes = learner.labelled.notes
    within = (notes["position"] <= 400) & (notes["position"] % 3 == 1)
    assert (notes["label"] == learner.classes.number("worn")).tolist() == within.tolist()
    assert notes["weight"][within].sum() == pytest.approx(134, rel=0.25)
