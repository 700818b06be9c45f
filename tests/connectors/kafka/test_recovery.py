"""Wrong deploys, lost state, awkward backlogs and bursts, on the real broker."""

import json
import shutil
import threading
import time
from contextlib import ExitStack

import confluent_kafka as rd
import numpy as np
import pytest

from streamcot.errors import UserError
from streamcot.events.batch import PLACE
from streamcot.settings.root import Settings
from tests.connectors.kafka.conftest import patiently
from tests.connectors.kafka.events import label, produce_records, record
from tests.connectors.kafka.running import Running, move_back
from tests.servers.parts import wait_for

QUICK = {"iterations": 0}
BRIEF = {"session.timeout.ms": 1500, "heartbeat.interval.ms": 300}  # so that the group soon forgets a daemon


@pytest.fixture
def run(broker, tmp_path, monkeypatch):
    """Starts a daemon. Its attributes name the topics, the group and the state."""
    monkeypatch.setattr("streamcot_connectors.kafka.watch.INTERVAL", 0.2)
    with ExitStack() as stack:

        def start(client="confluent", **more):
            topics = {"topic": start.topic, "labels_topic": start.labels, "state": start.state}
            kafka = {"client": client, "consumer": BRIEF}
            return Running(stack, Settings(brokers=broker.address, kafka=kafka, learning=QUICK, **topics | more))

        start.topic, start.labels, start.state = broker.topic(2), broker.topic(), tmp_path / "states" / "state"
        start.group = f"streamcot.{start.topic}"
        yield start


def produce_at(broker, topic, timed, **options):
    """Write events that are paired with their times, in seconds after an hour ago."""
    producer, then = rd.Producer({"bootstrap.servers": broker.address}), int(START - 3600) * 1000
    for seconds, event in timed:
        producer.produce(topic, json.dumps(event), timestamp=then + int(seconds * 1000), **options)
    assert producer.flush(60) == 0


START = time.time()


def learned(count):
    return lambda reading: reading.status.learning.labels_learned >= count


def wrong(broker, topic, count, first=0):
    """How many of the predictions from record `first` on are null or wrong, once there are `count` in all."""
    predictions = broker.read(f"{topic}.predictions", count)
    assert len(predictions) == count
    return sum(p["label"] != label(p["id"])["label"] for p in predictions if p["id"] >= first)


@pytest.mark.parametrize("mapping", [{"id": "sku"}, {"views": {"text": "title"}}, {"label": "outcome"}])
def test_a_start_at_which_no_recent_message_fits_is_refused_and_leaves_nothing(broker, run, tmp_path, mapping):
    produce_records(broker, run.topic, range(40))
    broker.produce(run.labels, map(label, range(20)))
    with pytest.raises(UserError, match=r"fits the field mapping.*\[\d\]@\d+: no "):
        run(**mapping).outcome.result(120)
    assert not broker.committed(run.group)
    assert [topic for topic in broker.admin.list_topics().topics if topic.startswith(run.topic)] == [run.topic]
    assert not list(tmp_path.iterdir())


def test_bad_messages_behind_good_ones_and_bad_labels_under_a_proven_mapping_stop_no_start(broker, run):
    produce_records(broker, run.topic, range(5), partition=0)
    broker.produce(run.topic, [{"sku": 1}] * 1100, partition=0)
    run().until(lambda reading: reading.messages == 1105).stop()
    broker.produce(run.labels, [b"{oops"] * 20)
    assert run().until(lambda reading: reading.messages == 20).stop().outcomes == {"dead_letter": 20}


