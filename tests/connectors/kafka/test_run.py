"""`streamcot run` as a process, on the real broker."""

import os
import signal
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import confluent_kafka as rd
import pytest
from streamcot_connectors import kafka

from streamcot.errors import UserError
from streamcot.runtime.daemon import Daemon as Loop
from streamcot.settings.root import Settings
from streamcot.telemetry.recorder import Recorder
from tests.connectors.kafka.events import label, produce_records
from tests.servers.daemon import Daemon
from tests.servers.kafka import PASSWORD, USER
from tests.servers.parts import wait_for
from tests.servers.prometheus import prometheus

DELIVERIES = ["at_least_once", "exactly_once"]


def answered(broker, topic, count):
    """How often each id has been answered, once `count` of them have."""

    def all_there():
        counts = Counter(prediction["id"] for prediction in broker.read(f"{topic}.predictions", count))
        return len(counts) >= count and counts

    return wait_for(all_there, f"{count} records to be answered")


def test_records_and_late_labels_give_predictions_and_metrics(broker, library, tmp_path):
    topic, labels = broker.topic(3), broker.topic()
    sasl = {"mechanism": "SCRAM-SHA-512", "username": USER, "password": PASSWORD}
    connection = {"client": library, "tls": {"ca": str(broker.certificate)}, "sasl": sasl}
    daemon = Daemon(tmp_path, brokers=broker.sasl_address, topic=topic, labels_topic=labels, kafka=connection)
    with daemon, prometheus(tmp_path, [f"127.0.0.1:{daemon.port}"]) as server:
        produce_records(broker, topic, range(500))
        broker.produce(topic, [b"{oops"])
        assert {prediction["label"] for prediction in broker.read(f"{topic}.predictions", 500)} == {None}

        # The labels come after a restart, so their records have to be read again.
        assert daemon.stop() == 0
        daemon.start()
        broker.produce(labels, map(label, range(60)))
        daemon.wait_for("streamcot_labels_learned_total", 60)
        count = 500

        def predicts_well():
            nonlocal count
            produce_records(broker, topic, range(count, count := count + 100))
            newest = [p for p in broker.read(f"{topic}.predictions", count) if p["id"] >= count - 100]
            return sum(p["label"] == label(p["id"])["label"] for p in newest) > 95

        wait_for(predicts_well, "a good model")
        server.wait_for(f"streamcot_position_records == {count}")
        server.wait_for("streamcot_labels_learned_total == 60")
        server.wait_for(f'streamcot_consumer_lag_messages{{topic="{topic}"}} == 0')
        pages = daemon.get("/metrics") + daemon.get("/")
        assert daemon.stop() == 0

    records = {int(message.key()): message for message in broker.messages(topic) if message.key()}
    predictions = broker.messages(f"{topic}.predictions")
    for partition in range(3):
        keys = [int(message.key()) for message in predictions if message.partition() == partition]
        assert keys == [number for number in range(count) if records[number].partition() == partition]
    assert [message.value() for message in broker.messages(f"{topic}.dead-letters")] == [b"{oops"]
    assert sum(broker.committed(f"streamcot.{topic}").values()) == count + 1 + 60
    assert {event["level"] for event in daemon.events()} <= {"info", "warning"}
    saved = b"".join(path.read_bytes() for path in daemon.state.rglob("*") if path.is_file())
    assert PASSWORD not in daemon.log() + pages and PASSWORD.encode() not in saved


