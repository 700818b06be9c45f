import doctest
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

from streamcot import Classifier
from streamcot.api import classifier
from streamcot.api.inputs import as_views
from streamcot.errors import UserError
from streamcot.events.batch import concatenate
from tests import streams

EVENTS = [event for event in streams.events(400, share=0.25) if "views" in event]
XS, YS = [event["views"] for event in EVENTS], [event.get("label") for event in EVENTS]


def replay(*arguments):
    subprocess.run([sys.executable, "-m", "streamcot", "replay", *arguments], check=True, capture_output=True)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    model, directory = Classifier(), tmp_path_factory.mktemp("saved")
    model.learn_many(XS[:300], YS[:300])
    model.save(directory)
    return directory


@pytest.fixture
def model(saved):
    return Classifier.load(saved)


def test_the_examples_run(tmp_path, monkeypatch):
    page = Path(__file__).parents[2] / "docs" / "python.md"
    monkeypatch.chdir(tmp_path)
    for outcome in (doctest.testmod(classifier), doctest.testfile(str(page), module_relative=False)):
        assert outcome.attempted and not outcome.failed


def test_single_calls_answer_as_replay_does_and_its_state_opens(tmp_path):
    replay(streams.write(tmp_path / "events", EVENTS), "--predictions", tmp_path / "out", "--state", tmp_path / "state")
    model, confidences = Classifier(), []
    for x, y in zip(XS, YS, strict=True):
        confidences.append(max(model.predict_proba_one(x).values(), default=0))
        model.learn_one(x, y)
    assert confidences == pytest.approx([p["confidence"] or 0 for p in streams.read(tmp_path / "out")], abs=2e-3)
    assert Classifier.load(tmp_path / "state").predict_proba_many(XS) == model.predict_proba_many(XS)
    with pytest.raises(UserError, match="save to another directory"):
        model.save(tmp_path / "state")


def test_saving_and_batching_change_no_later_prediction(model):
    unbroken = Classifier()
    unbroken.learn_many(XS, YS)
    for x, y in zip(XS[300:], YS[300:], strict=True):
        model.learn_one(x, y)
    assert model.predict_proba_many(XS) == unbroken.predict_proba_many(XS)


def test_replay_starts_from_a_saved_model(model, tmp_path):
    model.save(tmp_path / "state")
    events = streams.write(tmp_path / "events", EVENTS[300:])
    replay(events, "--predictions", tmp_path / "out", "--state", tmp_path / "state")
    assert streams.read(tmp_path / "out")[0]["label"] == model.predict_one(XS[300])


def test_one_record_gets_the_probabilities_that_it_gets_in_a_batch(model):
    xs = [*XS[:50], *({name: x[name] for name in x if name != absent} for x in XS[:5] for absent in x)]
    for x, expected in zip(xs, model.predict_proba_many(xs), strict=True):
        assert model.predict_proba_one(x) == pytest.approx(expected, abs=1e-4)


def test_merged_classes_and_thresholds_hold_for_single_calls_and_batches(saved, tmp_path):
    model = Classifier.load(saved, learning={"rename": {"ant": "bee"}}, output={"positive": "cat", "threshold": 0.02})
    shares = model.predict_proba_many(XS)
    assert {*shares[0]} == {*model.predict_proba_one(XS[0])} == {"bee", "cat"}
    assert any(0.02 < share["cat"] < 0.5 for share in shares)
    expected = ["cat" if share["cat"] >= 0.02 else "bee" for share in shares]
    assert list(map(model.predict_one, XS)) == model.predict_many(XS) == expected
    model.save(tmp_path)
    assert Classifier.load(tmp_path).predict_many(XS) == expected


def test_before_any_label():
    model = Classifier()
    model.learn_many([])
    model.learn_many(XS[:70])
    assert (model.predict_one(XS[0]), model.predict_proba_one(XS[0]), model.predict_many([])) == (None, {}, [])
    assert model.status().records == 70


