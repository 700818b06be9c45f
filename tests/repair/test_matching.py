import numpy as np
import pytest

from streamcot.events.batch import Dense
from streamcot.repair.matching import column_maps


@pytest.mark.parametrize("seed", range(5))
def test_a_column_map_finds_columns_that_changed_place_unit_and_sign(seed):
    rng = np.random.default_rng(seed)
    means, order = 2 * rng.normal(size=(8, 12)), rng.permutation(12)
    units, labels = rng.lognormal(0, 3, 12) * rng.choice([-1, 1], 12), rng.integers(8, size=(2, 500))
    old, new = means[labels] + rng.normal(size=(2, 500, 12))
    best = column_maps(None, old, np.eye(8)[labels[0]], new[:, order] * units + 7, np.eye(8)[labels[1]])[-1]
    assert (best.sources == order).all() and (best.signs == np.sign(units)).all()
    mapped = best(Dense(np.ones(500, bool), old), np.ones(500, bool)).values
    assert np.abs((mapped - 7) / units - old[:, order]).mean() < 0.4


def test_another_mix_of_classes_is_not_taken_for_a_change_of_the_columns():
    rng = np.random.default_rng(0)
    labels = [rng.choice(2, 800, p=mix) for mix in ([0.5, 0.5], [0.9, 0.1])]
    old, new = (4 * each[:, None] + rng.normal(size=(800, 3)) for each in labels)
    plain = column_maps(None, old, np.eye(2)[labels[0]], new + 10, np.eye(2)[labels[1]])[0]
    assert np.abs(plain(Dense(np.ones(800, bool), old), np.ones(800, bool)).values - 10 - old).mean() < 0.3
