"""The contract of the client seam, over both libraries."""

import threading
import time
import uuid
from contextlib import ExitStack, closing
from unittest.mock import MagicMock

import pytest
from streamcot_connectors.kafka import python_client
from streamcot_connectors.kafka.client import ClientError, Fenced, Message, NewTopic, OutOfRange
from streamcot_connectors.kafka.contact import open_client

from streamcot.errors import UserError
from streamcot.settings.kafka import ClientSettings
from tests.servers.parts import wait_for


@pytest.fixture
def client(broker, library):
    return open_client([broker.address], ClientSettings(client=library))


@pytest.fixture
def keep():
    with ExitStack() as stack:
        yield lambda opened: stack.enter_context(closing(opened))


def read(reader, count):
    found = []
    wait_for(lambda: found.extend(reader.poll(0.1, 100)) or len(found) >= count, f"{count} messages")
    return found


def joined(client, topic, keep):
    member = keep(client.member(topic, "me", [topic]))
    wait_for(lambda: member.assignment(0.1), "partitions")
    return member


def test_admin_describes_and_creates_topics(broker, client, keep):
    admin, name = keep(client.admin()), uuid.uuid4().hex
    assert admin.topics([name]) == {}
    admin.create(NewTopic(name, 2))
    admin.create(NewTopic(name, 5))
    topic = wait_for(lambda: admin.topics([name]), "the topic")[name]
    assert topic.partitions == 2 and {"READ", "WRITE"} <= topic.rights
    broker.produce(name, [1, 2, 3], partition=1)
    assert admin.offsets([(name, 0), (name, 1)], end=True) == {(name, 0): 0, (name, 1): 3}
    assert admin.offsets([(name, 1)], end=False) == {(name, 1): 0}


def test_both_libraries_know_a_topic_by_the_same_id(broker, keep):
    name = broker.topic()
    clients = [open_client([broker.address], ClientSettings(client=c)) for c in ("kafka-python", "confluent")]
    first, second = (keep(client.admin()).topics([name])[name].id for client in clients)
    assert first == second != "0" * 32


def test_reader_starts_where_told_and_pauses(broker, client, keep):
    topic, reader, now = broker.topic(2), keep(client.reader()), int(time.time() * 1000)
    broker.produce(topic, [b"skipped", b"", None], keys=[None, None, b"k"], partition=0, timestamp=now)
    reader.assign({(topic, 0): 1, (topic, 1): 0})
    assert read(reader, 2) == [
        Message(topic, 0, 1, now, None, b""),
        Message(topic, 0, 2, now, b"k", None),
    ]
    assert reader.positions([(topic, 0)]) == {(topic, 0): 3}
    reader.pause((topic, 0), True)
    broker.produce(topic, [b"held"], partition=0)
    broker.produce(topic, [b"free"], partition=1)
    assert [message.value for message in read(reader, 1)] == [b"free"]
    reader.pause((topic, 0), False)
    assert [message.value for message in read(reader, 1)] == [b"held"]
    reader.assign({(topic, 0): 99})
    with pytest.raises(OutOfRange):
        read(reader, 1)


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_reader_takes_every_compression(broker, codec, keep):
    topic = broker.topic(config={"compression.type": codec})
    broker.produce(topic, [b"x" * 1000])
    reader = keep(open_client([broker.address], ClientSettings()).reader())
    reader.assign({(topic, 0): 0})
    assert read(reader, 1)[0].value == b"x" * 1000


def test_member_holds_its_place_and_offsets(broker, client, keep):
    topic, admin = broker.topic(2), keep(client.admin())
    member = joined(client, topic, keep)
    assert wait_for(lambda: len(member.assignment(0.1)) == 2, "both partitions")
    assert admin.members(topic) == {"me"} and admin.members("nobody") == set()
    member.commit({(topic, 1): 7})
    assert member.committed([(topic, 0), (topic, 1)]) == {(topic, 1): 7}


def test_member_joins_though_it_never_waits(broker, client, keep):
    topic = broker.topic()
    member = keep(client.member(topic, "me", [topic]))
    assert wait_for(lambda: member.assignment(0), "partitions") == {(topic, 0)}


