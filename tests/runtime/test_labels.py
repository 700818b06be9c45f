"""Labels that must not be learned as they come: repeats and junk."""

import pytest
from streamcot_connectors.files import FileSink, FileSource

from streamcot.joins import recent, reread
from streamcot.runtime.daemon import Daemon
from streamcot.settings.root import Settings
from streamcot.telemetry.recorder import Recorder
from tests import streams

LABELLED = [event for event in streams.events(2000, share=1) if "views" in event and "label" in event]


def replay(directory, events, batch=4096, live=False, **settings):
    settings = Settings(learning={"iterations": 0}, **settings)
    source = FileSource(str(streams.write(directory / "events.jsonl", events)), settings, batch)
    daemon = Daemon(settings, source, FileSink(source, settings, str(directory / "predictions")), Recorder(), live)
    return daemon.run(), streams.read(directory / "predictions")


def apart(events):
    return [
        part for e in events for part in ({"id": e["id"], "views": e["views"]}, {"id": e["id"], "label": e["label"]})
    ]


@pytest.mark.parametrize("shape", [list, apart])
def test_a_record_that_is_sent_again_with_its_label_is_learned_and_measured_once(tmp_path, shape):
    events = shape(LABELLED[:60])
    (tmp_path / "once").mkdir()
    unlabelled = [{"id": event["id"], "views": event["views"]} for event in LABELLED[:60]]
    once, _ = replay(tmp_path / "once", events + unlabelled)
    twice, predictions = replay(tmp_path, events * 2, batch=25, state=tmp_path / "b")
    assert (len(predictions), twice.status.learning.labels_learned, twice.labels_repeated) == (120, 60, 60)
    assert twice.status.monitoring.accuracy == pytest.approx(once.status.monitoring.accuracy)
    restarted, _ = replay(tmp_path, events[len(events) // 2 :], state=tmp_path / "b")
    assert restarted.status.learning.labels_learned == 60


def test_other_records_with_one_id_and_label_are_all_learned(tmp_path):
    reading, _ = replay(tmp_path, [event | {"id": "machine 7"} for event in LABELLED[:40]])
    assert (reading.status.learning.labels_learned, reading.labels_repeated) == (40, 0)


def test_late_labels_are_read_again_within_a_bound_in_bytes_and_learned_the_same(tmp_path, monkeypatch):
    events = apart(LABELLED[:60])
    events = events[0:80:2] + events[1:80:2] + events[80:]
    _, expected = replay(tmp_path, events)
    monkeypatch.setattr(recent, "BUDGET", 1)
    monkeypatch.setattr(reread, "REREAD_BYTES", 2000)
    read, sizes = FileSource.reread, []
    monkeypatch.setattr(FileSource, "reread", lambda self, places: sizes.append(len(places)) or read(self, places))
    assert replay(tmp_path, events, batch=40)[1] == expected
    assert sum(sizes) >= 40 and max(sizes) <= 2000 // 96


@pytest.fixture
def flooded(monkeypatch):
    """Two classes, more ids as labels than there is room for, and then a third class."""
    for module in ("learning.classes", "runtime.pipeline"):
        monkeypatch.setattr(f"streamcot.{module}.MAX_CLASSES", 30)
    old = [event for event in LABELLED[:60] if event["label"] != "cat"]
    junk = [event | {"label": event["id"]} for event in LABELLED[60:100]]
    unlabelled = [{"id": f"u{n}", "views": event["views"]} for n, event in enumerate(LABELLED)]
    return [*old, *junk, *LABELLED[100:140], *unlabelled, *LABELLED[140:160], *unlabelled]


@pytest.mark.parametrize("live", [False, True])
def test_junk_classes_give_up_their_place_to_a_real_one(tmp_path, flooded, live, caplog):
    reading, predictions = replay(tmp_path, flooded, batch=100, live=live, output={"top": 2}, state=tmp_path / "state")
    assert sorted(reading.classes) == ["ant", "bee", "cat"] and "the 28 with fewer than 3 labels" in caplog.text
    right = [p["label"] == e["label"] for p, e in zip(predictions[-len(LABELLED) :], LABELLED, strict=True)]
    assert sum(right) > 0.9 * len(right)
    assert [p["model"] for p in predictions] == sorted(p["model"] for p in predictions)


def test_where_the_batches_end_makes_no_difference_to_a_retirement(tmp_path, flooded):
    assert replay(tmp_path, flooded, batch=37)[1] == replay(tmp_path, flooded)[1]
