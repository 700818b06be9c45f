"""Following a stream that moves: with no labels, and with many."""

from itertools import pairwise

import numpy as np
import pytest
from msgspec import structs

from streamcot.engine import EngineState, answer
from streamcot.events.batch import JoinedLabel
from streamcot.learning.online.history import earlier_rows
from streamcot.state import snapshot
from streamcot.state.codec import pack
from tests.learning.blobs import blobs, engine, error, feed, records_of

N = 3000
FIRST = np.arange(N) < 150
LATE = slice(-800, None)


def drifting(views="ab", speed=1.0):
    """Every class drifts a way of its own, and all of them one more."""
    (values, y), rng = blobs(N, views=views, apart=0.9), np.random.default_rng(1)
    way = speed * np.arange(N)[:, None] / N
    return {v: x + way * (rng.normal(0, 3, 12) + rng.normal(0, 0.7, (3, 12))[y]) for v, x in values.items()}, y


def share(learner):
    return learner.status().learning.weights.get("incremental_cotraining", 0)


@pytest.mark.parametrize("views", ["ab", "a"])
def test_drift_is_followed_after_the_labels_stop(views):
    (values, y), learner = drifting(views), engine()
    predictions = feed(learner, values, y, FIRST)
    assert share(learner) > 0.5 and error(predictions, y, rows=LATE) < 0.05
    assert error(predictions, y, "twin", LATE) > 0.15


def test_the_model_that_scorers_get_follows_the_drift():
    (values, y), learner = drifting(), engine()
    feed(learner, values, y, FIRST)
    version, last = learner.learner.model.version, records_of(**{view: x[-200:] for view, x in values.items()})
    assert error(answer(learner.learner.model, last, learner.output, None), y[-200:]) < 0.05
    feed(learner, {view: x[-64:] for view, x in values.items()}, y[-64:], np.zeros(64, bool))
    assert learner.learner.model.version > version


def test_the_settings_of_co_training_govern_it():
    def moved(**settings):
        learner = engine(**settings)
        feed(learner, {view: x[:900] for view, x in drifting()[0].items()}, drifting()[1][:900], FIRST[:900])
        cotraining = learner.learner.online.cotraining
        return cotraining and np.abs(cotraining.classes.means - cotraining.start.means).sum()

    assert moved(iterations=0) is None
    assert moved(tau_pseudo=1, tau_agree=1) == moved(k_pseudo=0, lambda_agree=0) == 0
    assert moved(tau_pseudo=1) > 0 and moved(lambda_agree=0) > 2 * moved(k_pseudo=1, lambda_agree=0) > 0


@pytest.mark.parametrize("priors", [None, [0.8, 0.1, 0.1]])
def test_nothing_is_served_from_it_where_the_classes_stay_in_place(priors):
    learner = engine()
    feed(learner, *blobs(600), FIRST[:600])
    for seed in range(1, 11):
        feed(learner, *blobs(256, priors=priors, seed=seed), np.zeros(256, bool))
        assert not share(learner)


def test_it_gives_way_to_the_ensemble_when_the_views_fall_out():
    (values, y), learner = drifting(), engine()
    feed(learner, values, y, FIRST)
    unpaired = {"a": values["a"][-640:], "b": values["b"][-640:][::-1]}
    feed(learner, unpaired, y[-640:], np.zeros(640, bool))
    assert not share(learner)


def switching(n=1500, every=250):
    """Two concepts take turns: the second gives each cluster the next one's class."""
    values, clusters = blobs(n, classes=6, width=2, apart=6)
    return values, (clusters + np.arange(n) // every % 2) % 6


def test_a_label_counts_at_once_where_that_pays_and_an_old_concept_is_recalled():
    (values, y), learner = switching(), engine()
    predictions = feed(learner, values, y, np.ones(len(y), bool))
    wrong = np.array(predictions.classes)[predictions.served["label"]] != y
    assert wrong[750:].reshape(3, 250).sum(1).max() < 12 and wrong[1250:].sum() < wrong[250:500].sum()
    assert learner.status().learning.weights["neighbours"] > 0.5


def test_the_last_label_serves_while_labels_come_and_no_longer():
    rng, learner = np.random.default_rng(0), engine()
    y = np.arange(1280) // 40 % 2
    values = {view: rng.normal(0.5 * y[:, None], 1, (1280, 2)) for view in "ab"}
    predictions = feed(learner, values, y, np.arange(1280) < 640)
    assert error(predictions, y, rows=slice(320, 640)) < 0.08 and error(predictions, y, rows=slice(700, None)) < 0.4
    assert not learner.learner.online.stacker.serving


def test_labels_are_batched_where_they_come_too_late_to_tell_of_the_next_record():
    rng, learner = np.random.default_rng(0), engine()
    y = np.repeat(rng.integers(2, size=128), 10)
    records = records_of(**{view: rng.normal(4 * y[:, None], 1, (1280, 2)) for view in "ab"})
    learner.process(records, [JoinedLabel(records, row, int(y[row]), row + 100, row) for row in range(1180)], {})
    assert not learner.learner.online.stacker.serving


def test_an_entity_s_own_last_label_is_the_one_that_counts():
    rng, n = np.random.default_rng(0), 1500
    entities = rng.integers(10, size=n)
    y = rng.integers(2, size=(10, 4))[entities, np.arange(n) // 400]
    records = structs.replace(records_of(a=rng.normal(size=(n, 3))), entities=entities.astype(np.uint64) + 1)
    labels = [JoinedLabel(records, row, int(y[row]), row + 1, row) for row in range(0, n, 3)]
    assert error(engine().process(records, labels, {}).answers, y, rows=slice(500, None)) < 0.15


@pytest.mark.parametrize("seed", range(3))
def test_predictions_do_not_depend_on_cuts_or_restores(seed, tmp_path):
    rng = np.random.default_rng(seed)
    values, y = drifting(speed=3) if seed == 0 else switching(800, 150)
    n, delay = (1200, 0) if seed == 0 else (800, 5 * (seed - 1))
    records, rows = records_of(**values), range(150) if seed == 0 else range(0, n - delay, 2)

    def served(cuts):
        learner, parts = engine(), []
        for start, stop in pairwise([0, *cuts, n]):
            labels = [JoinedLabel(records, r, int(y[r]), r + delay + 1 - start, r, (0, 0, 0.5)) for r in rows]
            labels = [label for label in labels if 0 < label.after <= stop - start]
            parts.append(learner.process(records.take(slice(start, stop)), labels, {}).answers.served)
            snapshot.write(tmp_path / "snapshot", pack(learner.state))
            learner = engine(snapshot.read(tmp_path / "snapshot", EngineState))
        assert share(learner) or learner.learner.online.stacker.serving
        return np.concatenate(parts)

    assert np.array_equal(served([]), served(sorted({*rng.integers(1, n, 12).tolist(), 700, 701, 702})))


@pytest.mark.parametrize("seed", range(5))
def test_an_entity_s_earlier_rows_are_found(seed):
    rng = np.random.default_rng(seed)
    known, entities, stops = rng.integers(1, 6, 30), rng.integers(8, size=40), rng.integers(31, size=40)
    for entity, stop, rows in zip(entities, stops, earlier_rows(known, entities, stops, 3), strict=True):
        assert rows[rows >= 0].tolist() == np.flatnonzero(known[:stop] == entity)[::-1][:3].tolist()