def test_member_is_fenced_by_a_copy_of_itself(broker, client, keep):
    topic = broker.topic()
    first = joined(client, topic, keep)
    joined(client, topic, keep)
    with pytest.raises(Fenced):
        first.commit({(topic, 0): 1})


def test_writer_hashes_keys_as_the_java_client_does(broker, client, keep):
    topic, keys = broker.topic(7), [b"%d" % number for number in range(30)]
    writer = keep(client.writer([topic]))
    writer.send(topic, [(None, key, b"ours") for key in keys], [("note", b"hello")])
    writer.flush()
    broker.produce(topic, [b"theirs"] * 30, keys)
    messages = broker.messages(topic, 60)
    assert len({(message.key(), message.partition()) for message in messages}) == 30
    assert sum(message.headers() == [("note", b"hello")] for message in messages) == 30


def test_flush_raises_what_the_broker_refused(broker, client, keep):
    topic = broker.topic(config={"max.message.bytes": "200"})
    writer = keep(client.writer([topic]))
    with pytest.raises(UserError, match=f"will not take messages on {topic}"):
        writer.send(topic, [(0, None, b"x" * 1000)])
        writer.flush()


def test_messages_keep_their_order_across_batches(broker, client, keep):
    topic, values = broker.topic(2), [b"%04d" % number * 250 for number in range(3000)]
    writer = keep(client.writer([topic]))
    writer.send(topic, [(number % 2, value[:4], value) for number, value in enumerate(values)])
    writer.flush()
    found = sorted(broker.messages(topic), key=lambda message: message.partition())
    assert [(m.key(), m.value()) for m in found] == [(value[:4], value) for value in values[::2] + values[1::2]]


def test_a_full_queue_drops_nothing(broker, keep):
    topic, settings = broker.topic(), ClientSettings(client="confluent", producer={"queue.buffering.max.messages": 7})
    writer = keep(open_client([broker.address], settings).writer([topic]))
    writer.send(topic, [(0, None, b"%d" % number) for number in range(100)])
    writer.flush()
    assert broker.read(topic) == list(range(100))


def test_a_new_writer_aborts_and_fences_the_old_one(broker, client, keep):
    topic = broker.topic()
    member, old = joined(client, topic, keep), keep(client.writer([topic], topic))
    old.begin()
    old.send(topic, [(0, None, b"1")])
    old.flush()
    new = keep(client.writer([topic], topic))
    new.begin()
    new.send(topic, [(0, None, b"2")])
    new.flush()
    new.commit({(topic, 0): 2}, member)
    with pytest.raises(ClientError):
        old.commit({(topic, 0): 1}, member)
    reader = keep(client.reader())
    reader.assign({(topic, 0): 0})
    assert [message.value for message in read(reader, 1)] == [b"2"]
    assert member.committed([(topic, 0)]) == {(topic, 0): 2}


def test_a_transaction_whose_commit_never_returns_is_given_up(monkeypatch):
    monkeypatch.setattr(python_client, "TIMEOUT", 0.05)
    producer, released = MagicMock(), threading.Event()
    producer.commit_transaction = released.wait
    with pytest.raises(ClientError, match="not committed"):
        python_client.PythonWriter(producer, []).commit({("topic", 0): 1}, MagicMock())
    released.set()


def test_an_open_transaction_holds_back_only_the_committed_end(broker, client, keep):
    topic, admin = broker.topic(), keep(client.admin())
    writer = keep(client.writer([topic], topic))
    writer.begin()
    writer.send(topic, [(0, None, b"1")])
    writer.flush()
    assert [admin.offsets([(topic, 0)], True, committed)[topic, 0] for committed in (True, False)] == [0, 1]


def test_a_member_that_commits_nothing_learns_that_it_is_fenced(broker, client, keep):
    topic = broker.topic()
    first = joined(client, topic, keep)
    joined(client, topic, keep)
    with pytest.raises(Fenced):
        wait_for(lambda: first.assignment(0.1) is None, "the next heartbeat")
