"""The roles on threads of this process, where their limits can be made small."""

import time
from contextlib import ExitStack

import numpy as np
import pytest
from streamcot_connectors.kafka import session
from streamcot_connectors.kafka.fleet import scorer as scorer_ends

from streamcot.errors import UserError
from streamcot.fleet import reports, wire
from streamcot.fleet.releases import ModelRelease, Whole, pieces
from streamcot.runtime.pipeline import State
from streamcot.scoring.model import Model
from streamcot.settings.root import Settings
from streamcot.state import store
from tests.connectors.kafka.events import label, produce_records, record
from tests.connectors.kafka.running import Running, move_back
from tests.servers.parts import wait_for


@pytest.fixture
def fleet(broker, tmp_path):
    """Starts a role. Its attributes name the topics."""
    with ExitStack() as stack:

        def start(role, state="state", **more):
            topics = {"topic": start.topic, "labels_topic": start.labels, "models_topic": start.models}
            settings = {"brokers": broker.address, "state": tmp_path / state, "kafka": {"client": "confluent"}}
            return Running(stack, Settings(role=role, **topics | settings | more))

        start.topic, start.labels = broker.topic(2), broker.topic()
        start.models = f"{start.topic}.models"
        yield start


def labelled(directory):
    return store.load(directory, State)[0].engine.learner.labelled


def test_labels_wait_for_lagging_scorers_and_find_records_that_were_not_sampled(broker, fleet, tmp_path, monkeypatch):
    monkeypatch.setattr(reports, "SAMPLE_BURST", 20)
    monkeypatch.setattr("streamcot.joins.early.WAITING_BYTES", 2500)
    then = int(time.time() * 1000) - 60_000
    for round_ in range(2):  # Every id comes twice, with other views, and is labelled only the first time.
        events = [{"id": n, "views": {"size": [n, round_]}} for n in range(200)]
        broker.produce(fleet.topic, events, map(str, range(200)), timestamp=10_000 * round_ + then)
        if not round_:
            broker.produce(fleet.labels, map(label, range(60)), timestamp=then + 1)
    learner = fleet("learner").until(lambda reading: reading.lag[fleet.labels] == 60)
    broker.produce(f"streamcot.{fleet.topic}.digests", [b"a stray", None])
    fleet("scorer")
    learner.until(lambda reading: (reading.status.records, reading.status.learning.labels_held) == (400, 60))
    assert not learner.stop().unjoined
    assert sorted(labelled(tmp_path / "state").records.views["2:size"].values.tolist()) == [[n, 0] for n in range(60)]
    assert store.load(tmp_path / "state", State)[0].engine.seen < 200


def test_a_fleet_goes_on_from_a_plain_run_and_neither_disturbs_the_other(broker, fleet, monkeypatch):
    produce_records(broker, fleet.topic, range(100))
    brief = {"client": "confluent", "consumer": {"session.timeout.ms": 3000, "heartbeat.interval.ms": 300}}
    plain = fleet(None, kafka=brief).until(lambda reading: reading.predictions == 100)
    with monkeypatch.context() as patch, pytest.raises(UserError, match="a plain `run` is serving"):
        patch.setattr(scorer_ends, "STRANGER_SECONDS", 0)
        fleet("scorer").outcome.result(120)
    plain.stop()

    broker.produce(fleet.labels, map(label, range(40)))
    learner = fleet("learner").until(lambda reading: reading.status.learning.labels_held == 40)
    scorer = fleet("scorer").until(lambda reading: reading.status.learning.model)
    produce_records(broker, fleet.topic, range(100, 150))
    learner.until(lambda reading: reading.status.records == 150)
    assert scorer.stop().predictions == 50 and len(broker.read(f"{fleet.topic}.predictions")) == 150

    monkeypatch.setattr(session, "STRANGER_SECONDS", 0)
    with pytest.raises(UserError, match="another learner is running"):
        fleet("learner", state="second").outcome.result(120)
    learner.stop()


def test_a_learner_without_its_state_leaves_the_scorers_model_alone(broker, fleet):
    broker.topic(name=fleet.models)
    publish(broker, fleet.models, 7)
    with pytest.raises(UserError, match="Mount its volume"):
        fleet("learner").outcome.result(120)


def publish(broker, topic, version, size=1, torn=False):
    nothing = np.zeros((2, 1), np.float32)
    model = Model(version, [f"class of {version}"], nothing[0], nothing, shift=nothing[0], core=["x" * size])
    messages = pieces(Whole(version, version % 2, wire.dumps(ModelRelease(model))))[: -1 if torn else None]
    broker.produce(topic, [value for _, value in messages], [key for key, _ in messages])