def test_labels_that_stand_for_none_are_not_learned():
    model = Classifier(no_label=["unknown", -1])
    model.learn_many(XS[:3], np.array([0, -1, 1]))
    model.learn_one(XS[3], "unknown")
    assert (model.classes, model.status().records) == ([0, 1], 4)


def test_every_form_of_batch_gives_the_same(model):
    columns = {name: [x[name] for x in XS] for name in XS[0]}
    mixed = columns | {"size": np.array(columns["size"]), "owner": pd.DataFrame(columns["owner"])}
    frame, expected = pd.DataFrame(columns, index=range(7, 407)), model.predict_proba_many(XS)
    assert model.predict_proba_many(mixed) == model.predict_proba_many(iter(XS)) == expected
    assert model.predict_proba_many(frame).to_dict("records") == expected
    assert model.predict_many(frame)[9] == model.predict_one(frame.loc[9]) == max(expected[2], key=expected[2].get)


@pytest.mark.parametrize("form", ["matrix", "frame", "dicts"])
def test_flat_features_are_learned(form):
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=100)
    matrix = rng.normal(truth[:, None], 1, (100, 40))
    frame = pd.DataFrame(matrix).assign(town=pd.array(rng.choice(["Ulm", None], 100), "string"))
    xs = {"matrix": matrix, "frame": frame, "dicts": frame.to_dict("records")}[form]
    model = Classifier()
    model.learn_many(xs, pd.Series(truth, dtype="Int64").where(np.arange(100) % 10 == 0))
    assert len(model.status().monitoring.views) == 1
    assert set(map(type, model.classes)) == {int}
    assert np.mean(np.array(model.predict_many(xs)) == truth) > 0.9


def test_a_name_that_has_been_a_view_stays_one():
    records = [
        {"title": "red shoes", "price": 3, "town": "Ulm"},
        {"title": "boots", "price": None, "town": "Bonn"},
        {"price": 4.5},
    ]
    assert as_views(records, []) == [
        {"title": "red shoes", "columns": {"price": 3, "town": "Ulm"}},
        {"title": "boots", "columns": {"price": None, "town": "Bonn"}},
        {"columns": {"price": 4.5}},
    ]
    assert as_views(records[2:], ["price"]) == records[2:]


def test_a_record_that_is_changed_in_place_is_read_anew():
    reused, copied, x = Classifier(), Classifier(), {"size": np.zeros(4), "owner": {}}
    for event, y in zip(XS[:70], YS, strict=False):
        reused.predict_one(x)
        x["size"][:], x["owner"]["age"] = event["size"], event["owner"]["age"]
        reused.learn_one(x, y)
        copied.learn_one({"size": event["size"], "owner": {"age": event["owner"]["age"]}}, y)
    assert reused.predict_proba_one(x) == copied.predict_proba_one(x)


@pytest.mark.parametrize(
    ("xs", "ys", "message"),
    [
        ([XS[0], {"size": [1, 2]}], None, 'record 1: view "size" has 2 numbers; earlier records had 4 numbers'),
        ([{"size": [1, 2, "many", 4]}], None, 'item 3 is "many"'),
        (XS[:2], ["ant"], "2 records but 1 labels"),
        (XS[:1], [["ant"]], "not a string, a number or a boolean"),
        ({"size": [[1] * 4], "text": ["a", "b"]}, None, "different numbers of records"),
        (XS[:1] * 2001, range(2001), "are ids being given as labels"),
    ],
)
def test_a_bad_call_says_why_and_changes_nothing(model, xs, ys, message):
    with pytest.raises(ValueError, match=message):
        model.learn_many(xs, ys)
    assert (model.status().records, len(model.classes)) == (300, 3)


def test_a_missing_view_raises_an_alarm(model):
    model.learn_many(XS * 2)
    model.learn_many([{"size": x["size"], "owner": x["owner"]} for x in XS])
    assert ("missing", "text") in [(alarm.kind, alarm.view) for alarm in model.alarms]


