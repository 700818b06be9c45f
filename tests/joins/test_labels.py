"""The join, driven as the pipeline drives it, against the contract written out one event at a time."""

import json
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamcot.events.batch import PLACE, SERVED
from streamcot.events.decoder import Decoder
from streamcot.events.shapes import Shapes
from streamcot.joins import early, recent
from streamcot.joins.labels import Counts, JoinState, LabelJoin, gone_back
from streamcot.joins.reread import Rereader
from streamcot.runtime.threads import Inline
from streamcot.settings.fields import Fields
from streamcot.settings.labels import LabelSettings
from streamcot.state import index
from streamcot.state.index import Index, IndexState

MOST_WAITING = 3


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(index, "TAIL", 4)
    monkeypatch.setattr(recent, "BUDGET", 3000)
    monkeypatch.setattr(early, "WAITING_BYTES", MOST_WAITING * (early.OVERHEAD + 1))


class Rig:
    """Each record's view and served confidence hold its position, so a joined label shows what it was joined to."""

    def __init__(self, directory, **limits):
        self.directory, self.settings, self.counts = Path(directory), LabelSettings(**limits), Counts()
        self.log, self.records, self.shapes, self.decoder = [], 0, Shapes(), Decoder(Fields())
        self.restart(JoinState(), IndexState())

    def restart(self, state=None, segments=None):
        held = Index(self.directory, segments or self.join.index.state, Inline())
        self.join = LabelJoin(self.settings, state or self.join.frozen(), held, self.counts)
        self.rereader = Rereader(self.join, self.read, None)

    def read(self, places, labels_only=False):
        return self.decoder.decode([self.log[n] for n in places["offset"]], places, labels_only=labels_only)

    def feed(self, *events, labels_only=False):
        places = np.array([(0, len(self.log) + n) for n in range(len(events))], PLACE)
        first = self.records
        for event in events:
            if event.get("views") is True:
                event = event | {"views": {"v": [self.records]}}
            self.records += "views" in event and not labels_only
            self.log.append(json.dumps(event).encode())
        batch = self.shapes.admit(decoded := self.read(places, labels_only))
        joined = self.rereader.join(batch)
        served = np.array([(0, 0, n) for n in range(first, self.records)], SERVED)
        self.join.remember(decoded.records, batch.records, batch.places, served)
        self.join.tidy()
        return joined


def record(id_, label=None):
    return {"id": id_, "views": True, "label": label}


def label(id_, value):
    return {"id": id_, "label": value}


def by_the_contract(events, horizon, wait):
    latest, early, joined, counts, now = {}, {}, [], Counter(), 0
    for event in events:
        id_, given = event["id"], [event["label"]] if event["label"] else []
        now += "views" in event
        for stale in [key for key, (_, since) in early.items() if now - since > wait]:
            counts["no_record"] += bool(early.pop(stale))
        if "views" in event:
            latest[id_] = now - 1, None
            given[:0] = early.pop(id_, ())[:1]
        for value in given:
            position, before = latest.get(id_, (-np.inf, None))
            if now - position - 1 > horizon:
                counts["repeated"] += bool(early.pop(id_, None))
                early[id_] = value, now
                if len(early) > MOST_WAITING:
                    counts["overflow"] += bool(early.pop(next(iter(early))))
            elif value == before:
                counts["repeated"] += 1
            else:
                latest[id_] = position, value
                joined.append((now, position, value, before is not None))
    return joined, +counts, len(early)


ids, values = st.integers(0, 9), st.sampled_from("ab")
events = st.builds(record, ids, st.none() | st.none() | values) | st.builds(label, ids, values)


@settings(max_examples=200, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    batches=st.lists(st.tuples(st.lists(events, min_size=1, max_size=12), st.booleans()), min_size=3, max_size=12),
    horizon=st.sampled_from([2, 8, 1000]),
    wait=st.sampled_from([2, 1000]),
)
def test_any_cut_into_batches_and_any_restarts_give_the_contracts_result(batches, horizon, wait):
    with tempfile.TemporaryDirectory() as directory:
        rig, joined = Rig(directory, horizon=horizon, wait=wait), []
        for batch, restart in batches:
            first = rig.records
            for found in rig.feed(*batch):
                assert found.records.views["1:v"].values[found.row, 0] == found.position
                assert found.served == (None if found.position >= first else (0, 0, found.position))
                joined.append((first + found.after, found.position, found.label, found.corrects))
            if restart:
                rig.restart()
    counts = rig.counts.unjoined + Counter(repeated=rig.counts.repeated)
    assert (joined, counts, rig.join.waiting) == by_the_contract([e for b, _ in batches for e in b], horizon, wait)


def test_one_and_its_spellings_are_one_id_and_one_label(tmp_path):
    rig = Rig(tmp_path)
    assert len(rig.feed(record(1), label("1", 7), label(1.0, "7"))) == 1
    assert rig.counts.repeated == 1


def test_a_record_that_another_has_replaced_is_counted_as_gone(tmp_path):
    rig = Rig(tmp_path)
    rig.feed(record("a"))
    rig.restart()
    rig.log[0] = b'{"id": "b", "views": {"v": [0]}}'
    assert rig.feed(label("a", "x")) == []
    assert rig.counts.unjoined == {"gone": 1}


def test_a_label_with_views_needs_no_record_and_counts_once(tmp_path):
    rig = Rig(tmp_path)
    [found] = rig.feed(record("a", "x"), labels_only=True)
    assert (found.label, found.position, found.served) == ("x", None, None)
    assert rig.feed(record("a", "x"), labels_only=True) == []
    assert [found.corrects for found in rig.feed(record("a", "y"), labels_only=True)] == [True]


def test_a_record_read_again_loses_the_same_odd_view(tmp_path):
    rig = Rig(tmp_path)
    rig.feed(*({"id": n, "views": {"a": [1, 2], "b": [1], "c": [1]}} for n in range(3)))
    rig.feed({"id": "odd", "views": {"a": [1, 2, 3], "c": [1]}}, {"id": "x", "views": {"a": [1, 2], "b": [1]}})
    rig.restart()
    [found] = rig.feed(label("odd", "x"))
    assert list(found.records.take(np.array([found.row])).views) == ["1:c"]


def test_after_going_back_labels_can_be_sent_again_and_positions_are_the_engines(tmp_path):
    rig = Rig(tmp_path)
    rig.feed(record("before"))
    older = rig.join.frozen()
    rig.feed(record("skipped", "x"), label("early", "wrong"))
    rig.restart(gone_back(rig.join.frozen(), older))
    assert rig.feed(record("early")) == []
    joined = rig.feed(label("before", "x"), label("skipped", "x"), label("early", "x"))
    assert [(found.position, found.served is None) for found in joined] == [
        (0, False),
        (None, True),
        (1, False),
    ]
