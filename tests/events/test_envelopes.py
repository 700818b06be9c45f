"""Messages as common producers and database connectors write them."""

import base64
import codecs
import json

import pytest

from streamcot.events.envelopes import unwrap
from tests.events.decoded import contents, decode, named_views, reasons

ROW = {"id": 7, "title": "café shoes", "embedding": [0.5, 1.5], "label": "footwear"}
VIEWS = {"text": "title", "image": "embedding"}
UNAVAILABLE = "__debezium_unavailable_value"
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


def test_debeziums_numeric_needs_no_schema_inside_its_envelope_and_is_not_guessed_outside():
    row = {"id": 1, "fee": {"scale": 2, "value": "AAfP"}}
    batch = decode([CHANGE | {"after": row}], views={"v": {"fields": "fee", "kind": "array"}})
    assert named_views(batch) == [{"1:v": [pytest.approx(19.99)]}]
    other = {"id": 1, "rating": {"scale": 5, "value": "good"}, "op": "rate"}
    assert unwrap(other) == other


def test_kafka_connects_dates_are_days():
    schema = {"fields": [{"field": "time", "name": "org.apache.kafka.connect.data.Date"}]}
    messages = [{"schema": schema, "payload": ROW | {"time": days}} for days in (19753, 2**31 - 1)]
    twins = [ROW | {"time": "2024-01-31"}, ROW]
    assert contents([decode(messages, views=VIEWS)]) == contents([decode(twins, views=VIEWS)])


@pytest.mark.parametrize(
    ("column", "placeholder"),
    [
        ("title", UNAVAILABLE),
        ("title", [UNAVAILABLE]),
        ("title", {UNAVAILABLE: UNAVAILABLE}),
        ("embedding", base64.b64encode(UNAVAILABLE.encode()).decode()),
        ("embedding", [float(byte) for byte in UNAVAILABLE.encode()]),
    ],
)
def test_a_column_that_debezium_left_out_is_missing(column, placeholder):
    batch = decode([CHANGE | {"op": "u", "after": ROW | {column: placeholder}}], views=VIEWS)
    assert contents([batch]) == contents([decode([ROW | {column: None}], views=VIEWS)])


def test_an_update_that_has_only_placeholders_is_a_label_for_the_earlier_record_even_when_flattened():
    batch = decode([ROW | {"title": UNAVAILABLE}], views={"text": "title"})
    assert (batch.ids, [event.label for event in batch.labels], batch.rejects) == ([], ["footwear"], [])
