import numpy as np
import pytest

from streamcot.learning.methods import cotraining, logistic
from streamcot.learning.methods.cotraining import cotrain, most_confident, with_agreement
from streamcot.scoring.model import softmax
from streamcot.settings.learning import LearningSettings
from tests.learning.blobs import blobs, training_set_of

VIEWS, Y = blobs(1212, width=24, apart=0.45)


@pytest.fixture(scope="module")
def training():
    return training_set_of(VIEWS, Y, 12)


@pytest.fixture(scope="module")
def start(training):
    return {view: logistic.supervised(training, basis) for view, basis in training.bases.items()}


def labels(training, weights):
    return {view: (training.bases[view].x @ own).argmax(1) for view, own in weights.items()}


@pytest.mark.parametrize("form", ["cross_entropy", "squared"])
def test_independent_views_teach_each_other(training, start, form):
    taught, _ = cotrain(training, start, LearningSettings(agreement_loss=form))
    before, after = labels(training, start), labels(training, taught)
    assert all((after[view] != Y).mean() < 0.7 * (before[view] != Y).mean() for view in start)


def test_the_budget_bounds_each_iteration(training, start):
    _, counts = cotrain(training, start, LearningSettings(iterations=4, k_pseudo=10))
    assert set(counts.values()) == {40}


def test_it_stops_when_nothing_is_offered(training, start):
    taught, counts = cotrain(training, start, LearningSettings(tau_pseudo=1, iterations=100))
    assert set(counts.values()) == {0}
    assert all(taught[view] is start[view] for view in start)


def test_used_records_leave_the_pool(training, start, monkeypatch):
    updates, update = [], cotraining._update
    monkeypatch.setattr(cotraining, "_update", lambda *args: updates.append(args[1]) or update(*args))
    _, counts = cotrain(training, start, LearningSettings(tau_pseudo=0, k_pseudo=1200, iterations=100))
    assert max(counts.values()) <= 1200 and len(updates) < 20


def test_peers_are_frozen_so_the_order_of_views_does_not_matter(training, start):
    backwards = training_set_of(VIEWS, Y, 12)
    backwards.bases.update({view: backwards.bases.pop(view) for view in list(backwards.bases)[:1]})
    assert list(backwards.bases) != list(training.bases)
    first, second = (cotrain(each, start, LearningSettings())[0] for each in (training, backwards))
    assert all(np.array_equal(first[view], second[view]) for view in start)


def test_the_agreement_loss_applies_only_above_its_threshold(training, start):
    def disagreement(**settings):
        first, second = labels(training, cotrain(training, start, LearningSettings(k_pseudo=3, **settings))[0]).values()
        return (first != second).mean()

    assert disagreement(lambda_agree=5, tau_agree=1) == disagreement(lambda_agree=0, tau_agree=1)
    assert disagreement(lambda_agree=5, tau_agree=0.5) < 0.8 * disagreement(lambda_agree=0, tau_agree=1)


def test_a_benched_view_is_taught_from_nothing_and_teaches_nobody(start):
    training = training_set_of(VIEWS, Y, 12, benched=["24:b"])
    taught, counts = cotrain(training, {"24:a": start["24:a"]}, LearningSettings())
    assert counts["24:a"] == 0 and (labels(training, taught)["24:b"] != Y).mean() < 0.25


def test_offers_are_taken_most_confident_first_within_each_class_share():
    chosen = most_confident(np.array([0, 0, 0, 1, 1]), np.array([0.9, 0.99, 0.95, 0.7, 0.8]), np.array([0.5, 0.5]), 3)
    assert chosen.tolist() == [1, 2, 4]


@pytest.mark.parametrize("form", ["cross_entropy", "squared"])
def test_the_gradient_is_the_losss(form):
    rng = np.random.default_rng(0)
    logits, direction = rng.normal(size=(2, 5, 3))
    loss = with_agreement(rng.random((5, 3)), softmax(rng.normal(size=(5, 3))), rng.random((5, 1)), form)
    slope = (loss(softmax(logits + 1e-5 * direction))[0] - loss(softmax(logits - 1e-5 * direction))[0]) / 2e-5
    assert np.vdot(loss(softmax(logits))[1], direction) == pytest.approx(slope, rel=1e-4)
