"""Following a stream that moves: with no labels, and with many."""

import copy
from itertools import pairwise

import numpy as np
import pytest
from msgspec import structs

from streamcot.engine import Engine, EngineState
from streamcot.events.batch import JoinedLabel
from streamcot.events.decoder import Decoder
from streamcot.learning.online.history import earlier_rows
from streamcot.scoring.cap import FlagCap
from streamcot.scoring.model import softmax
from streamcot.scoring.serving import answer
from streamcot.settings.fields import Fields
from streamcot.settings.learning import LearningSettings
from streamcot.settings.monitoring import MonitoringSettings
from streamcot.settings.output import OutputSettings
from streamcot.state import snapshot
from streamcot.state.codec import pack
from tests.learning.blobs import blobs, engine, error, feed, records_of

N = 3000
FIRST = (np.arange(N) < 180) & (np.arange(N) % 3 == 0)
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
    assert error(predictions, y, "twin", LATE) > 0.1


def test_text_teaches_a_view_that_drifts_and_keeps_its_vote():
    (values, y), rng = drifting("a", speed=4), np.random.default_rng(0)
    texts = [" ".join(f"w{label if rng.random() < 0.5 else rng.integers(3)}" for _ in range(3)) for label in y]
    records = Decoder(Fields()).records([{"a": a, "t": t} for a, t in zip(values["a"], texts, strict=True)])
    learner = Engine(LearningSettings(), MonitoringSettings(self_repair=False), OutputSettings())
    labels = [JoinedLabel(records, row, int(y[row]), row + 1, row) for row in np.flatnonzero(FIRST).tolist()]
    learner.process(records, labels, {})
    head, last = structs.replace(learner.learner.online.cotraining.head, share=1), records.take(slice(-200, None))
    alone = head.logits(last).argmax(1)
    both = answer(structs.replace(learner.learner.model, discriminant=head), last, learner.output, None, FlagCap())
    assert error(both, y[-200:]) < 0.03 and (both.served["label"] == alone).mean() > 0.9
    assert not np.allclose(both.served["confidence"], softmax(head.logits(last)).max(1))


def test_the_model_that_scorers_get_follows_the_drift():
    (values, y), learner = drifting(), engine()
    feed(learner, values, y, FIRST)
    version, last = learner.learner.model.version, records_of(**{view: x[-200:] for view, x in values.items()})
    assert error(answer(learner.learner.model, last, learner.output, None, FlagCap()), y[-200:]) < 0.05
    feed(learner, {view: x[-64:] for view, x in values.items()}, y[-64:], np.zeros(64, bool))
    assert learner.learner.model.version > version


def test_the_settings_of_co_training_govern_it():
    (values, y), taught = drifting(), engine()
    feed(taught, {view: x[:180] for view, x in values.items()}, y[:180], FIRST[:180])

    def moved(**settings):
        learner = engine(copy.deepcopy(taught.state), **settings)
        feed(learner, {view: x[180:600] for view, x in values.items()}, y[180:600], FIRST[180:600])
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
    values = {view: rng.normal(1.0 * y[:, None], 1, (1280, 2)) for view in "ab"}
    predictions = feed(learner, values, y, np.arange(1280) < 640)
    assert error(predictions, y, rows=slice(320, 640)) < 0.08 and error(predictions, y, rows=slice(700, None)) < 0.4
    assert not learner.learner.online.stacker.serving


def test_labels_are_batched_where_that_loses_nothing():
    learner = engine()
    feed(learner, *blobs(2000), np.arange(2000) % 20 == 0)
    assert not learner.learner.online.stacker.serving


def machines(n):
    """Five entities, each of which keeps its class for a while. The view says nothing."""
    rng = np.random.default_rng(0)
    entities = rng.integers(5, size=n)
    y = rng.integers(2, size=(5, 9))[entities, np.arange(n) // 200]
    return structs.replace(records_of(a=rng.normal(size=(n, 3))), entities=entities.astype(np.uint64) + 1), y


def test_an_entity_s_own_last_label_is_the_one_that_counts():
    records, y = machines(800)
    labels = [JoinedLabel(records, row, int(y[row]), row + 1, row) for row in range(0, 800, 4)]
    assert error(engine().process(records, labels, {}).predictions, y, rows=slice(300, None)) < 0.15


@pytest.mark.parametrize("seed", range(2))
def test_predictions_do_not_depend_on_cuts_or_restores(seed, tmp_path):
    rng = np.random.default_rng(seed)
    (values, drifted), (n, delay) = drifting(speed=3), (900, 5 * seed)
    records, y = machines(n) if seed else (records_of(**values), drifted)
    rows = range(0, n - delay, 8) if seed else range(0, 150, 3)

    def predictions(cuts):
        learner, served = engine(), []
        for start, stop in pairwise([0, *cuts, n]):
            labels = [
                JoinedLabel(records, r, int(y[r]), r + delay + 1 - start, r, served[r] if r < start else None)
                for r in rows
            ]
            labels = [label for label in labels if 0 < label.after <= stop - start]
            served += learner.process(records.take(slice(start, stop)), labels, {}).predictions.served.tolist()
            snapshot.write(tmp_path / "snapshot", pack(learner.state))
            learner = engine(snapshot.read(tmp_path / "snapshot", EngineState))
        assert share(learner) or learner.learner.online.stacker.serving
        return served

    assert predictions([]) == predictions(sorted({*rng.integers(1, n, 12).tolist(), 700, 701, 702}))


@pytest.mark.parametrize("seed", range(5))
def test_an_entity_s_earlier_rows_are_found(seed):
    rng = np.random.default_rng(seed)
    known, entities, stops = rng.integers(1, 6, 30), rng.integers(8, size=40), rng.integers(31, size=40)
    for entity, stop, rows in zip(entities, stops, earlier_rows(known, entities, stops, 3), strict=True):
        assert rows[rows >= 0].tolist() == np.flatnonzero(known[:stop] == entity)[::-1][:3].tolist()