def test_what_was_dead_lettered_is_learned_when_it_is_read_again_and_the_rest_is_not(broker, run, monkeypatch):
    produce_records(broker, run.topic, range(100))
    broker.produce(run.labels, map(label, range(20)))
    run().until(learned(20)).stop()

    with monkeypatch.context() as patch:  # as if the topics' messages had all aged out
        patch.setattr("streamcot_connectors.kafka.fit.FEWEST", 1000)
        mistaken = run(id="sku").until(lambda reading: True)
    produce_records(broker, run.topic, range(100, 200))
    broker.produce(run.labels, map(label, [*range(20, 30), *range(100, 120)]))
    assert mistaken.until(lambda reading: reading.messages == 130).stop().outcomes == {"dead_letter": 130}

    move_back(broker, run.group)
    mended = run().until(lambda reading: reading.messages == 250)
    broker.produce(run.labels, map(label, range(150, 155)))
    reading = mended.until(learned(55)).stop()
    assert (reading.status.records, reading.status.learning.labels_learned, reading.labels_waiting) == (200, 55, 0)
    assert reading.outcomes == {"answered": 200, "label": 35, "read_before": 20}
    assert wrong(broker, run.topic, 300, first=100) < 5


def test_a_lost_state_is_learned_again_from_the_topics_before_anything_is_answered(broker, run, library, caplog):
    produce_records(broker, run.topic, range(300))
    broker.produce(run.topic, [b"{oops"])
    broker.produce(run.labels, map(label, range(60)))
    run(library).until(learned(60)).stop()
    shutil.rmtree(run.state)
    produce_records(broker, run.topic, range(300, 400))

    again, shown = run(library), []
    publish = again.loop.recorder.publish
    again.loop.recorder.publish = lambda reading, *more: (shown.append(reading), publish(reading, *more))
    reading = again.until(lambda reading: reading.predictions == 100).stop()
    assert (reading.status.records, reading.status.learning.labels_learned) == (400, 60)
    assert reading.outcomes == {"answered": 100, "answered_before": 300, "label": 60, "read_before": 1}
    assert wrong(broker, run.topic, 400, first=300) < 3 and len(broker.messages(f"{run.topic}.dead-letters")) == 1
    assert "relearning" in [reading.waiting for reading in shown]
    assert all(reading.waiting for reading in shown if reading.status.learning.labels_learned < 60)
    assert "Learning again from the 361 that" in caplog.text


@pytest.mark.parametrize("apart", [True, False])
def test_answers_go_on_while_a_burst_of_late_labels_is_read_again(broker, run, monkeypatch, apart):
    monkeypatch.setattr("streamcot.joins.recent.BUDGET", 1)
    monkeypatch.setattr("streamcot.joins.late.QUEUE_BYTES", 30_000 if apart else 1 << 20)
    produce_records(broker, run.topic, range(1500))
    daemon, released = run().until(lambda reading: reading.predictions == 1500), threading.Event()
    reread = daemon.loop.source.reread
    daemon.loop.source.reread = lambda places: released.wait(120) and reread(places)
    broker.produce(run.labels if apart else run.topic, map(label, range(1500)))
    daemon.until(lambda reading: reading.labels_queued > 300)
    produce_records(broker, run.topic, range(1500, 1600))
    daemon.until(lambda reading: reading.predictions == 1600)
    reading = daemon.loop.recorder.frame.reading
    assert reading.status.learning.labels_learned == 0 and (reading.lag[run.labels] > 0) == apart
    released.set()
    assert not daemon.until(learned(1500)).stop().unjoined


@pytest.mark.parametrize("orphans", [300, 2000])
def test_labels_whose_records_have_aged_out_hold_up_no_other(broker, run, monkeypatch, orphans):
    monkeypatch.setattr("streamcot.joins.early.WAITING_BYTES", 500 * 250)
    monkeypatch.setattr("streamcot.joins.early.UNCLAIMED", 50)
    monkeypatch.setattr("streamcot_connectors.kafka.source.POLL_MESSAGES", 100)
    produce_at(broker, run.topic, [(n, record(n)) for n in range(1000)])
    aged = [(-1, label(-n)) for n in range(1, orphans + 1)]
    produce_at(broker, run.labels, aged + [(n + 0.5, label(n)) for n in range(0, 1000, 7)])
    reading = run().until(learned(143)).stop()
    assert reading.labels_waiting + reading.unjoined.get("overflow", 0) == orphans
    assert wrong(broker, run.topic, 1000, first=200) < 40 and reading.labels_unmatched < 0.5


