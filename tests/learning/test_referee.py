import numpy as np

from streamcot.learning.evidence import Evidence
from streamcot.learning.panel import Member
from streamcot.learning.referee import Ruling, weigh
from streamcot.learning.windows import NOTE
from streamcot.scoring.model import softmax

RNG = np.random.default_rng(0)
TRUTH = RNG.normal(0, 2, (300, 3))
LABELS = (TRUTH + RNG.gumbel(size=TRUTH.shape)).argmax(1)
NOISE = RNG.normal(0, 2, (300, 3))


def ruling(swings=0 * TRUTH, **logits):
    notes = np.zeros(300, NOTE)
    notes["label"], notes["weight"] = LABELS, 1
    evidence = Evidence(notes, {name: said.astype("f4") for name, said in logits.items()}, swings.astype("f4"))
    return weigh([Member(name, None, None) for name in logits], evidence, Ruling(), steps=30, tilting=True)


def test_a_member_that_knows_nothing_loses_its_say():
    weights = ruling(joint=TRUTH, propagation=NOISE).weights
    assert weights["propagation"] < 0.2 * weights["joint"]


def test_an_overconfident_member_is_tempered():
    assert 0.2 < ruling(joint=4 * TRUTH).weights["joint"] < 0.33


def test_a_bias_is_undone():
    assert softmax(ruling(joint=TRUTH + np.array([1.5, 0, 0])).bias[None])[0, 0] < 0.2


def test_the_tilt_follows_what_swings_have_meant():
    assert ruling(NOISE, joint=TRUTH + NOISE).tilt < -0.5
    assert ruling(NOISE, joint=TRUTH - NOISE).tilt > 0.5
    assert abs(ruling(NOISE, joint=TRUTH).tilt) < 0.15


def test_a_member_is_not_blamed_for_labels_before_its_time():
    late = np.where(np.arange(300)[:, None] < 250, np.nan, TRUTH)
    weights = ruling(joint=TRUTH, linear=late).weights
    assert 0.5 < weights["linear"] / weights["joint"] < 2.5
