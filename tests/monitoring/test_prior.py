"""The mix of classes, and classes that no label has had."""

import numpy as np
import pytest
from msgspec import structs

from streamcot.monitoring.detectors.mix import WINDOW, MixDetector
from tests.monitoring.world import MEANS, WARM, warmed


def distance(before, after, seed):
    rng = np.random.default_rng(seed)
    earlier, latest = (rng.choice(len(p), n, p=p / p.sum()) for p, n in ((before, 1024), (after, WINDOW)))
    found, floor = MixDetector(earlier=np.bincount(earlier), latest=latest)._distance()
    return found / floor


@pytest.mark.parametrize("shares", [np.ones(300), np.ones(1000), 1 / np.arange(1, 301)])
def test_hundreds_of_classes_are_no_shift_until_one_surges(shares):
    assert max(distance(shares, shares, seed) for seed in range(200)) < 1
    assert distance(shares, np.r_[shares[:-1], shares.sum() / 4], 0) > 1


def test_a_shift_of_a_rare_class_is_not_from_0_to_0_percent():
    mix = MixDetector(earlier=np.array([1020, 4]), latest=np.r_[np.zeros(511, int), 1])
    assert "rare from 0.391% to 0.195%" in mix.finding(["common", "rare"], sudden=False).message


@pytest.mark.parametrize("where", ["between", "beyond"])
def test_records_of_an_unknown_class_raise_an_alarm_and_lower_the_estimate(where):
    world, rng, drawn = warmed("array", "peer").play(1024), np.random.default_rng(0), []
    before = world.status.estimated_accuracy

    def view(number):
        means = MEANS[2 * number]
        centre = means[:3].mean(0) if where == "between" else means.mean(0) + 2.2 * (-1) ** np.arange(6)

        def change(row):
            if not number:
                drawn.append(rng.random() < 0.15)
            return (centre + rng.normal(size=6) * (0.3 if where == "between" else 1)).tolist() if drawn[-1] else row

        return change

    world.play(1024, array=view(0), peer=view(1))
    assert world.story[0][2] is None and world.alarms[0].at <= WARM + 1024 + 1000 and not world.benched
    assert world.status.estimated_accuracy < before - 0.07


def test_a_model_that_has_itself_grown_less_sure_raises_no_alarm_for_new_classes():
    world = warmed("array", "peer")
    world.frozen, learner = True, world.state.learner
    before = world.state.monitor.novelty.doubt.latest.mean()
    learner.model = structs.replace(learner.model, novelty=learner.model.novelty + 0.03)
    assert world.play(1024).story == []
    assert world.state.monitor.novelty.doubt.latest.mean() > before + 0.05