def test_a_mismatch_of_ids_shows_at_once(broker, run, caplog):
    produce_records(broker, run.topic, range(50))
    daemon = run().until(lambda reading: reading.predictions == 50)
    broker.produce(run.labels, [{"id": f"order-{n}", "label": "odd"} for n in range(30)])
    daemon.until(lambda reading: reading.labels_unmatched == 1)
    wait_for(lambda: "match no record; check that `id`" in caplog.text, "the warning")


def test_labels_that_match_nothing_since_a_field_was_renamed_point_to_the_views(broker, run, caplog):
    produce_records(broker, run.topic, range(50))
    run().until(lambda reading: reading.predictions == 50)
    broker.produce(run.topic, [{"id": f"new-{n}", "name": "red", "label": None if n % 3 else "odd"} for n in range(90)])
    wait_for(lambda: "with no view, so check that `views`" in caplog.text, "the warning")


def test_a_label_from_the_future_holds_back_no_other(broker, run):
    produce_at(broker, run.topic, [(n / 10, record(n)) for n in range(1500)])
    produce_at(broker, run.labels, [(n / 10 + 0.05 + 1800 * (n == 14), label(n)) for n in range(0, 1500, 7)])
    run().until(lambda reading: reading.predictions == 1500).stop()
    assert wrong(broker, run.topic, 1500, first=200) < 40


def test_a_backlog_whose_partitions_each_hold_one_class_is_calm(broker, run):
    for side in (0, 1):
        events = [(n / 100, record(n) | (label(n) if n % 50 < 2 else {})) for n in range(side, 6000, 2)]
        produce_at(broker, run.topic, events, partition=side)
    daemon = run().until(lambda reading: reading.predictions == 6000)
    assert not any(daemon.loop.recorder.frame.raised.values()) and wrong(broker, run.topic, 6000, first=200) < 120


def test_an_open_transaction_upstream_shows_as_lag_and_then_as_not_ready(broker, run, library, monkeypatch, caplog):
    monkeypatch.setattr("streamcot_connectors.kafka.transactions.OVERDUE_SECONDS", 0.5)
    producer = rd.Producer({"bootstrap.servers": broker.address, "transactional.id": run.topic})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(run.topic, json.dumps(record(0)), partition=1)
    producer.flush()
    produce_records(broker, run.topic, range(1, 30), partition=1)
    daemon = run(library).until(lambda reading: reading.waiting == "transaction", ready=False)
    assert daemon.loop.recorder.frame.reading.lag[run.topic] == 30
    assert f"{run.topic}[1]: a producer's transaction at offset 0" in caplog.text
    producer.commit_transaction()
    daemon.until(lambda reading: reading.predictions == 30 and not reading.lag[run.topic])


def test_polls_and_second_reads_are_bounded_in_bytes_however_well_messages_compress(broker, connect, monkeypatch):
    for module in ("lanes", "polling", "reread"):
        monkeypatch.setattr(f"streamcot_connectors.kafka.{module}.BATCH_BYTES", 100_000)
    topic, producer = broker.topic(), rd.Producer({"bootstrap.servers": broker.address, "compression.type": "zstd"})
    for number in range(200):
        producer.produce(topic, json.dumps(record(number) | {"unused": " " * 20_000}))
    producer.flush()
    (source, _), sizes = connect(topic), []
    while sum(sizes) < 200:
        sizes.append(len(patiently(source.poll, 0.1).ids))
        assert sum(len(lane.held) for lane in source._lanes.values()) < 40
    assert max(sizes) == 4
    decode, decoded = source._decode_again, []
    source._decode_again = lambda messages, places: decoded.append(len(messages)) or decode(messages, places)
    assert patiently(source.reread, np.array([(0, n) for n in range(200)], PLACE)).ids == list(range(200))
    assert max(decoded) < 25
