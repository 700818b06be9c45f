"""Binary formats from real topics: each message's topic and headers reach its reader."""

from tests.events.protos import Compiled
from tests.servers.parts import wait_for


def read(source, count):
    batches = []

    def enough():
        batches.append(source.poll(0.1))
        return sum(len(batch.ids) + len(batch.labels) + len(batch.rejects) for batch in batches) >= count

    wait_for(enough, f"{count} events")
    return batches


def test_each_topic_may_hold_its_own_protobuf_type(broker, connect, tmp_path):
    shop, topic, labels = Compiled(tmp_path), broker.topic(), broker.topic()
    broker.produce(topic, [shop("Listing", id=7, title="red shoes")])
    broker.produce(labels, [shop("Review.Verdict", id=7)])
    protobuf = {"descriptors": shop.descriptors, "message": "shop.Listing", "topics": {labels: "shop.Review.Verdict"}}
    source, _ = connect(topic, labels_topic=labels, views={"text": "title"}, protobuf=protobuf)
    batches = read(source, 2)
    assert [id_ for batch in batches for id_ in batch.ids] == [7]
    assert [event.label for batch in batches for event in batch.labels] == [False]


def test_a_schema_in_a_header_is_noticed_and_goes_with_its_dead_letter(broker, connect):
    topic, header = broker.topic(), ("__value_schema_id", b"\1" + bytes(range(16)))
    broker.produce(topic, [b"\x0e\x12red shoes"], headers=[("traceparent", b"00"), header])
    source, sink = connect(topic)
    [reject] = read(source, 1)[-1].rejects
    assert "headers name a schema" in reject.reason
    sink.rejects([reject])
    sink.commit(source.marks())
    assert header in broker.messages(f"{topic}.dead-letters", 1)[0].headers()
