import numpy as np
import pytest

from streamcot.events.batch import Dense, Records
from streamcot.events.clock import Clock
from streamcot.labelling.sample import Sample, noted
from streamcot.learning.draws import Purpose, draws


def offer(sample, positions, importance=1, count=50, size=np.inf):
    view = Dense(np.ones(len(positions), bool), positions[:, None] * np.ones(10))
    records = Records(positions.astype(np.uint64), np.zeros(len(positions)), {"10:v": view})
    return sample.offered(records, noted(positions, draws(positions, Purpose.POOL), None, importance), count, size)


def test_the_weights_add_up_to_the_records_of_each_kind_however_one_is_favoured():
    totals = []
    for first in range(0, 300_000, 1000):
        positions = np.arange(first, first + 1000)
        sample = offer(Sample(), positions, np.where(positions % 10, 1, 30))
        totals.append(np.bincount(np.array(sample.positions) % 10 == 0, sample.weights, 2))
    assert np.mean(totals, axis=0) == pytest.approx([900, 100], rel=0.05)


@pytest.mark.parametrize(("size", "kept"), [(np.inf, 50), (1650, 20)])
def test_it_is_bounded_and_the_same_for_any_batches(size, kept):
    whole, parts = offer(Sample(), np.arange(1000), size=size), Sample()
    for positions in np.array_split(np.arange(1000), 37):
        parts = offer(parts, positions, size=size)
    assert len(whole.positions) == kept and (parts.positions, parts.bar) == (whole.positions, whole.bar)
    assert parts.members.records.views["10:v"].values[:, 0].tolist() == parts.positions


def test_the_clock_passes_over_wrong_and_missing_times():
    times = np.array([np.nan, 1, 2, 3, 9e9, 4, np.nan, 5, 0, 6, 7, 8])
    whole, clock = Clock().read(times), Clock()
    assert np.isnan(whole[0]) and whole[1:].tolist() == sorted(whole[1:]) and whole[-1] == 6
    np.testing.assert_array_equal(np.concatenate([clock.read(times[n : n + 1]) for n in range(len(times))]), whole)
