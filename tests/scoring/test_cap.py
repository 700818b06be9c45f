import numpy as np
import pytest
from pydantic import ValidationError

from streamcot.events.batch import SERVED, Records
from streamcot.scoring.cap import BURST, FlagCap
from streamcot.scoring.model import Model
from streamcot.scoring.scorer import ScoredBatch
from streamcot.settings.output import OutputSettings

MODEL = Model(classes=["fine", "fraud"], decision=(1, 0.2))


def capped(chances, share, size):
    cap, parts = FlagCap(), []
    for some in np.split(chances.astype("f4"), range(size, len(chances), size)):
        served = np.zeros(len(some), SERVED)
        served["label"], served["confidence"] = some >= 0.2, np.where(some >= 0.2, some, 1 - some)
        parts.append(cap(ScoredBatch(Records(), served, np.c_[1 - some, some], {}), MODEL, share).served)
    return np.concatenate(parts)


def test_the_likeliest_are_flagged_and_no_burst_breaks_the_cap():
    chances = np.random.default_rng(0).random(20_000) * np.repeat([0.6, 0.6, 1, 0.6], 5000)
    served = capped(chances, 0.02, 1000)
    flagged = served["label"] == 1
    surplus = np.cumsum(flagged - 0.02)
    assert surplus.max() <= 1e-6 and (surplus - np.minimum.accumulate(surplus)).max() <= BURST
    assert flagged[5000:10_000].mean() > 0.017 and chances[5000:10_000][flagged[5000:10_000]].min() > 0.57
    assert served["confidence"] == pytest.approx(np.where(flagged, chances, 1 - chances), abs=1e-6)
    assert np.array_equal(served, capped(chances, 0.02, 37))


def test_it_takes_nothing_from_a_stream_that_stays_below_it():
    chances = np.where(np.arange(5000) % 100 == 99, 0.3, 0.01)
    assert np.array_equal(capped(chances, 0.05, 500)["label"], chances > 0.2)


def test_it_needs_a_positive_class():
    with pytest.raises(ValidationError, match="max_positive_share needs `positive`"):
        OutputSettings(max_positive_share=0.1)
