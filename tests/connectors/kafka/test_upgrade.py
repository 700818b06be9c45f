"""This version on the topics and states that a release left behind."""

import json
from contextlib import closing

import numpy as np
import pytest
from streamcot_connectors import kafka

from streamcot.events.batch import PLACE
from streamcot.runtime.pipeline import State
from streamcot.settings.root import Settings
from streamcot.state import store
from tests.connectors.kafka.conftest import patiently
from tests.servers.daemon import Daemon
from tests.servers.parts import wait_for
from tests.state.fixtures import on_broker, produce


def test_late_labels_find_the_views_that_came_on_another_topic(broker, tmp_path):
    case = on_broker("views", tmp_path, broker)
    names, views, labels = case["names"], case["views"], broker.topic()
    views["current"]["topic"], topic = names["old-current"], names["old-records"]
    settings = Settings(brokers=broker.address, topic=topic, views=views, group=f"{topic}.reader")
    with closing(kafka.connect(settings, tmp_path / "state")[0]) as source:
        patiently(source.start, store.load(tmp_path / "state", State)[0].marks)
        lane = [mark.name for mark in source.marks()].index(f"{topic}[0]")
        again = patiently(source.reread, np.array([(lane, n) for n in range(300)], PLACE))
    sent = {int(key): json.loads(value)["values"] for key, value, _ in case["topics"]["old-current"]}
    assert np.allclose(again.records.views["4:current"].values, [sent[n] for n in range(300)])

    broker.produce(labels, [{"id": n, "label": n % 3} for n in range(0, 300, 5)])
    with Daemon(tmp_path, brokers=broker.address, topic=topic, labels_topic=labels, views=views) as daemon:
        daemon.wait_for("streamcot_labels_learned_total", 60)
        daemon.wait_for("streamcot_rounds_total", 1)
        for old in ("old-current", "old-records"):
            produce(broker, names[old], case["after"][old])
        predictions = broker.read(f"{topic}.predictions", 100)
    assert [line["id"] for line in predictions] == list(range(300, 400))
    assert sum(line["label"] == line["id"] % 3 for line in predictions) > 85


def test_a_scorer_serves_the_old_model_and_a_learner_reads_the_old_reports(broker, tmp_path):
    case = on_broker("fleet", tmp_path, broker)
    names, probe = case["names"], broker.topic()
    settings = {"brokers": broker.address, "models_topic": names["old-models"], "output": {"probabilities": True}}
    events = [json.loads(value) for _, value, _ in case["topics"]["old-events"]]
    broker.produce(probe, [event for event in events if "views" in event][400:])
    with Daemon(tmp_path / "scorer", role="scorer", topic=probe, **settings) as scorer:
        for line, released in zip(broker.read(f"{probe}.predictions", 200), case["predictions"], strict=True):
            assert (line["id"], line["label"], line["model"]) == (released["id"], released["label"], released["model"])
            assert line["probabilities"] == pytest.approx(released["probabilities"], abs=2e-3)

        settings |= {"topic": names["old-events"], "digests_topic": names["old-digests"]}
        with Daemon(tmp_path, role="learner", **settings) as learner:
            learner.wait_for("streamcot_position_records", 600)
            wait_for(lambda: learner.metric("streamcot_window_records", window="labelled") == case["labels"], "labels")
            scorer.wait_for("streamcot_model_version", released["model"] + 1)
            assert learner.metric("streamcot_position_records") == 600
            assert not learner.metric("streamcot_labels_unjoined_total")
