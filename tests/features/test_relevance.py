"""A weak view must not hurt."""

import numpy as np
import pytest

from streamcot.events.decoder import Decoder
from streamcot.features.maps import fit_maps
from streamcot.features.relevance import fisher_ratios
from streamcot.learning import refit
from streamcot.learning import training_set as sets
from streamcot.learning.ensemble.members import member_logits
from streamcot.scoring.model import featurise
from streamcot.settings.fields import Fields
from tests.learning.blobs import blobs, inputs_of

VIEWS, Y = blobs(600, views="a")


def beside_a_good_view(**views):
    views["a"] = VIEWS["a"]
    return Decoder(Fields()).records([dict(zip(views, row, strict=True)) for row in zip(*views.values(), strict=True)])


def reliability(values, labelled=300):
    maps = fit_maps(beside_a_good_view(b=values), Y[:labelled], 48)
    assert maps.pop("12:a").reliability == 1
    return maps.popitem()[1].reliability


def ids(rng):
    return [{"user": f"u{user}"} for user in rng.integers(0, 400, len(Y))]


@pytest.mark.parametrize("make", [lambda rng: rng.normal(size=(len(Y), 8)), ids])
def test_a_view_of_noise_is_held_back(make):
    assert np.mean([reliability(make(np.random.default_rng(seed))) for seed in range(1, 6)]) < 0.3


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: np.c_[rng.normal(size=(len(Y), 300)), Y + rng.normal(size=len(Y))],
        lambda rng: rng.normal(size=(len(Y), 2)) * (1 + Y[:, None]),
        lambda rng: [{"user": f"u{y}-{rng.integers(130)}"} for y in Y],
    ],
    ids=["one good column of many", "only the spread differs", "hundreds of telling values"],
)
def test_a_view_that_tells_something_is_not(make):
    assert reliability(make(np.random.default_rng(1))) == 1


def test_a_few_labels_judge_no_view():
    assert reliability(np.random.default_rng(1).normal(size=(len(Y), 8)), labelled=5) == 1


def test_noise_does_not_look_relevant_for_having_many_classes():
    rng, labels = np.random.default_rng(0), np.arange(1400) % 700
    noise, good = fisher_ratios(np.c_[rng.normal(size=1400), labels / 200 + rng.normal(0, 0.3, 1400)], labels)
    assert noise < good / 50


def test_the_heads_of_a_weak_view_say_little():
    records = beside_a_good_view(b=ids(np.random.default_rng(1)))
    ensemble = refit.fit_ensemble(sets.training_set(inputs_of(records, Y, 300)))
    logits = member_logits(ensemble.groups, featurise(ensemble.maps, records), 3)
    weak = [own.std() for name, own in logits.items() if name.endswith(":b")]
    assert max(weak) < logits["logistic/12:a"].std() / 3


def test_windows_that_are_featurised_in_parts_give_the_same_features(monkeypatch):
    words = [None if n % 5 == 0 else f"w{y} v{n % 7}" for n, y in enumerate(Y)]
    inputs = inputs_of(beside_a_good_view(t=words, late=[None] * 300 + words[300:]), Y, 300)
    whole = sets.training_set(inputs)
    monkeypatch.setattr(sets, "PART_BYTES", 1000)
    parts = sets.training_set(inputs)
    assert [*whole.features] == [*parts.features] == ["12:a", "text:late", "text:t"]
    assert all(
        np.allclose(own.vectors, parts.features[view].vectors, atol=1e-5) for view, own in whole.features.items()
    )
    assert parts.all_labels.features["text:t"].words.openings.tolist() == [w.encode() for w in words[:300] if w]