@pytest.mark.parametrize("hours_later", [-1, 1])
def test_a_backlog_loses_no_label_though_few_can_wait(broker, tmp_path, monkeypatch, hours_later):
    monkeypatch.setattr("streamcot.joins.early.WAITING_BYTES", 25_000)
    monkeypatch.setattr("streamcot_connectors.kafka.source.POLL_MESSAGES", 20)
    topic, labels, then = broker.topic(), broker.topic(), int(time.time() - 7200) * 1000
    produce_records(broker, topic, range(1000), timestamp=then)
    broker.produce(labels, map(label, range(0, 1000, 4)), timestamp=then + hours_later * 3_600_000)
    settings = Settings(brokers=broker.address, topic=topic, labels_topic=labels, state=tmp_path)
    recorder = Recorder()
    daemon = Loop(settings, *kafka.connect(settings, tmp_path), recorder, live=True)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(daemon.run)
        try:
            wait_for(lambda: recorder.frame and recorder.frame.done["labels", ""] >= 250, "the labels")
        finally:
            daemon.stop()
    assert running.result().status.learning.labels_learned == 250 and not running.result().unjoined


@pytest.mark.parametrize("library", ["kafka-python"])
def test_a_second_run_in_the_group_stops_and_the_first_carries_on(broker, connect, tmp_path, monkeypatch):
    monkeypatch.setattr("streamcot_connectors.kafka.session.STRANGER_SECONDS", 0.5)
    topic = broker.topic(2)
    with Daemon(tmp_path / "first", brokers=broker.address, topic=topic) as first:
        produce_records(broker, topic, range(100))
        answered(broker, topic, 100)
        with pytest.raises(UserError, match=r"`--role scorer`.*`--role learner`"):
            connect(topic)
        produce_records(broker, topic, range(100, 200))
        assert answered(broker, topic, 200) == Counter(range(200))
        assert "every partition" not in first.log()


def test_it_waits_while_a_stranger_has_some_partitions(broker, library, tmp_path):
    topic = broker.topic(2)
    stranger = {"bootstrap.servers": broker.address, "group.id": f"streamcot.{topic}", "enable.auto.commit": False}
    with Daemon(tmp_path, brokers=broker.address, topic=topic, kafka={"client": library}) as daemon:
        produce_records(broker, topic, range(100))
        answered(broker, topic, 100)
        wait_for(lambda: sum(broker.committed(f"streamcot.{topic}").values()) == 100, "the commit")
        with closing(rd.Consumer(stranger)) as consumer:
            consumer.subscribe([topic])
            wait_for(lambda: [consumer.poll(0.1), consumer.assignment()][1], "the stranger to join")
            daemon.wait_for("streamcot_waiting", 1, cause="partitions")
            produce_records(broker, topic, range(100, 200))
            daemon.kill()
            daemon.start()  # It restores its state in the middle of that.
            wait_for(lambda: [consumer.poll(0), daemon.log().count("starting from the state")][1], "the restart")
        assert answered(broker, topic, 200) == Counter(range(200))
        wait_for(daemon.ready, "the daemon to be ready")
        daemon.wait_for("streamcot_position_records", 200)
        assert daemon.metric("streamcot_position_records") == 200


def test_a_wrong_password_ends_it_with_one_message(broker, tmp_path):
    sasl = {"mechanism": "SCRAM-SHA-512", "username": USER, "password": "wrong-secret"}
    connection = {"tls": {"ca": str(broker.certificate)}, "sasl": sasl}
    with Daemon(tmp_path, brokers=broker.sasl_address, topic=broker.topic(), kafka=connection) as daemon:
        assert daemon.process.wait(120) == 2
    assert daemon.log().count("cannot log in to Kafka") == 1
    assert "wrong-secret" not in daemon.log() and "Traceback" not in daemon.log()


def members(broker, group):
    return broker.admin.describe_consumer_groups([group])[group].result().members


