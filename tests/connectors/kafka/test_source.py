"""The source and the sink, driven as the loop drives them, on both libraries."""

import json
import time
from contextlib import closing

import confluent_kafka as rd
import numpy as np
import pytest
from confluent_kafka.admin import NewPartitions

from streamcot.errors import UserError
from streamcot.events.batch import PLACE
from streamcot.labelling.queries import Query
from streamcot.monitoring.alarms import Alarm
from streamcot.runtime.connector import Aborted
from tests.connectors.kafka.conftest import patiently
from tests.connectors.kafka.events import label, produce_records, record
from tests.servers.parts import wait_for


def read_ids(source, count):
    ids = []
    wait_for(lambda: ids.extend(patiently(source.poll, 0.1).ids) or len(ids) >= count, f"{count} records")
    return ids


def test_it_resumes_at_the_lower_of_the_two_marks(broker, connect):
    topic = broker.topic()
    produce_records(broker, topic, range(5))
    source, sink = connect(topic)
    assert source.lag() == {topic: 5}
    read_ids(source, 5)
    learned = source.marks()
    produce_records(broker, topic, range(5, 8))
    read_ids(source, 3)
    assert broker.committed(f"streamcot.{topic}") == {}
    patiently(sink.commit, source.marks())

    source, sink = connect(topic, learned)
    assert (source.began.learned, source.began.answered) == ({0: 5}, {0: 8})
    patiently(sink.commit, source.marks())
    assert broker.committed(f"streamcot.{topic}") == {(topic, 0): 8}
    assert read_ids(source, 3) == [5, 6, 7]


def test_latest_skips_what_is_there_but_nothing_of_a_new_partition(broker, connect):
    topic = broker.topic()
    produce_records(broker, topic, [1])
    source, sink = connect(topic, start="latest")
    broker.admin.create_partitions([NewPartitions(topic, 2)])[topic].result()
    wait_for(lambda: len(broker.partitions(topic)) == 2, "the new partition")
    with closing(rd.Producer({"bootstrap.servers": broker.address})) as producer:
        producer.produce(topic, json.dumps(record(2)), partition=1)
    assert read_ids(source, 1) == [2]
    patiently(sink.commit, source.marks())
    assert broker.committed(f"streamcot.{topic}") == {(topic, 0): 1, (topic, 1): 1}


def test_an_offset_that_aged_out_goes_on_from_the_oldest_and_says_how_much_was_missed(broker, connect, caplog):
    topic = broker.topic()
    marks = connect(topic)[0].marks()
    produce_records(broker, topic, range(10))
    [deletion] = broker.admin.delete_records([rd.TopicPartition(topic, 0, 7)]).values()
    deletion.result()
    source, _ = connect(topic, marks, start="latest")
    assert read_ids(source, 3) == [7, 8, 9]
    assert source.missed == 7 and "7 messages aged out" in caplog.text
    assert patiently(source.reread, np.array([(0, 2), (0, 8)], PLACE)).ids == [8]


def test_a_topic_that_is_made_again_is_read_from_its_beginning(broker, connect):
    topic = broker.topic()
    produce_records(broker, topic, range(3))
    source, _ = connect(topic)
    read_ids(source, 3)
    marks = source.marks()
    broker.admin.delete_topics([topic])[topic].result()
    broker.topic(name=topic)
    with closing(rd.Producer({"bootstrap.servers": broker.address})) as producer:
        for number in range(10, 15):
            producer.produce(topic, json.dumps(record(number)))
    with pytest.raises(Aborted):
        read_ids(source, 99)
    patiently(source.start, marks)
    assert read_ids(source, 5) == [10, 11, 12, 13, 14]
    assert source.marks()[0] == marks[0] and not patiently(source.reread, np.array([(0, 1)], PLACE)).ids


def test_gaps_in_offsets_hold_up_nothing(broker, connect):
    topic = broker.topic()
    labels = broker.topic(name=f"{topic}.labels")
    producer = rd.Producer({"bootstrap.servers": broker.address, "transactional.id": topic})
    producer.init_transactions()
    for number, end in enumerate([producer.commit_transaction, producer.abort_transaction] * 2):
        producer.begin_transaction()
        producer.produce(topic, json.dumps(record(number)))
        producer.flush()
        end()
    broker.produce(labels, [label(0)])
    wait_for(lambda: broker.consumer(topic).get_watermark_offsets(rd.TopicPartition(topic, 0))[1] == 8, "the markers")
    source, _ = connect(topic, labels_topic=labels)
    batches = []
    wait_for(lambda: batches.append(patiently(source.poll, 0.1)) or not any(source.lag().values()), "no lag")
    assert [number for batch in batches for number in batch.ids] == [0, 2]
    assert sum(len(batch.labels) for batch in batches) == 1
    assert patiently(source.reread, np.array([(0, 1), (0, 2), (0, 4), (0, 7)], PLACE)).ids == [2]


