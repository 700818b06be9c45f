"""Views on separate topics, on the real broker. The chaos test covers `kill -9`."""

import json
import random
import time
from contextlib import closing

import confluent_kafka as rd
import numpy as np
import pytest
from streamcot_connectors.kafka import check

from streamcot.errors import UserError
from streamcot.events.batch import concatenate
from streamcot.settings.root import Settings
from tests.connectors.kafka.conftest import patiently
from tests.servers.parts import wait_for

BEGAN = int(time.time() - 10_000) * 1000


@pytest.fixture
def library():
    """The join lies above the client seam."""
    return "kafka-python"


class Estate:
    """Two topics that both keep their view under `values`. A view's first number is its id, or minus its id."""

    def __init__(self, broker, partitions=(1, 1)):
        self.broker, (self.leading, self.other) = broker, map(broker.topic, partitions)
        self.views = {"vibration": "values", "current": {"fields": "values", "topic": self.other}}

    def write(self, topic, numbers, second=0, **fields):
        sign = 1 if topic == self.leading else -1
        values = [{"id": number, "values": [sign * number, 0.5]} | fields for number in numbers]
        self.broker.produce(topic, values, map(str, numbers), timestamp=BEGAN + int(second * 1000))


def read(source, count):
    batches = []
    wait_for(
        lambda: batches.append(patiently(source.poll, 0.1)) or sum(len(b.ids) for b in batches) >= count, "the records"
    )
    return batches


def joined(batches):
    """Each record's id, and whether it has its own view from the other topic."""
    ids, views = np.array([i for b in batches for i in b.ids]), concatenate([b.records for b in batches]).views
    assert views["2:vibration"].values[:, 0].tolist() == ids.tolist()
    if "2:current" not in views:
        return [(number, False) for number in ids.tolist()]
    assert (-views["2:current"].values[:, 0]).tolist() == ids[views["2:current"].present].tolist()
    return list(zip(ids.tolist(), views["2:current"].present.tolist(), strict=True))


def test_a_backlog_is_joined_by_its_times_and_a_second_read_finds_the_same_views(broker, connect):
    estate = Estate(broker, (3, 3))
    numbers = list(range(300))
    estate.write(estate.leading, numbers, second=5000)
    random.Random(0).shuffle(numbers)
    estate.write(estate.other, range(0, 300, 10), second=0)  # too early
    estate.write(estate.other, [n for n in numbers if n % 10], second=5000 + 3599)
    estate.write(estate.other, range(0, 300, 10), second=5000 + 3601)  # too late
    source, _ = connect(estate.leading, views=estate.views, view_wait=3600)
    batches = read(source, 300)
    assert sorted(joined(batches)) == [(number, number % 10 > 0) for number in range(300)]

    source, _ = connect(estate.leading, source.marks(), views=estate.views, view_wait=3600)
    places = np.sort(np.concatenate([batch.places for batch in batches]))
    assert sorted(joined([patiently(source.reread, places)])) == sorted(joined(batches))


def test_a_record_waits_uncommitted_and_in_order_until_its_view_comes(broker, connect):
    estate, keys = Estate(broker), {"view_wait": 3600}
    estate.write(estate.leading, [1, 2, 3])
    estate.write(estate.other, [3, 1])
    source, sink = connect(estate.leading, views=estate.views, **keys)
    assert joined(read(source, 1)) == [(1, True)]
    patiently(sink.commit, source.marks())
    assert broker.committed(f"streamcot.{estate.leading}") == {(estate.leading, 0): 1, (estate.other, 0): 0}

    # After a restart, the view of record 1 is read again, and must not go to a new record with that id.
    source, _ = connect(estate.leading, source.marks(), views=estate.views, **keys)
    estate.write(estate.leading, [1])
    estate.write(estate.other, [2])
    assert joined(read(source, 2)) == [(2, True), (3, True)]
    assert not patiently(source.poll, 0.3).ids
    estate.write(estate.other, [1])
    assert joined(read(source, 1)) == [(1, True)]


def test_on_idle_topics_the_clock_ends_both_waits(broker, connect, caplog):
    estate = Estate(broker)
    estate.write(estate.leading, [1, 2])
    estate.write(estate.other, [2, *range(100, 200)])
    source, _ = connect(estate.leading, views=estate.views, view_wait=0.3)
    assert joined(read(source, 2)) == [(1, False), (2, True)]
    wait_for(lambda: patiently(source.poll, 0.1) and "100 messages of" in caplog.text, "the warning")
    assert sorted(mark.offset for mark in source.marks()) == [2, 101] and not any(source.lag().values())


