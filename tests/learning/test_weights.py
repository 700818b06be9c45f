import numpy as np

from streamcot.learning.ensemble.members import Member
from streamcot.learning.ensemble.prequential import PrequentialWindow
from streamcot.learning.ensemble.weights import StackWeights, fit_weights
from streamcot.learning.windows import NOTE
from streamcot.scoring.model import softmax

RNG = np.random.default_rng(0)
TRUTH = RNG.normal(0, 2, (300, 3))
LABELS = (TRUTH + RNG.gumbel(size=TRUTH.shape)).argmax(1)
NOISE = RNG.normal(0, 2, (300, 3))


def fitted(shifts=0 * TRUTH, **logits):
    notes = np.zeros(300, NOTE)
    notes["label"], notes["weight"] = LABELS, 1
    prequential = PrequentialWindow(
        notes, {name: said.astype("f4") for name, said in logits.items()}, shifts.astype("f4")
    )
    return fit_weights(
        [Member(name, None, None) for name in logits], prequential, StackWeights(), steps=30, with_shift=True
    )


def test_a_member_that_knows_nothing_loses_its_weight():
    weights = fitted(joint=TRUTH, propagation=NOISE).weights
    assert weights["propagation"] < 0.2 * weights["joint"]


def test_an_overconfident_member_is_tempered():
    assert 0.2 < fitted(joint=4 * TRUTH).weights["joint"] < 0.33


def test_a_bias_is_undone():
    assert softmax(fitted(joint=TRUTH + np.array([1.5, 0, 0])).bias[None])[0, 0] < 0.2


def test_the_shift_coefficient_follows_what_shifts_have_meant():
    assert fitted(NOISE, joint=TRUTH + NOISE).shift_coefficient < -0.5
    assert fitted(NOISE, joint=TRUTH - NOISE).shift_coefficient > 0.5
    assert abs(fitted(NOISE, joint=TRUTH).shift_coefficient) < 0.15


def test_a_member_is_not_blamed_for_labels_before_its_time():
    late = np.where(np.arange(300)[:, None] < 250, np.nan, TRUTH)
    weights = fitted(joint=TRUTH, linear=late).weights
    assert 0.5 < weights["linear"] / weights["joint"] < 2.5