@pytest.mark.parametrize("library", ["kafka-python", "confluent"])
def test_a_scorer_serves_the_last_whole_model_however_large(broker, fleet, library, monkeypatch, caplog):
    broker.topic(name=fleet.models, config={"cleanup.policy": "compact"})
    publish(broker, fleet.models, 1, size=3_000_000)
    publish(broker, fleet.models, 2, size=3_000_000, torn=True)
    broker.produce(fleet.topic, [record(0)])
    scorer = fleet("scorer", kafka={"client": library})
    scorer.until(lambda reading: reading.predictions)
    assert broker.read(f"{fleet.topic}.predictions", 1)[0]["label"] == "class of 1"
    publish(broker, fleet.models, 2, size=2_000_000)
    scorer.until(lambda reading: reading.status.learning.model == 2)

    with monkeypatch.context() as patch:
        patch.setattr("streamcot.state.codec.FORMAT", 99)
        newer = pieces(Whole(3, 1, wire.dumps(ModelRelease())))
    broker.produce(fleet.models, [newer[0][1]], [newer[0][0]])
    wait_for(lambda: "it is in format 99" in caplog.text, "a warning")
    assert scorer.stop().status.learning.model == 2
    with pytest.raises(UserError, match="run the same version"):
        fleet("scorer", kafka={"client": library}).outcome.result(120)


def test_a_scorer_reports_a_bad_message_and_goes_on(broker, fleet, caplog):
    broker.produce(fleet.topic, [b"{oops", record(1)], partition=0)
    fleet("scorer").until(lambda reading: reading.predictions == 1).stop()
    assert [message.value() for message in broker.messages(f"{fleet.topic}.dead-letters", 1)] == [b"{oops"]
    assert f"{fleet.topic}[0]@0 is a dead letter" in caplog.text


def test_views_on_separate_topics_are_refused(fleet):
    with pytest.raises(UserError, match="only by a plain `run`"):
        fleet("scorer", views={"text": "title", "image": {"fields": "embedding", "topic": "images"}})


def test_scorers_that_start_at_the_latest_skip_only_what_came_before_the_first(broker, fleet):
    latest = {"client": "confluent", "start": "latest"}
    produce_records(broker, fleet.topic, range(50))
    first = fleet("scorer", kafka=latest)
    wait_for(lambda: len(broker.committed(f"streamcot.{fleet.topic}")) == 2, "the group's start")
    first.stop()
    produce_records(broker, fleet.topic, range(50, 100))
    fleet("scorer", kafka=latest)
    assert sorted(answer["id"] for answer in broker.read(f"{fleet.topic}.predictions", 50)) == list(range(50, 100))


def test_the_learner_gives_default_labels_and_scorers_cap_their_flags(broker, fleet):
    events = [record(n) | {"at": 1.7e9 + 60 * n} for n in range(400)]
    broker.produce(
        fleet.topic, [event | (label(event["id"]) if event["id"] % 2 else {}) for event in events], partition=0
    )
    settings = {"time": "at", "labels": {"default": "even", "default_after": 3600}}
    settings["output"] = {"positive": "odd", "threshold": 0.01, "max_positive_share": 0.1}
    scorer = fleet("scorer", **settings)
    learner = fleet("learner", **settings).until(lambda reading: len(reading.status.learning.classes) == 2)
    learner.until(lambda reading: reading.status.records == 400)
    version = learner.loop.recorder.frame.reading.status.learning.model
    scorer.until(lambda reading: reading.status.learning.model >= version)
    reading = learner.stop()
    assert reading.labels_defaulted > 100 and not reading.labels_maturing
    broker.produce(fleet.topic, [record(n) | {"at": 1.7e9 + 60 * n} for n in range(400, 800)], partition=0)
    flagged = [line["label"] == "odd" for line in broker.read(f"{fleet.topic}.predictions", 800) if line["id"] >= 400]
    assert 10 < sum(flagged) <= 40 + 16


def test_what_scorers_dead_lettered_is_learned_once_the_mapping_is_mended(broker, fleet):
    learner, scorer = fleet("learner"), fleet("scorer", id="sku").until(lambda reading: reading.lag)
    wait_for(lambda: scorer.loop.source.marks(), "the scorer's share")
    produce_records(broker, fleet.topic, range(50))
    broker.produce(fleet.topic, map(label, range(10)), map(str, range(10)))
    assert scorer.until(lambda reading: reading.messages == 60).stop().outcomes == {"dead_letter": 60}
    wait_for(
        lambda: (
            sum(mark.offset for mark in learner.loop.source.marks() if mark.name.startswith(fleet.topic + "[")) == 60
        ),
        "the reports",
    )
    for _ in range(2):  # The second time, all of it is a repeat.
        move_back(broker, f"streamcot.{fleet.topic}")
        read = learner.loop.recorder.frame.reading.messages
        fleet("scorer").until(lambda reading: reading.messages == 60).stop()
        learner.until(lambda reading, read=read: reading.messages == read + 60 and reading.status.records == 50)
    reading = learner.stop()
    assert reading.status.learning.labels_learned == 10
    assert reading.outcomes == {"answered_before": 100, "label": 10, "read_before": 10}
