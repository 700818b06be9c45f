"""The classifier among River's own parts."""

import copy
import itertools
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from river import base, checks, datasets, drift, ensemble, evaluate, feature_extraction, metrics, preprocessing

from streamcot import Classifier

PHISHING = list(datasets.Phishing().take(80))


def stream(count, flipped_from=None):
    rng = np.random.default_rng(0)
    for n in range(count):
        y = bool(rng.integers(2))
        yield {"a": rng.normal(4 * y), "b": rng.normal()}, y != (flipped_from is not None and n >= flipped_from)


def shortened(check):
    """River's streams take half a minute in all; `checks.check_estimator` runs them whole."""
    if not isinstance(check, partial):
        return check
    return partial(check.func, dataset=list(itertools.islice(check.keywords["dataset"], 36)))


def test_rivers_checks():
    model = Classifier(learning={"iterations": 1})
    each_once = {check.__name__: check for check in reversed(list(checks.yield_checks(model)))}
    assert "check_learn_many_matches_learn_one" in each_once
    for name in sorted(each_once.keys() - model._unit_test_skips()):
        shortened(each_once[name])(model.clone())


def test_the_check_that_is_skipped_holds_from_the_second_class_on():
    model = Classifier()
    model.learn_one(PHISHING[0][0], True)
    assert model.predict_proba_one(PHISHING[0][0])[True] < 0.5
    model.learn_one(PHISHING[1][0], False)
    checks.clf.check_predict_proba_one(model, PHISHING[:20])


def test_a_clone_has_the_settings_and_no_model(tmp_path):
    (config := tmp_path / "settings.yaml").write_text("learning: {iterations: 1}")
    model = Classifier(config, learning={"tau_pseudo": 0.7}, output={"positive": True, "threshold": 0.2})
    model.learn_many(*zip(*PHISHING[:10], strict=True))
    model.save(tmp_path / "state")
    assert isinstance(model, base.Classifier)
    for clone in (model.clone(), Classifier.load(tmp_path / "state").clone()):
        learning = clone.settings.learning
        assert (learning.iterations, learning.tau_pseudo, clone.settings.output.threshold) == (1, 0.7, 0.2)
        assert clone.classes == []
    assert model.clone({"learning": {"iterations": 2}}).settings.learning.iterations == 2


def test_a_copy_goes_on_as_the_original_does():
    model = Classifier()
    model.learn_many([x for x, _ in PHISHING[:40]], [y if n % 3 else None for n, (_, y) in enumerate(PHISHING[:40])])
    copies = [copy.deepcopy(model), pickle.loads(pickle.dumps(model)), model.clone(include_attributes=True)]
    xs, ys = zip(*PHISHING[70:], strict=True)
    for each in (model, *copies):
        each.learn_many(xs, ys)
    assert all(each.predict_proba_many(xs) == model.predict_proba_many(xs) for each in copies)


@pytest.mark.parametrize(
    "build",
    [
        lambda: preprocessing.StandardScaler() | Classifier(),
        lambda: feature_extraction.RBFSampler(0.1, 10, seed=0) | Classifier(),  # Its features' names are tuples.
        lambda: ensemble.BaggingClassifier(Classifier(), n_models=2, seed=0),
    ],
    ids=["pipeline", "tuple names", "bagging"],
)
def test_progressive_validation(build):
    assert evaluate.progressive_val_score(stream(40), build(), metrics.ROCAUC()).get() > 0.8


def test_drift_retraining_starts_a_new_one():
    first = Classifier(monitoring={"self_repair": False})
    model = drift.DriftRetrainingClassifier(first, drift.binary.DDM(), train_in_background=False)
    for x, y in stream(90, flipped_from=60):
        model.learn_one(x, y)
    assert model.model is not first and not model.model.settings.monitoring.self_repair
    assert np.mean([model.predict_one(x) == y for x, y in stream(50, flipped_from=0)]) > 0.8


@pytest.mark.parametrize(("frame", "series"), [(pd.DataFrame, pd.Series), (pa.table, lambda y: pa.chunked_array([y]))])
def test_a_pipeline_takes_frames_and_gives_their_own_kind_back(frame, series):
    xs, ys = zip(*stream(40), strict=True)
    table, labels = frame({name: [x[name] for x in xs] for name in "ab"}), series(list(ys))
    assert len(Classifier().predict_many(table)) == 40
    pipeline = preprocessing.StandardScaler() | Classifier()
    pipeline.learn_many(table, labels)
    predicted, probabilities = pipeline.predict_many(table), pipeline.predict_proba_many(table)
    assert (type(predicted), type(probabilities)) == (type(labels), type(table)) and probabilities.shape == (40, 2)
    assert np.mean(np.asarray(predicted) == ys) > 0.9