def test_labels_and_bad_messages_count_on_every_topic(broker, connect):
    estate, labels = Estate(broker), broker.topic()
    estate.write(estate.leading, [1, 2, 3])
    broker.produce(estate.other, [b"{oops", None, {"id": 0, "label": "alone"}], timestamp=BEGAN)
    estate.write(estate.other, [1], label="along")
    estate.write(estate.other, [2], values=[1, "x", {}])
    estate.write(estate.other, [3])
    broker.produce(labels, [{"id": 3, "label": "after"}], timestamp=BEGAN + 1)
    source, sink = connect(estate.leading, views=estate.views, labels_topic=labels)
    records, after = 0, {}
    while len(after) < 3:
        batch = patiently(source.poll, 0.1)
        sink.rejects(batch.rejects)
        after |= {label.label: records + label.after for label in batch.labels}
        records += len(batch.ids)
    patiently(sink.commit, source.marks())
    assert (after["along"], after["after"]) == (1, 3)
    letters = {
        m.value(): dict(m.headers())["streamcot.reason"] for m in broker.messages(f"{estate.leading}.dead-letters")
    }
    assert len(letters) == 2 and b"JSON" in letters.pop(b"{oops")
    [(record, reason)] = letters.items()
    assert json.loads(record)["id"] == 2 and reason.startswith(f'{estate.other}[0]@4: view "current"'.encode())


def test_views_that_no_record_wants_cost_neither_memory_nor_the_wanted_ones(broker, connect, monkeypatch):
    monkeypatch.setattr("streamcot_connectors.kafka.views.LOOKUP_BYTES", 20_000)
    monkeypatch.setattr("streamcot_connectors.kafka.polling.HELD_BYTES", 0)
    monkeypatch.setattr("streamcot_connectors.kafka.source.POLL_MESSAGES", 20)
    estate = Estate(broker)
    for step in range(11):
        estate.write(estate.leading, [step], second=step)
        estate.write(estate.other, [*range(100 * step + 100, 100 * step + 130), *[step] * (step != 4)], second=step - 1)
    estate.write(estate.other, range(2000, 2100), second=20)  # These fill the memory, and so end record 4's wait.
    source, _ = connect(estate.leading, views=estate.views, view_wait=3600)
    batches = []

    def all_served():
        batches.append(patiently(source.poll, 0.1))
        assert source._pairs[0][0].lookup.bytes < 45_000
        return sum(len(batch.ids) for batch in batches) == 11

    wait_for(all_served, "the records")
    assert joined(batches) == [(step, step != 4) for step in range(11)]


def test_topics_that_are_not_partitioned_alike_are_refused_with_the_reason(broker, connect):
    estate = Estate(broker, (2, 3))
    with pytest.raises(UserError, match="not partitioned alike: they have 2 and 3 partitions"):
        connect(estate.leading, views=estate.views)

    estate = Estate(broker, (3, 3))
    estate.write(estate.leading, range(100))
    with closing(rd.Producer({"bootstrap.servers": broker.address})) as producer:
        for number in range(500, 600):
            producer.produce(estate.other, json.dumps({"id": number, "values": [0, 0]}), str(number))
    with pytest.raises(UserError, match=r"first has its keys hashed by murmur2.*second by CRC32"):
        connect(estate.leading, views=estate.views)

    estate = Estate(broker, (3, 3))
    estate.write(estate.leading, range(100))
    broker.produce(estate.other, [{"id": number, "values": [0, 0]} for number in range(100)], map(str, [0] * 100))
    with pytest.raises(UserError, match=r"\d+ of 100 sampled ids are in different partitions"):
        connect(estate.leading, views=estate.views)


def test_check_shows_each_topics_views_and_how_far_apart_they_are(broker, capsys):
    estate = Estate(broker)
    estate.write(estate.leading, range(10))
    estate.write(estate.other, range(10), second=12)
    settings = {"brokers": broker.address, "topic": estate.leading, "views": estate.views}
    assert not check(Settings(**settings))
    shown = capsys.readouterr().out
    assert f'"current": a vector of 2 numbers, in 100% of the messages of {estate.other}' in shown
    assert "12.0 s apart" in shown and "raise `view_wait`" in shown
    assert check(Settings(**settings, view_wait=20))


@pytest.mark.parametrize(
    ("topics", "message"),
    [((None, "no good"), "views.b.topic: a topic's name"), ((None, "labels"), "labels topic"), ("xy", "no view is on")],
)
def test_topics_that_cannot_work_are_refused(broker, topics, message):
    views = {name: {"fields": name, "topic": topic} for name, topic in zip("ab", topics, strict=True)}
    with pytest.raises(UserError, match=message):
        check(Settings(brokers=broker.address, topic="events", labels_topic="labels", views=views))