def test_settings_are_checked_and_saved(tmp_path):
    with pytest.raises(UserError, match=r"^settings: .* did you mean learning\.iterations"):
        Classifier(learning={"iteration": 1})
    with pytest.raises(UserError, match="there are no snapshots in"):
        Classifier.load(tmp_path / "absent")
    Classifier(views={"words": "title"}, learning={"iterations": 1}).save(tmp_path)
    settings = Classifier.load(tmp_path, learning={"tau_pseudo": 0.7}).settings
    assert (list(settings.views), settings.learning.iterations, settings.learning.tau_pseudo) == (["words"], 1, 0.7)


def learned(model):
    """The times and the entities' names of the records that it has been given."""
    records = concatenate(model._waiting)
    return records.times.tolist(), [model._shapes.names.get(entity) for entity in records.entities.tolist()]


def test_entities_and_times_are_read_in_every_form():
    day = 1_700_006_400.0
    model = Classifier()
    model.predict_one(XS[0], entity="other", time=0)
    model.learn_one(XS[0], entity="m7", time=datetime(2023, 11, 15, tzinfo=UTC))
    model.learn_one(XS[0], entity=("plant", 7), time="2023-11-15T00:00:00Z")
    model.learn_many(XS[:2], entity=np.array([7, 8]), time=np.array(["2023-11-15", "NaT"], "datetime64[ns]"))
    model.learn_many(XS[:2], entity=pd.Series(["m7", None]), time=pd.Series(pd.to_datetime([None, "2023-11-15"])))
    times, entities = learned(model)
    assert times == pytest.approx([day, day, day, np.nan, np.nan, day], nan_ok=True, abs=0)
    assert entities == ["m7", "plant/7", "7", "8", "m7", None]


def test_fields_give_the_entity_and_time_only_under_a_mapping():
    mapped = Classifier(views={"size": "size"}, entity="machine")
    mapped.learn_one({"size": [1], "machine": "m7", "time": 5})
    mapped.learn_one({"size": [1], "machine": "m7", "time": 5}, time=6)
    assert learned(mapped) == ([5, 6], ["m7", "m7"])
    plain = Classifier()
    plain.learn_many([{"entity": "Ada Lovelace", "size": [1]}] * 70)
    assert sorted(plain.status().monitoring.views) == ["entity", "size"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"time": ["noon"]}, 'the time "noon" is neither'),
        ({"entity": [object()]}, "is not a short string"),
        ({"entity": ["a", "b"]}, "1 records but 2 entities"),
    ],
)
def test_a_bad_entity_or_time_is_refused(model, given, message):
    with pytest.raises(ValueError, match=message):
        model.learn_many(XS[:1], **given)
    assert model.status().records == 300


def test_the_model_does_not_depend_on_the_callers_threads():
    found = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            model = Classifier()
            model.learn_many(XS, YS)
            found.append(model.predict_proba_many(XS))
    assert found[0] == found[1]


def test_importing_the_package_imports_nothing_heavy():
    code = "import sys, streamcot.cli; sys.exit('numpy' in sys.modules or 'river' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("record", [{"text": "red shoes"}, "red shoes", {"seller": {"years": 3}}])
def test_a_record_with_none_of_the_mapped_fields_is_refused(record):
    model = Classifier(views={"text": "body", "age": "seller.age"})
    model.learn_one({"body": "red shoes"}, "footwear")
    for call in (model.predict_one, model.learn_one, lambda x: model.predict_many([{"body": "pan"}, x])):
        with pytest.raises(ValueError, match=r'expects a dict with "body", "seller\.age"'):
            call(record)
    empty = [{}, {"id": 1, "body": None}, {"seller": None}, {"seller": {"age": None}}]
    assert model.predict_many(empty) == ["footwear"] * 4


def test_a_table_with_none_of_the_learned_columns_is_refused():
    frame, model = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 3)), columns=["a", "b", "c"]), Classifier()
    model.learn_many(frame, (frame["a"] > 0).tolist())
    for table in (frame.to_numpy(), frame.rename(columns=str.upper)):
        with pytest.raises(ValueError, match="none of these columns has been learned"):
            model.predict_many(table)
    assert model.predict_proba_many(frame[["a"]]).nunique().min() > 1