def test_a_full_disk_that_outlasts_the_poll_interval_loses_nothing(broker, library, tmp_path):
    (state := tmp_path / "state").mkdir()
    small_disk = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=16m tmpfs "$0" && exec "$@"', state]
    if subprocess.run(["env", *small_disk, "true"], capture_output=True).returncode:
        pytest.skip("a small file system needs `unshare` and user namespaces")
    topic, hasty = (
        broker.topic(),
        {"session.timeout.ms": 1000, "heartbeat.interval.ms": 200, "max.poll.interval.ms": 1500},
    )
    settings = {"topic": topic, "delivery": "exactly_once", "kafka": {"client": library, "consumer": hasty}}
    with Daemon(tmp_path, small_disk, brokers=broker.address, snapshot_seconds=0.1, **settings) as daemon:
        wait_for(daemon.ready, "the daemon")
        filler = Path(f"/proc/{daemon.process.pid}/root{state}/filler")
        with pytest.raises(OSError, match="No space"):
            filler.write_bytes(bytes(17 << 20))
        produce_records(broker, topic, range(100))
        daemon.wait_for("streamcot_waiting", 1, cause="disk")
        assert not daemon.ready() and daemon.get("/healthz") and "the disk is full" in daemon.log()
        produce_records(broker, topic, range(100, 200))
        broker.produce(topic, map(label, range(20)))
        wait_for(lambda: not members(broker, f"streamcot.{topic}"), "the group to forget the daemon")
        filler.unlink()
        assert answered(broker, topic, 200) == Counter(range(200))
        daemon.wait_for("streamcot_labels_learned_total", 20)
        assert daemon.metric("streamcot_position_records") == 200 and daemon.stop() == 0


def test_a_stall_longer_than_the_session_loses_nothing(broker, library, tmp_path):
    topic = broker.topic()
    connection = {"client": library, "consumer": {"session.timeout.ms": 2000, "heartbeat.interval.ms": 300}}
    with Daemon(tmp_path, brokers=broker.address, topic=topic, delivery="exactly_once", kafka=connection) as daemon:
        wait_for(daemon.ready, "the daemon")
        produce_records(broker, topic, range(100))
        os.kill(daemon.process.pid, signal.SIGSTOP)
        wait_for(lambda: not members(broker, f"streamcot.{topic}"), "the session's end")
        produce_records(broker, topic, range(100, 200))
        os.kill(daemon.process.pid, signal.SIGCONT)
        assert answered(broker, topic, 200) == Counter(range(200))


@pytest.fixture
def daemons(broker, tmp_path):
    """One for each library and delivery, with a short delivery timeout, by topic."""
    impatient = {"delivery.timeout.ms": 2000, "request.timeout.ms": 1500, "linger.ms": 400}
    with ExitStack() as stack:
        found = {}
        for client in ("kafka-python", "confluent"):
            for delivery in DELIVERIES:
                topic = broker.topic(name=f"outage-{client}-{delivery}")
                settings = {"topic": topic, "delivery": delivery, "kafka": {"client": client, "producer": impatient}}
                found[topic] = stack.enter_context(Daemon(tmp_path / topic, brokers=broker.address, **settings))
        yield found


def test_an_outage_longer_than_the_delivery_timeout_loses_nothing(broker, daemons):
    for daemon in daemons.values():
        wait_for(daemon.ready, "the daemon")
    for step in range(20):  # Output is lingering in every producer when the broker dies.
        for topic in daemons:
            produce_records(broker, topic, range(step * 10, step * 10 + 10))
    with broker.down():
        for daemon in daemons.values():
            daemon.wait_for("streamcot_waiting", 1, cause="broker")
            assert not daemon.ready() and daemon.get("/healthz") and "waiting: " in daemon.log()
        wait_for(lambda: any("going back" in daemon.log() for daemon in daemons.values()), "a send to fail")
    for topic in daemons:
        produce_records(broker, topic, range(200, 300))
    for topic, daemon in daemons.items():
        counts = answered(broker, topic, 300)
        assert counts == Counter(range(300)) or (topic.endswith("at_least_once") and set(counts) == set(range(300)))
        wait_for(daemon.ready, "the daemon to be ready")
        daemon.wait_for("streamcot_position_records", 300)
        assert daemon.metric("streamcot_position_records") == 300
