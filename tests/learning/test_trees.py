import numpy as np
import pytest

from streamcot.engine import EngineState
from streamcot.events.decoder import Decoder
from streamcot.features.raw import fit_raw, raw_table
from streamcot.learning.methods import boosting, forest, trees
from streamcot.learning.training_set import training_set
from streamcot.scoring.model import softmax
from streamcot.scoring.trees import SMOOTHING
from streamcot.settings.fields import Fields
from streamcot.state import snapshot
from tests.learning.blobs import blobs, engine, error, feed, inputs_of, records_of


def mixed(n, classes):
    """Records whose class depends on a category, a large number, and whether another number is there."""
    rng = np.random.default_rng(0)
    shop, hour, gap = rng.integers(12, size=n), rng.normal(size=n), rng.random(n) < 0.2
    y = (shop % 3 + (hour > 0) + 2 * (gap & (rng.random(n) < 0.8))) % classes
    objects = [
        {"shop": f"s{s}", "card": f"c{rng.integers(5000)}", "at": 1e12 + h, "size": None if g else rng.normal()}
        for s, h, g in zip(shop, hour, gap, strict=True)
    ]
    return Decoder(Fields()).records([{"o": o, "v": rng.normal(size=2).tolist()} for o in objects]), y


def test_categories_of_one_key_share_a_column_and_rare_ones_are_left_out():
    rows = [{"o": {"a": f"a{n % 5}", "b": f"b{n % 7}", "id": f"x{n}", "n": n}} for n in range(350)]
    records = Decoder(Fields()).records(rows)
    numbers, categories = raw_table(fit_raw(records, records.views, np.zeros(350, int)), records)
    assert np.diff(numbers[:, 0]).tolist() == [1] * 349 and numbers.shape[1] == 1
    assert [len(set(column)) for column in categories.T] == [5, 7] and categories.all()


@pytest.mark.parametrize("classes", [2, 4])
def test_the_served_arrays_predict_as_scikit_learn_does(classes):
    records, y = mixed(900, classes)
    training = training_set(inputs_of(records, y, 600))
    table = trees.table(training, 600, 10**6)
    unseen = trees.Table(table.views, *raw_table(table.views, records), y, np.ones(len(y)))

    edges = [boosting._edges(column) for column in table.numbers.T]
    theirs = boosting.boosted(boosting.binned(table, edges), table, classes).predict_proba(
        boosting.binned(unseen, edges)
    )
    assert softmax(boosting.fit(training, {}).trees(records)) == pytest.approx(theirs, abs=1e-4)
    assert (theirs.argmax(1) == y)[600:].mean() > 0.75

    x = np.hstack([unseen.categories, unseen.numbers])
    votes = np.mean([np.eye(classes)[tree.predict(x)] for tree in forest.grown(table)], 0)
    expected = (votes + SMOOTHING / classes) / (1 + SMOOTHING)
    assert softmax(forest.fit(training, {}).trees(records)) == pytest.approx(expected, abs=1e-4)


def test_hundreds_of_classes_make_the_forest_no_larger_than_its_labels():
    views, y = blobs(1600, classes=400, views="a", width=6, apart=3)
    training = training_set(inputs_of(records_of(**views), y, 1500))
    fitted = forest.fit(training, {}).trees
    assert boosting.fit(training, {}).trees is None
    assert fitted.children.nbytes + fitted.values.nbytes < 1500 * forest.TREES * 8 + 4000
    assert (fitted(records_of(**views)).argmax(1) == y)[1500:].mean() > 0.4


def squares(n):
    x = np.random.default_rng(0).random((n, 2))
    return {"a": x}, (x * 6).astype(int).sum(1) % 2


def test_trees_are_served_where_they_help_however_the_stream_is_cut(tmp_path):
    (views, y), whole, state, parts = squares(1300), engine(), None, []
    answers = feed(whole, views, y, np.arange(1300) % 2 == 0)
    assert whole.learner.model.trees and error(answers, y, rows=slice(1000, None)) < 0.25
    for rows in (slice(0, 702), slice(702, 1150), slice(1150, 1151), slice(1151, 1300)):
        part = engine(state)
        parts.append(feed(part, {"a": views["a"][rows]}, y[rows], np.arange(1300)[rows] % 2 == 0).served)
        snapshot.write(tmp_path / "snapshot", snapshot.pack(part.state))
        state = snapshot.read(tmp_path / "snapshot", EngineState)
    assert np.array_equal(np.concatenate(parts), answers.served)


def test_trees_that_add_nothing_are_not_served_and_seldom_refitted(monkeypatch):
    fits, table, learning = [], trees.table, engine()
    monkeypatch.setattr(trees, "table", lambda *given: fits.append(found := table(*given)) or found)
    views, y = blobs(600, classes=3, views="a", apart=0.5)
    feed(learning, views, y, np.ones(600, bool))
    assert learning.learner.stack.ensemble.trees and not learning.learner.model.trees
    assert sum(found is not None for found in fits) <= 6
