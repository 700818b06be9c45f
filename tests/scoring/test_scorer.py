from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from streamcot.events.batch import Dense, Records
from streamcot.learning.ensemble.members import member_logits
from streamcot.scoring.model import Model, featurise, softmax
from streamcot.scoring.scorer import _probabilities, merge, score
from tests.learning.blobs import blobs, engine, feed, records_of
from tests.monitoring.world import warmed

VIEWS, _ = blobs(200, seed=1)


@pytest.fixture(scope="module")
def learner():
    taught = engine()
    feed(taught, *blobs(500), np.arange(500) % 25 == 0)
    return taught.learner


def test_nothing_is_served_before_a_label():
    assert (score(Model(), records_of(**VIEWS)).served["label"] == -1).all()


@settings(derandomize=True, deadline=None, max_examples=20)
@given(cuts=st.sets(st.integers(1, 199), max_size=5))
def test_answers_do_not_depend_on_how_a_stream_is_cut(learner, cuts):
    records = records_of(**VIEWS)
    parts = [score(learner.model, records.take(slice(a, b)), 77 + a) for a, b in pairwise([0, *sorted(cuts), 200])]
    assert np.array_equal(merge(parts).probabilities, score(learner.model, records, 77).probabilities)


def test_the_model_is_the_weighted_sum_of_its_members(learner):
    records = records_of(**VIEWS)
    said = member_logits(learner.stack.groups, featurise(learner.stack.ensemble.maps, records), 3)
    logits = sum(weight * said[name] for name, weight in learner.stack.stacker.served.weights.items())
    expected = _probabilities(learner.model, (logits + learner.model.bias[0] + learner.model.shift)[:, None])
    assert score(learner.model, records).probabilities == pytest.approx(expected[:, 0], abs=1e-4)


def test_an_absent_view_is_left_out_of_its_record_alone(learner):
    whole, present = records_of(**VIEWS), np.arange(200) % 2 == 0
    patchy = Records(whole.keys, whole.times, whole.views | {"12:b": Dense(present, VIEWS["b"][present])})
    mixed, both, one = (score(learner.model, each) for each in (patchy, whole, records_of(a=VIEWS["a"])))
    assert mixed.probabilities[present] == pytest.approx(both.probabilities[present], abs=1e-5)
    assert mixed.probabilities[~present] == pytest.approx(one.probabilities[~present], abs=1e-5)
    assert (mixed.view_labels["12:b"][~present] == -1).all()


def test_a_record_with_no_known_view_gets_the_priors(learner):
    probabilities = score(learner.model, records_of(other=VIEWS["a"])).probabilities
    assert np.ptp(probabilities, axis=0).max() == 0 and probabilities[0] == pytest.approx(
        learner.stack.ensemble.priors, abs=0.15
    )


def test_the_twin_votes_as_the_served_model_does_on_a_record_that_lacks_a_view():
    learner = warmed("array", "peer").state.learner
    records = learner.pool.frozen()[0].records
    served = score(learner.model, structs.replace(records, views={"6:peer": records.views["6:peer"]})).served
    assert np.mean(served["label"] == served["twin"]) > 0.9


@pytest.mark.parametrize("classes", [2, 9, 300])
def test_a_record_s_probabilities_do_not_depend_on_how_many_come_with_it(classes):
    logits = np.random.default_rng(0).normal(size=(70, classes)).astype(np.float32)
    assert all(np.array_equal(softmax(logits[:n]), softmax(logits)[:n]) for n in range(1, 70))
