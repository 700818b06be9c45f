"""States that a release wrote must open whole, and go on as they would have under that release."""

import json
from functools import partial

import msgspec
import pytest
from streamcot_connectors.files import FileSink, FileSource

from streamcot import Classifier
from streamcot.cli import states
from streamcot.fleet import wire
from streamcot.fleet.releases import Assembler, ModelRelease
from streamcot.fleet.reports import ScorerReport
from streamcot.runtime.daemon import Daemon
from streamcot.settings.root import Settings
from streamcot.telemetry.recorder import Recorder
from tests import streams
from tests.state.fixtures import unpacked

CASES = ["fault", "joins", "defaults", "text"]


def replay(directory, case, events, **more):
    """Goes on with the file that the state was saved from, which has grown by these events."""
    settings = Settings(**case["settings"] | more, state=directory / "state")
    source = FileSource(str(streams.write(directory / "events.jsonl", case["before"] + events)), settings)
    reading = Daemon(settings, source, FileSink(source, settings, str(directory / "out"), None), Recorder()).run()
    return msgspec.to_builtins(reading, enc_hook=float), streams.read(directory / "out")


def holdings(reading):
    learning = reading["status"]["learning"]
    return {
        "records": reading["status"]["records"],
        **{key: learning[key] for key in ("classes", "labels_learned", "labels_held")},
        **{key: reading[key] for key in ("labels_waiting", "labels_maturing")},
    }


def troubles(reading):
    monitoring = reading["status"]["monitoring"]
    alarms = [(alarm["kind"], alarm["view"], alarm["at"]) for alarm in monitoring["alarms"]]
    return sorted(alarms, key=str), sorted(name for name, view in monitoring["views"].items() if view["benched"])


def error(case, ids, labels):
    return sum(case["truth"][id_] != label for id_, label in zip(ids, labels, strict=True)) / len(ids)


@pytest.mark.parametrize("name", CASES)
def test_it_keeps_its_labels_offsets_pool_and_alarms(tmp_path, name):
    case = unpacked(name, tmp_path)
    reading, predictions = replay(tmp_path, case, [])
    assert not predictions
    assert holdings(reading) == holdings(case["saved"]) and troubles(reading) == troubles(case["saved"])
    assert reading["status"]["learning"]["pool_held"] == case["saved"]["status"]["learning"]["pool_held"]


@pytest.mark.parametrize("name", CASES)
def test_it_serves_the_same_predictions_also_once_it_is_saved_in_the_new_format(tmp_path, name):
    case = unpacked(name, tmp_path)
    probe = case["probe"]
    _, first = replay(tmp_path, case, probe["events"][:50], **probe["settings"])
    assert max(tmp_path.glob("state/*.snapshot")).read_bytes().startswith(b"streamcot snapshot 2\n")
    _, both = replay(tmp_path, case, probe["events"], **probe["settings"])
    assert both[:50] == first
    for line, released in zip(both, probe["predictions"], strict=True):
        assert (line["id"], line["label"]) == (released["id"], released["label"])
        assert line["probabilities"] == pytest.approx(released["probabilities"], abs=2e-3)


@pytest.mark.parametrize("name", CASES)
def test_it_joins_every_label_and_goes_on_learning(tmp_path, name):
    case = unpacked(name, tmp_path)
    reading, predictions = replay(tmp_path, case, case["after"])
    ids = [event["id"] for event in case["after"] if "views" in event]
    assert [line["id"] for line in predictions] == ids
    if name == "defaults":  # The labels that were held are learned at once, with default ones to match.
        real = [r["status"]["learning"]["labels_learned"] - r["labels_defaulted"] for r in (reading, case["ended"])]
        assert real[0] == real[1] + case["ended"]["labels_maturing"] and not reading["labels_maturing"]
    else:
        held = pytest.approx(holdings(case["ended"])["labels_held"], abs=3)  # The last few wait for an update.
        assert holdings(reading) == holdings(case["ended"]) | {"labels_held": held}
    for count in ("labels", "labels_repeated", "unjoined"):
        assert reading[count] == case["ended"][count]
    learning = reading["status"]["learning"]
    assert learning["model"] > case["saved"]["status"]["learning"]["model"] and not any(learning["failures"].values())
    labels = [line["label"] for line in predictions]
    for count, margin in (100, 0.04), (len(ids), 0.02):  # No dip while whatever was not migrated is rebuilt.
        errors = partial(error, case, ids[:count])
        assert errors(labels[:count]) <= errors(case["predictions"][:count]) + margin


def test_a_view_that_was_benched_returns(tmp_path):
    case = unpacked("fault", tmp_path)
    assert troubles(case["saved"])[1] == ["sound"]
    assert troubles(replay(tmp_path, case, case["after"])[0])[1] == []


def test_the_baselines_see_a_fault_that_begins_with_the_upgrade(tmp_path):
    case = unpacked("text", tmp_path)
    events = [event for event in case["after"] if "size" in event.get("views", ())][:300]
    for event in events:
        event["views"]["size"] = [x + 6 for x in event["views"]["size"]]
    alarms, _ = troubles(replay(tmp_path, case, events)[0])
    assert ("input", "size") in [alarm[:2] for alarm in alarms]


def test_the_cases_hold_what_they_are_for(tmp_path):
    saved = {name: unpacked(name, tmp_path / name)["saved"] for name in CASES}
    assert ("input", "sound") in [alarm[:2] for alarm in troubles(saved["fault"])[0]]
    assert saved["joins"]["labels_waiting"] == 20 and list(tmp_path.glob("joins/state/index/*.segment"))
    assert saved["defaults"]["labels_maturing"] > 30
    assert None in saved["text"]["status"]["learning"]["classes"]


def test_rollback_and_the_python_api_open_it(tmp_path):
    case = unpacked("text", tmp_path)
    (number,) = (int(path.name[:6]) for path in tmp_path.glob("state/*.snapshot"))
    records, served = [e["views"] for e in case["probe"]["events"]], [p["label"] for p in case["probe"]["predictions"]]
    assert Classifier.load(tmp_path / "state").predict_many(records) == served
    replay(tmp_path, case, case["after"])
    states.go_back(tmp_path / "state", number)
    assert Classifier.load(tmp_path / "state").predict_many(records) == served


def test_a_fleets_model_and_reports_are_read(tmp_path):
    """tests/connectors/kafka/test_upgrade.py runs the roles on them."""
    topics = unpacked("fleet", tmp_path)["topics"]
    assembler = Assembler()
    for _, value, _ in topics["old-models"]:
        assembler.add(value.encode("latin-1"))
    assert sorted(wire.loads(assembler.latest.data, ModelRelease).model.classes) == ["ant", "bee", "cat"]
    reports = [wire.loads(value.encode("latin-1"), ScorerReport) for _, value, _ in topics["old-digests"]]
    events = [json.loads(value) for _, value, _ in topics["old-events"]]
    assert sum(len(report.batch.records) for report in reports) == sum("views" in event for event in events)
    assert sum(len(report.batch.labels) for report in reports) == sum("label" in event for event in events)
