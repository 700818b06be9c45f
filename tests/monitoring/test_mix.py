import numpy as np
import pytest

from streamcot.monitoring.mix import WINDOW, Mix


def distance(before, after, seed):
    rng = np.random.default_rng(seed)
    earlier, latest = (rng.choice(len(p), n, p=p / p.sum()) for p, n in ((before, 1024), (after, WINDOW)))
    found, floor = Mix(earlier=np.bincount(earlier), latest=latest)._distance()
    return found / floor


@pytest.mark.parametrize("shares", [np.ones(300), np.ones(1000), 1 / np.arange(1, 301)])
def test_hundreds_of_classes_are_no_shift_until_one_surges(shares):
    assert max(distance(shares, shares, seed) for seed in range(200)) < 1
    assert distance(shares, np.r_[shares[:-1], shares.sum() / 4], 0) > 1
