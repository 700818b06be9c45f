"""Messages as common producers and database connectors write them."""

import base64
import codecs
import json

import pytest

from tests.events.decoded import contents, decode, named_views, reasons

ROW = {"id": 7, "title": "café shoes", "embedding": [0.5, 1.5], "label": "footwear"}
VIEWS = {"text": "title", "image": "embedding"}
CHANGE = {"before": None, "after": ROW, "source": {"table": "listings"}, "op": "c", "ts_ms": 1}


@pytest.mark.parametrize(
    "message",
    [
        pytest.param(json.dumps(ROW, ensure_ascii=False, indent=2).encode() + b"\r\n", id="indented"),
        pytest.param(codecs.BOM_UTF8 + json.dumps(ROW).encode(), id="byte order mark"),
        pytest.param(json.dumps(ROW), id="serialised twice"),
        pytest.param(ROW | {"score": float("nan")}, id="Python's NaN"),
        pytest.param(ROW | {"op": "sell", "schema": 2}, id="fields that only look like an envelope's"),
        pytest.param(ROW | {"embedding": "[0.5,1.5]"}, id="pgvector"),
        pytest.param({"schema": {"type": "struct"}, "payload": ROW}, id="Kafka Connect"),
        pytest.param({"schema": None, "payload": ROW}, id="Kafka Connect with no schema"),
        pytest.param(CHANGE, id="Debezium"),
        pytest.param(CHANGE | {"after": json.dumps(ROW)}, id="Debezium for MongoDB"),
        pytest.param({"schema": {}, "payload": CHANGE | {"op": "r"}}, id="Debezium through Kafka Connect"),
    ],
)
def test_the_same_mapping_reads_it(message):
    assert contents([decode([message], views=VIEWS)]) == contents([decode([ROW], views=VIEWS)])


@pytest.mark.parametrize(("message", "root"), [(CHANGE, "after"), ({"schema": {}, "payload": ROW}, "payload")])
def test_a_mapping_may_lead_into_the_envelope_itself(message, root):
    batch = decode([message], id=f"{root}.id", views={"image": f"{root}.embedding"})
    assert (batch.ids, named_views(batch)) == ([7], [{"2:image": [0.5, 1.5]}])


def test_a_delete_is_skipped():
    batch = decode([CHANGE | {"op": "d", "before": ROW, "after": None}], views=VIEWS)
    assert (batch.ids, batch.labels, reasons(batch)) == ([], [], [("tombstone", "a change event that deletes")])


def test_kafka_connects_decimals_are_numbers():
    digits = base64.b64encode((-1250).to_bytes(2, signed=True)).decode()
    fixed = {"field": "amount", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    variable = {"field": "fee", "name": "io.debezium.data.VariableScaleDecimal"}
    schema = {"fields": [{"field": "after", "fields": [fixed, variable]}]}
    row = {"id": 1, "amount": digits, "fee": {"scale": 3, "value": digits}}
    messages = [{"schema": schema, "payload": CHANGE | {"after": row | more}} for more in ({}, {"amount": "A"})]
    batch = decode(messages, views={"v": ["amount", "fee"]})
    assert named_views(batch) == [{"object:v": {"amount": -12.5, "fee": -1.25}}]
    assert reasons(batch) == [("syntax", "the payload does not fit its Kafka Connect schema")]