def test_records_are_read_again_by_place(broker, connect):
    topic = broker.topic(2)
    for partition in (0, 1):
        produce_records(broker, topic, range(partition * 3000, partition * 3000 + 3000), partition=partition)
    source, _ = connect(topic)
    places = np.array([(0, 5), (0, 6), (0, 150), (0, 2999), (1, 0), (1, 1500), (9, 1)], PLACE)
    batch = patiently(source.reread, places)
    assert batch.ids == [5, 6, 150, 2999, 3000, 4500] and batch.places.tolist() == places[:-1].tolist()
    assert patiently(source.reread, places[:1]).ids == [5]


def test_labels_on_a_backlog_come_in_their_time_and_their_topic_is_paused(broker, connect, monkeypatch):
    monkeypatch.setattr("streamcot_connectors.kafka.polling.HELD_BYTES", 0)
    monkeypatch.setattr("streamcot_connectors.kafka.source.POLL_MESSAGES", 50)
    topic, now = broker.topic(), int(time.time() * 1000)
    labels = broker.topic(name=f"{topic}.labels")
    for step in range(4):
        produce_records(broker, topic, range(step * 100, step * 100 + 100), timestamp=now + 2 * step)
        broker.produce(labels, [label(step * 100)], timestamp=now + 2 * step + 1)
    source, _ = connect(topic, labels_topic=labels)
    records, after = 0, []
    while len(after) < 4:
        batch = patiently(source.poll, 0.1)
        after += [records + event.after for event in batch.labels]
        records += len(batch.ids)
        assert [mark.offset for mark in source.marks()] == [records, len(after)]
    assert after == [100, 200, 300, 400]


def test_bad_messages_become_dead_letters_and_tombstones_do_not(broker, connect):
    topic, huge = broker.topic(), b"\xff" * 990_000
    broker.produce(topic, [None, b"", b"{oops", huge, record(1)], keys=[b"gone", None, b"k", None, None])
    source, sink = connect(topic)
    rejects = []
    while source.marks()[0].offset < 5:
        batch = patiently(source.poll, 0.1)
        sink.rejects(batch.rejects)
        rejects += batch.rejects
    patiently(sink.commit, source.marks())
    assert [source.describe(reject.place) for reject in rejects] == [f"{topic}[0]@{offset}" for offset in range(4)]
    small, cut = broker.messages(f"{topic}.dead-letters")
    headers = dict(small.headers())
    assert (small.key(), small.value(), headers["streamcot.offset"]) == (b"k", b"{oops", b"2")
    assert b"JSON" in headers["streamcot.reason"]
    assert huge.startswith(cut.value()) and dict(cut.headers())["streamcot.bytes"] == b"990000"


def test_dead_letters_are_logged_once_for_each_kind_and_without_their_content(broker, connect, caplog):
    topic = broker.topic()
    broker.produce(topic, [["secret"], ["secret"], {"sku": 1}, {"sku": 2}])
    source, sink = connect(topic)
    while source.marks()[0].offset < 4:
        sink.rejects(patiently(source.poll, 0.1).rejects)
    syntax, fields = [line for line in caplog.messages if "dead letter" in line]
    assert syntax.startswith(f'{topic}[0]@0 is a dead letter of kind "syntax"') and f"{topic}[0]@2" in fields
    assert "secret" not in caplog.text


def test_alarms_and_queries_go_to_their_topics(broker, connect):
    topic = broker.topic()
    source, sink = connect(topic, alarms_topic=f"{topic}-alarms", labels={"ask_share": 0.1})
    sink.queries([Query("r1", "hat", 0.4, "doubt", False)])
    sink.alarms([Alarm(4096, "input", "image", "raised", None, 0.5, [], "It moved.")])
    patiently(sink.commit, source.marks())
    [message] = broker.messages(f"{topic}-alarms")
    assert message.key() == b"input:image"
    assert json.loads(message.value()).items() >= {"at": 4096, "view": "image", "state": "raised"}.items()
    [message] = broker.messages(f"{topic}.queries")
    assert (message.key(), json.loads(message.value())["reason"]) == (b"r1", "doubt")


def test_a_missing_topic_is_named_and_nothing_is_created(broker, connect):
    with pytest.raises(UserError, match='topic "misspelt" does not exist'):
        connect("misspelt")
    assert not broker.partitions("misspelt") and not broker.partitions("misspelt.predictions")
