"""From a scorer's batches, over the wire, to the learner's."""

import json
import random

import numpy as np
import pytest

from streamcot.events.batch import PLACE, SERVED
from streamcot.events.decoder import Decoder
from streamcot.fleet import reports, wire
from streamcot.fleet.progress import PartitionProgress, interleaved
from streamcot.fleet.reports import NOTHING, Sampler, ScorerReport, encoded, joined
from streamcot.runtime.connector import Mark
from streamcot.scoring.predictions import Predictions
from streamcot.settings.root import Settings
from tests import streams

CLASSES = ["ant", "bee", "cat"]


def decoded(events, lane=0, first=0, labels_topic=False):
    places = np.array([(lane, first + n) for n in range(len(events))], PLACE)
    messages = [json.dumps(event).encode() for event in events]
    return Decoder(Settings()).decode(messages, places, [None] * len(events), np.zeros(len(events)), labels_topic)


def reported(events, start, stop, sampler=None, classes=CLASSES, now=0):
    """The messages of a scorer that gives each record the class, and ten times the time, of its offset."""
    batch = decoded(events[start:stop], 7, start)
    offsets, served = batch.places["offset"], np.zeros(len(batch.ids), SERVED)
    served["label"], served["twin"] = [classes.index(CLASSES[offset % 3]) for offset in offsets], -1
    told = (sampler or Sampler(0))(batch, Predictions(classes, served, offsets), offsets * 10, now)
    return list(encoded(ScorerReport(Mark("t[0]", stop), stop * 10, told), 7))


def trail_of(messages, lane=0):
    trail = PartitionProgress(lane, 0)
    for message in messages:
        trail.add(wire.loads(message, ScorerReport), (9, 0), len(message))
    return trail


@pytest.mark.parametrize("seed", range(5))
def test_each_record_and_label_is_taken_once_however_scorers_repeat_each_other(seed, monkeypatch):
    monkeypatch.setattr(reports, "MESSAGE_BYTES", 4000)
    draw, events = random.Random(seed), streams.events(300, seed)
    messages, committed = [], 0
    while committed < len(events):
        stop = min(committed + draw.randint(1, 80), len(events))
        sent = reported(events, committed, stop, classes=draw.sample(CLASSES, 3))
        dies = draw.random() < 0.4
        messages += sent[: draw.randint(0, len(sent))] if dies else sent
        committed = committed if dies else stop
    assert max(map(len, messages)) <= 4000
    trail, whole = trail_of(messages), decoded(events)
    taken = joined([part for until in [*range(0, 4000, 330), np.inf] for part in trail.take(until)])
    assert trail.mark == len(events) and not trail.held
    assert taken.ids == whole.ids and taken.labels == whole.labels
    assert np.array_equal(taken.records.views["4:size"].values, whole.records.views["4:size"].values)
    served = taken.numbered({name: number for number, name in enumerate(CLASSES)})
    assert np.array_equal(served["label"], whole.places["offset"] % 3) and (served["twin"] == -1).all()


def test_a_busy_scorer_sends_the_views_of_a_sample_and_of_labelled_records(monkeypatch):
    monkeypatch.setattr(reports, "SAMPLE_BURST", 50)
    events, sampler = streams.events(2000, share=0.05), Sampler(0)
    batches = [reported(events, at, at + 500, sampler, now=at / 1000) for at in range(0, 2000, 500)]
    taken = joined(trail_of(message for batch in batches for message in batch).take(np.inf))
    whole, present = decoded(events[:2000]), taken.records.views["4:size"].present
    assert np.array_equal(taken.records.keys, whole.records.keys)
    assert 150 < taken.sampled.sum() < present.sum() < 350 and present[taken.sampled].all()
    assert np.array_equal(taken.records.views["4:size"].values, whole.records.views["4:size"].values[present])
    assert all(present[label.after - 1] for label in taken.labels if label.key == taken.records.keys[label.after - 1])


def test_a_record_larger_than_a_message_goes_without_its_views(monkeypatch):
    monkeypatch.setattr(reports, "MESSAGE_BYTES", 4000)
    events = [{"id": n, "views": {"v": [0.1] * width}, "label": "ant"} for n, width in enumerate([3, 3000, 3])]
    taken = joined(trail_of(reported(events, 0, 3)).take(np.inf))
    assert list(taken.records.views) == ["3:v"] and taken.sampled.tolist() == [True, False, True]
    assert len(taken.labels) == 3


def test_labels_keep_their_place_among_the_records_of_all_lanes():
    record = {"id": "same", "views": {"v": [1]}}
    first = trail_of(reported([record, record | {"label": "ant"}, record], 0, 3), 0)
    second = trail_of(reported([{"id": "same", "label": "bee"}, record], 0, 2), 1)
    labels = decoded([{"id": "same", "label": "cat"}], 2, labels_topic=True)
    batch = interleaved([*first.take(np.inf), *second.take(np.inf)], labels, {labels.labels[0].place: 15})
    assert batch.places.tolist() == [(0, 0), (0, 1), (1, 1), (0, 2)]
    assert [(label.label, label.after) for label in batch.labels] == [("bee", 0), ("ant", 2), ("cat", 3)]
    assert interleaved([], NOTHING, []).ids == []
