"""The wire format against a real registry, and the ways that one can fail against a stand-in."""

import base64
import io
import json
import threading
import uuid
from datetime import UTC, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer

import fastavro
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from pydantic import ValidationError

from streamcot.errors import Unavailable, UserError
from streamcot.events import registry as reading
from streamcot.events.binary import Payload
from streamcot.events.decoder import Decoder
from streamcot.settings.fields import Fields
from tests.events import protos
from tests.events.decoded import contents, decode, named_views, places, reasons
from tests.servers.registry import registry

VIEWS = {"text": "title", "image": "embedding", "seller": "seller"}
ROW = {"id": 7, "title": "red shoes", "embedding": [0.5, 1.5], "seller": {"age": 3}, "label": "footwear"}


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


JSON_SCHEMA = {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"}
SELLER = record("Seller", age="int")
COLUMNS = {"id": "long", "title": "string", "embedding": {"type": "array", "items": "float"}}
LISTING = record("Listing", **COLUMNS, seller=SELLER, label=["null", "string"])


def avro(schema, value):
    body = io.BytesIO()
    fastavro.schemaless_writer(body, schema, value)
    return body.getvalue()


NUMBERED = b"\0\0\0\0\1" + avro(LISTING, ROW)


@pytest.fixture(scope="module")
def real():
    with registry() as running:
        yield running


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return protos.Compiled(tmp_path_factory.mktemp("protos"))


def payload(data, subject="events-value", header=b""):
    made = Payload(data)
    made.subject, made.header = subject, header
    return made


class TestWithApicurio:
    def test_avro_and_json_go_through_the_same_mapping_as_plain_json(self, real):
        change = record("Change", op="string", source=record("Source"), after=["null", LISTING])
        messages = [
            real.register("listings", LISTING) + avro(LISTING, ROW),
            real.register("changes", change) + avro(change, {"op": "c", "source": {}, "after": ROW}),
            real.register("in-json", JSON_SCHEMA, "JSON") + json.dumps(ROW).encode(),
            ROW,
        ]
        batch = decode(messages, views=VIEWS, schema_registry=real.url)
        assert contents([batch]) == contents([decode([ROW] * 4, views=VIEWS)])

    def test_logical_types_and_keys(self, real):
        price = {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}
        sale = record("Sale", time={"type": "long", "logicalType": "timestamp-millis"}, price=price, n="double")
        row = {"time": datetime(2024, 1, 31, 9, tzinfo=UTC), "price": Decimal("12.50"), "n": float("nan")}
        message, key = real.register("sales", sale) + avro(sale, row), record("Key", id="long")
        keys = [real.register("sales-key", key) + avro(key, {"id": 7}), (7).to_bytes(8)]
        batch = decode([message] * 2, keys, id="$key", views={"v": ["price", "n"]}, schema_registry=real.url)
        assert (batch.ids, batch.records.times[0]) == ([{"id": 7}, 7], 1706691600)
        assert named_views(batch)[0] == {"object:v": {"price": 12.5}}

    def test_a_schema_may_refer_to_another(self, real):
        real.register("sellers", SELLER)
        referring = record("Listing", **COLUMNS, seller="Seller", label=["null", "string"])
        header = real.register(
            "referring", referring, references=[{"name": "Seller", "subject": "sellers", "version": 1}]
        )
        batch = decode([header + avro(LISTING, ROW)], views=VIEWS, schema_registry=real.url)
        assert contents([batch]) == contents([decode([ROW], views=VIEWS)])

    def test_a_debezium_numeric_is_a_number_and_a_date_is_a_time(self, real):
        numeric = record("io.debezium.data.VariableScaleDecimal", scale="int", value="bytes")
        day = {"type": "int", "connect.name": "io.debezium.time.Date"}
        sale = record("Value", id="int", time=day, price=["null", numeric], note="string")
        change = record("Envelope", op="string", source=record("Source"), after=["null", sale])
        price = {"scale": 2, "value": (1999).to_bytes(3)}
        row = {"id": 1, "time": 19753, "price": price, "note": "__debezium_unavailable_value"}
        messages = [
            real.register("flattened", sale) + avro(sale, row),
            real.register("enveloped", change) + avro(change, {"op": "u", "source": {}, "after": row}),
        ]
        batch = decode(messages, views={"v": ["price", "note"]}, schema_registry=real.url)
        assert [views["object:v"] for views in named_views(batch)] == [{"price": pytest.approx(19.99)}] * 2
        assert batch.records.times.tolist() == [1706659200] * 2

    def test_a_logical_value_that_does_not_convert_costs_nothing_else(self, real):
        logical = {"id": ("string", "uuid"), "parent": ("string", "uuid"), "day": ("int", "date")}
        logical |= {"time": ("long", "timestamp-millis"), "at": ("long", "time-micros")}
        fields = {name: {"type": kind, "logicalType": meaning} for name, (kind, meaning) in logical.items()}
        header = real.register("odd", record("Odd", **fields, title="string"))
        bare = record("Odd", **{name: kind for name, (kind, _) in logical.items()}, title="string")
        row = {"id": "r1", "parent": "", "day": 2**31 - 1, "time": 2**63 - 1, "at": -1, "title": "red shoes"}
        batch = decode([header + avro(bare, row)], views={"text": "title"}, schema_registry=real.url)
        assert contents([batch]) == contents([decode([{"id": "r1", "title": "red shoes"}], views={"text": "title"})])

    def test_protobuf_source_with_imports_and_message_indexes(self, real, shop):
        real.register("seller-source", protos.SELLER, "PROTOBUF")
        imports = [{"name": "shop/seller.proto", "subject": "seller-source", "version": 1}]
        header = real.register("listing-source", protos.LISTING, "PROTOBUF", references=imports)
        listing, verdict = shop("Listing", **ROW), shop("Review.Verdict", id=7)
        # The first type, in short and in full. Then a nested one, with and without the map before it counted.
        bodies = [b"\0" + listing, b"\2\0" + listing, b"\4\2\2" + verdict, b"\4\2\0" + verdict]
        batch = decode([header + body for body in bodies], views=VIEWS, schema_registry=real.url)
        twins = [ROW | {"seller": {"age": 3, "verified": False}}] * 2 + [{"id": 7, "label": False}] * 2
        assert contents([batch]) == contents([decode(twins, views=VIEWS)])

    def test_protobuf_from_confluents_own_serialiser(self, real, shop):
        client, kind = SchemaRegistryClient({"url": real.url}), shop.kind("Listing")
        write = ProtobufSerializer(kind, client)
        message = write(kind(**ROW), SerializationContext("serialised", "value"))
        batch = decode([payload(message, "serialised-value")], views=VIEWS, schema_registry=real.url)
        assert contents([batch]) == contents([decode([ROW | {"seller": {"age": 3, "verified": False}}], views=VIEWS)])

    def test_protobuf_source_as_kafka_connect_registers_it(self, real, tmp_path):
        source = """syntax = "proto3"; package shop;
            import "confluent/meta.proto"; import "confluent/type/decimal.proto"; import "google/type/date.proto";
            message Sale {
              int32 id = 1 [(confluent.field_meta) = { params: [{ key: "connect.type", value: "int16" }] }];
              confluent.type.Decimal price = 2;
              google.type.Date time = 3;
              repeated FeesEntry fees = 4;
              message FeesEntry { option map_entry = true; string key = 1; int32 value = 2; }
            }"""
        same_bytes = """syntax = "proto3"; package shop;
            message Decimal { bytes value = 1; int32 scale = 3; }
            message Date { int32 year = 1; int32 month = 2; int32 day = 3; }
            message Sale { int32 id = 1; Decimal price = 2; Date time = 3; map<string, int32> fees = 4; }"""
        price, day = {"value": (1250).to_bytes(2), "scale": 2}, {"year": 2024, "month": 1, "day": 31}
        sale = protos.Compiled(tmp_path, same_bytes)("Sale", id=1, price=price, time=day, fees={"post": 3})
        message = real.register("connect", source, "PROTOBUF") + b"\0" + sale
        fields = {"views": {"v": ["price", "fees"]}}
        twin = {"id": 1, "price": 12.5, "time": "2024-01-31", "fees": {"post": 3}}
        assert contents([decode([message], **fields, schema_registry=real.url)]) == contents([decode([twin], **fields)])

    def test_a_schemas_id_may_be_in_a_header(self, real):
        message = payload(avro(LISTING, ROW), header=real.register("listings", LISTING))
        key = payload(avro("long", 9), "events-key", real.register("long-key", record("Key", id="long")))
        assert decode([message], [key], id="$key", views=VIEWS, schema_registry=real.url).ids == [{"id": 9}]
        [(_, reason)] = reasons(decode([message], views=VIEWS))
        assert "headers name a schema" in reason and "set `schema_registry`" in reason

    def test_a_bad_message_is_named_and_costs_no_other(self, real):
        good = real.register("listings", LISTING) + avro(LISTING, ROW)
        protobuf = real.register("in-protobuf", 'syntax = "proto3"; message M { int32 id = 1; }', "PROTOBUF")
        bad = {good[:-3]: "does not fit", good + b"x": "does not fit", b"\0\0\0\x10\0x": "has no schema 4096"}
        broken = real.register("in-broken-protobuf", 'syntax = "proto3"; message M { Absent a = 1; }', "PROTOBUF")
        bad |= {protobuf + b"\2\4": "name no type", protobuf + b"\0\xff": "not a Protobuf M", b"\0\0": "too short"}
        bad |= {broken + b"\0": '"Absent" is not defined', b"\0" + b"\xff" * 9: "has no schema", b"\1" * 20: "has no"}
        batch = decode([*bad, good], views=VIEWS, schema_registry=real.url)
        assert batch.ids == [7]
        for (_, reason), expected in zip(reasons(batch), bad.values(), strict=True):
            assert expected in reason


@pytest.fixture
def stand_in():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.logins.append(self.headers["Authorization"])
            server.paths.append(self.path)
            if server.knows and server.knows not in f"{self.path.rstrip('?')}$":
                self.send_response(404)
                self.end_headers()
                self.wfile.write(b'{"error_code": 40403, "message": "Schema not found"}')
                return
            self.send_response(server.status)
            self.end_headers()
            failure = {"error_code": server.code or server.status, "message": "no"}
            self.wfile.write(json.dumps({"schema": json.dumps(LISTING)} if server.status == 200 else failure).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.logins, server.status, server.code = [], 200, None
        server.paths, server.knows = [], ""  # It has a schema only at the paths that hold `knows`.
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://alice:s3cret%2F@127.0.0.1:{server.server_port}"
        decoder = Decoder(Fields(views=VIEWS, schema_registry=url))
        server.decode = lambda message=NUMBERED: decoder.decode([message] * 3, places(3))
        yield server
        server.shutdown()


def test_it_logs_in_and_asks_once_for_each_schema(stand_in):
    assert stand_in.decode().ids == stand_in.decode().ids == [7] * 3
    assert stand_in.logins == ["Basic " + base64.b64encode(b"alice:s3cret/").decode()]


@pytest.mark.parametrize(
    ("status", "error"), [(503, Unavailable), (429, Unavailable), (401, UserError), (404, UserError)]
)
def test_a_failing_registry_refuses_no_message_and_shows_no_password(stand_in, status, error):
    stand_in.status = status
    with pytest.raises(error, match=f"answered {status}") as raised:
        stand_in.decode()
    assert "s3cret" not in str(raised.value)
    stand_in.status = 200
    assert stand_in.decode().ids == [7] * 3


def test_a_guid_is_looked_up_whether_in_a_header_or_before_the_message(stand_in):
    guid = uuid.uuid4()
    stand_in.knows, header = f"/schemas/guids/{guid}", b"\1" + guid.bytes
    for message in payload(avro(LISTING, ROW), header=header), header + avro(LISTING, ROW):
        assert stand_in.decode(message).ids == [7] * 3


@pytest.mark.parametrize(("knows", "requests"), [("subject=events-value", 1), ("/ids/1$", 2)])
def test_a_number_is_sought_in_its_subjects_context_and_then_in_the_default_one(stand_in, knows, requests):
    stand_in.knows = knows
    assert (stand_in.decode(payload(NUMBERED)).ids, len(stand_in.paths)) == ([7] * 3, requests)


def test_a_registry_that_is_away_is_waited_for(stand_in):
    stand_in.shutdown()
    stand_in.server_close()
    with pytest.raises(Unavailable, match=r"cannot reach the registry at http://127\.0\.0\.1"):
        stand_in.decode()


def test_an_unknown_schema_is_asked_for_again_but_not_for_each_message(stand_in, monkeypatch):
    monkeypatch.setattr(reading, "_RETRY_SECONDS", 1e12)
    stand_in.status, stand_in.code = 404, 40403
    assert (len(stand_in.decode().rejects), len(stand_in.logins)) == (3, 1)
    monkeypatch.setattr(reading, "_RETRY_SECONDS", 1e-3)
    stand_in.status = 200
    assert stand_in.decode().ids == [7] * 3


@pytest.mark.parametrize("url", ["registry:8081", "https://alice:s3/cret@registry"])
def test_a_url_that_could_be_misread_is_refused(url):
    with pytest.raises(ValidationError, match="percent-encoded"):
        Fields(schema_registry=url)
