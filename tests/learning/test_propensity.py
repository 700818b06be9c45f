import numpy as np
import pytest

from streamcot.events.batch import SERVED
from streamcot.learning.priors import estimate_priors
from streamcot.learning.propensity import LabelPropensity
from streamcot.learning.windows import NOTE


def selected(chance, seed=0):
    """A propensity that has seen 40,000 calibrated answers, each labelled with `chance(confidence, right)`."""
    rng, served, propensity = np.random.default_rng(seed), np.zeros(40_000, SERVED), LabelPropensity()
    served["label"], served["confidence"] = rng.integers(2, size=40_000), rng.beta(6, 1.2, 40_000)
    right = rng.random(40_000) < served["confidence"]
    for start in range(0, 40_000, 64):
        propensity.see(served[start : start + 64], start)
    rows = np.flatnonzero(rng.random(40_000) < chance(served["confidence"], right))
    notes = np.zeros(len(rows), NOTE)
    notes["position"], notes["weight"], notes["confidence"] = rows, 1, served["confidence"][rows]
    notes["served"], notes["label"] = served["label"][rows], served["label"][rows] ^ ~right[rows]
    propensity.receive(notes)
    propensity.refresh()
    return propensity, notes, right.mean()


@pytest.mark.parametrize("seed", range(5))
def test_a_random_sample_is_left_as_it_is(seed):
    propensity, notes, _ = selected(lambda *_: 0.01, seed)
    assert not propensity.skewed and (propensity.weights(notes["confidence"], notes["served"]) == 1).all()


def test_labels_of_doubtful_records_are_weighed_back():
    propensity, notes, accuracy = selected(lambda confidence, _: np.where(confidence < 0.65, 0.15, 0.006))
    right = notes["served"] == notes["label"]
    assert propensity.skewed and right.mean() < accuracy - 0.15
    assert np.average(right, weights=propensity.weights(notes["confidence"])) == pytest.approx(accuracy, abs=0.05)


def test_labels_of_mistakes_alone_are_noticed():
    assert selected(lambda _, right: 0.05 * ~right)[0].only_mistakes


def test_priors_are_even_unless_the_counts_say_otherwise():
    even, sure = estimate_priors(np.array([7.0, 4, 5, 3, 6, 5]))
    assert np.ptp(even) < 0.04
    uneven, unsure = estimate_priors(np.array([57.0, 3]))
    assert uneven[1] == pytest.approx(0.06, abs=0.02) and unsure[1] < sure.min()


@pytest.mark.parametrize("share", [0.1, 1])
def test_frequent_labels_of_many_classes_are_a_random_sample(share):
    rng, served, propensity = np.random.default_rng(0), np.zeros(10_000, SERVED), LabelPropensity()
    served["label"], served["confidence"] = rng.integers(300, size=10_000), rng.beta(6, 1.2, 10_000)
    for start in range(0, 10_000, 256):
        propensity.see(served[start : start + 256], start)
    rows = np.flatnonzero(rng.random(10_000) < share)
    notes = np.zeros(len(rows), NOTE)
    notes["position"], notes["weight"], notes["confidence"] = rows, 1, served["confidence"][rows]
    notes["served"] = notes["label"] = served["label"][rows]
    propensity.receive(notes)
    propensity.refresh()
    assert not propensity.skewed
