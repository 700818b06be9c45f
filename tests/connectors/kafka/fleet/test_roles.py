"""Scorers and their learner as processes, on the real broker."""

import itertools
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager

import pytest

from tests.connectors.kafka.events import label, record
from tests.servers.daemon import Daemon

QUICK = {
    "consumer": {"session.timeout.ms": 4000, "heartbeat.interval.ms": 300},
    "producer": {"transaction.timeout.ms": 5000},
}


@contextmanager
def load(broker, topic, labels):
    """Records keep coming, one in 20 with its label and one in 20 with a label on the labels topic."""
    sent, done = [], threading.Event()

    def send():
        for first in itertools.count(0, 20):
            numbers = range(first, first + 20)
            own, apart = first + first // 20 % 2, first + 2 + first // 20 % 2
            broker.produce(topic, [record(n) | (label(n) if n == own else {}) for n in numbers], map(str, numbers))
            broker.produce(labels, [label(apart)])
            sent.extend(numbers)
            if done.wait(0.2):
                return

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield sent
    finally:
        done.set()
        thread.join()


@pytest.mark.parametrize(("library", "delivery"), [("kafka-python", "at_least_once"), ("confluent", "exactly_once")])
def test_scorers_and_the_learner_come_and_go_and_nothing_is_lost(broker, tmp_path, library, delivery):
    topic, labels = broker.topic(4), broker.topic()
    settings = {"brokers": broker.address, "topic": topic, "labels_topic": labels, "delivery": delivery}
    settings |= {"kafka": {"client": library} | QUICK, "snapshot_seconds": 1, "labels": {"ask_share": 0.05}}
    with ExitStack() as stack:

        def start(name, role):
            return stack.enter_context(Daemon(tmp_path / name, role=role, **settings))

        def serves(scorer):
            scorer.wait_for("streamcot_predictions_total", scorer.metric("streamcot_predictions_total") + 40)

        learner, first, second = start("learner", "learner"), start("first", "scorer"), start("second", "scorer")
        with load(broker, topic, labels) as sent:
            learner.wait_for("streamcot_labels_learned_total", 30)
            for scorer in (first, second):
                serves(scorer)
                scorer.wait_for("streamcot_model_version", learner.metric("streamcot_model_version"))
            learner.kill()
            first.kill()
            third = start("third", "scorer")
            serves(third)
            assert second.stop() == 0
            serves(third)
            away = third.metric("streamcot_model_version")
            learner.start()
            third.wait_for("streamcot_model_version", away + 1)

        learner.wait_for("streamcot_position_records", len(sent))
        learner.wait_for("streamcot_window_records", len(sent) // 10, window="labelled")
        assert learner.metric("streamcot_position_records") == len(sent)
        assert learner.metric("streamcot_window_records", window="labelled") == len(sent) // 10
        assert third.stop() == learner.stop() == 0

    predictions = broker.read(f"{topic}.predictions", len(sent))
    counts = Counter(prediction["id"] for prediction in predictions)
    assert sorted(counts) == sent and (delivery == "at_least_once" or max(counts.values()) == 1)
    unaided = [prediction for prediction in predictions if prediction["model"] == away]
    assert len(unaided) >= 40 and sum(p["label"] == label(p["id"])["label"] for p in unaided) > 0.9 * len(unaided)
    assert {query["id"] for query in broker.read(f"{topic}.queries", 1)} <= set(sent)
    assert not third.state.exists()
