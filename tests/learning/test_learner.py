import numpy as np
import pytest

from streamcot.errors import UserError
from streamcot.learning import training_set
from streamcot.learning.ensemble.members import member_logits
from streamcot.learning.methods import METHODS, propagation
from streamcot.scoring.model import featurise
from tests.learning.blobs import blobs, engine, error, feed, records_of

TEST, TRUTH = blobs(1000, seed=9)
LEARNED = 0.15  # an error that a few dozen labels reach; guessing gives 0.67


def every(n, step):
    return np.arange(n) % step == 0


def taught(n=600, step=20, **settings):
    learner = engine(**settings)
    feed(learner, *blobs(n), every(n, step))
    return learner


def test_unlabelled_records_beat_the_twin():
    views, y = blobs(3000, classes=4, width=30, apart=0.35)
    answers, late = feed(engine(), views, y, every(3000, 75)), slice(1500, None)
    assert error(answers, y, rows=late) < 0.7 * error(answers, y, "twin", late)


def test_unlabelled_records_do_no_harm_where_clusters_mislead():
    rng = np.random.default_rng(0)
    cluster, y = rng.integers(2, size=(3000, 1)), rng.integers(2, size=3000)
    views = {
        "a": np.c_[4 * cluster + rng.normal(size=(3000, 6)), 3 * y + rng.normal(size=3000)],
        "b": 4 * cluster + rng.normal(size=(3000, 6)),
    }
    answers, late = feed(engine(), views, y, every(3000, 25)), slice(1500, None)
    assert error(answers, y, rows=late) < error(answers, y, "twin", late) + 0.015 < 0.13


@pytest.mark.parametrize("names", ["a", "abcd"])
def test_any_number_of_views_is_learned(names):
    views, y = blobs(600, views=names, apart=1)
    assert error(feed(engine(), views, y, every(600, 30)), y, rows=slice(400, None)) < LEARNED


def test_confidence_is_calibrated_with_and_without_a_view():
    learner = engine()
    feed(learner, *blobs(2000, views="abc", apart=0.3), every(2000, 8))
    views, y = blobs(3000, views="abc", apart=0.3, seed=1)
    for names in ("abc", "ab", "a"):
        answers = learner.answer(records_of(**{name: views[name] for name in names}))
        assert abs(answers.served["confidence"].mean() - (1 - error(answers, y))) < 0.06


def test_one_class_is_served_unsurely_and_a_late_one_is_learned():
    learner = engine()
    views, y = blobs(600, apart=1, priors=[1, 0, 0])
    served = feed(learner, views, y, every(600, 12)).served
    assert (served["label"][1:] == 0).all() and served["confidence"].max() < 0.5
    views, y = blobs(600, apart=1, seed=1)
    assert error(feed(learner, views, y, every(600, 30)), y, rows=slice(400, None)) < LEARNED
    assert len(learner.status().learning.priors) == 3


def test_extreme_and_missing_values_harm_nothing_later():
    views, y = blobs(600)
    for row, value in zip(range(0, 200, 20), [1e-30, 2e19, 1e300, -1e300, np.nan] * 2, strict=True):
        views["a"][row, row // 20] = views["b"][row + 1] = value
    views["a"][:, -1] = 7
    learner = engine(output={"probabilities": True})
    assert np.isfinite(feed(learner, views, y, every(600, 20)).probabilities).all()
    assert not learner.status().learning.failures
    assert error(learner.answer(records_of(**TEST)), TRUTH) < LEARNED


def test_a_method_that_fails_sits_out_and_is_counted(monkeypatch):
    monkeypatch.setattr(propagation, "propagate", lambda training, basis, *_: np.full((basis.x.shape[1], 3), np.nan))
    learner = taught()
    status = learner.status().learning
    assert status.failures["propagation"] > 0 and "propagation" not in status.weights
    assert error(learner.answer(records_of(**TEST)), TRUTH) < LEARNED


def test_a_refit_that_fails_leaves_the_last_model_serving(monkeypatch):
    learner = taught()
    monkeypatch.setattr(training_set, "fit_basis", lambda *_: np.linalg.cholesky(-np.eye(2)))
    views, y = blobs(300, seed=1)
    assert error(feed(learner, views, y, every(300, 20)), y) < LEARNED
    assert learner.status().learning.failures["features"] > 0


def test_the_status_tells_of_every_method_and_of_co_training():
    learner = taught(1500, output={"probabilities": True})
    status = learner.status().learning
    assert set(status.weights) >= set(METHODS) - {
        "ngrams",
        "bayes_em",
        "river",
        "boosting",
        "forest",
        "temporal",
    }
    served = learner.answer(records_of(**TEST))
    brier = ((served.probabilities - (TRUTH[:, None] == served.classes)) ** 2).sum(1).mean()
    assert abs(status.risk.rewritten - brier) < 3 * status.risk.rewritten_variance**0.5 < 0.2
    assert min(status.pseudo_labels.values()) > 0 and min(status.pseudo_label_precision.values()) > 0.7
    assert 0.3 < status.gamma < status.independence <= 1


def test_a_sampled_class_is_weighed_back_to_its_true_share():
    views, y = blobs(30_000, classes=2, priors=[0.98, 0.02], apart=0.4)
    learner = engine(output={"probabilities": True})
    answers = feed(learner, views, y, (y == 1) | every(len(y), 50), np.where(y, 1, 50))
    assert answers.probabilities[15_000:, answers.classes.index(1)].sum() == pytest.approx(y[15_000:].sum(), rel=0.25)


def test_classes_are_renamed_and_merged_at_a_start():
    learner = engine(taught().state, {"probabilities": True}, rename={"0": "zero", "1": "rest", "2": "rest"})
    names = np.array(["zero", "rest", "rest"], object)
    answers = learner.answer(records_of(**TEST))
    assert sorted(filter(None, answers.classes)) == ["rest", "zero"] and error(answers, names[TRUTH]) < LEARNED
    assert answers.probabilities[:, answers.classes.index(None)].max() < 1e-6
    views, y = blobs(300, seed=2)
    assert error(feed(learner, views, y, every(300, 10)), names[y]) < LEARNED
    assert len(learner.status().learning.classes) == 3


def test_a_rename_must_be_final():
    with pytest.raises(ValueError, match="final name"):
        engine(rename={"a": "b", "b": "c"})


@pytest.mark.parametrize("threshold", [0.05, 0.9])
def test_the_positive_class_is_served_from_its_threshold(threshold):
    output = {"positive": 1, "threshold": threshold, "probabilities": True}
    answers = engine(taught().state, output).answer(records_of(**TEST))
    labels, positive = answers.served["label"], answers.classes.index(1)
    assert np.array_equal(labels == positive, answers.probabilities[:, positive] >= threshold)
    assert np.array_equal(answers.served["confidence"], answers.probabilities[np.arange(1000), labels])


def test_a_frozen_model_answers_the_same_whatever_comes():
    learner = engine(taught().state, frozen=True)
    before = learner.answer(records_of(**TEST)).served
    views, y = blobs(1000, priors=[0.9, 0.05, 0.05], seed=3)
    feed(learner, views, (y + 1) % 3, every(1000, 5))
    assert np.array_equal(learner.answer(records_of(**TEST)).served, before)


@pytest.mark.parametrize("name", ["naive_bayes.GaussianNB", "linear_model.LogisticRegression"])
def test_a_river_classifier_teaches_a_head(name):
    learner = taught(240, 4, river={"a": {"classifier": name}}).learner
    said = member_logits(learner.stack.groups, featurise(learner.stack.ensemble.maps, records_of(**TEST)), 3)
    assert "river/12:b" not in said and learner.status().weights["river"] > 0
    assert (np.array(learner.classes.names)[said["river/12:a"].argmax(1)] != TRUTH).mean() < 0.3


@pytest.mark.parametrize("name", ["tree.Oak", "metrics.Accuracy", "os.system"])
def test_a_name_that_is_no_river_classifier_stops_the_start(name):
    with pytest.raises(UserError, match=name):
        engine(river={"a": {"classifier": name}})
