"""The wire format against a real registry, and the ways that one can fail against a stand-in."""

import base64
import io
import json
import threading
from datetime import UTC, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer

import fastavro
import pytest
from pydantic import ValidationError

from streamcot.errors import Unavailable, UserError
from streamcot.events import registry as reading
from streamcot.events.decoder import Decoder
from streamcot.settings.fields import Fields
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


@pytest.fixture(scope="module")
def real():
    with registry() as running:
        yield running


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

    def test_a_bad_message_is_named_and_costs_no_other(self, real):
        good = real.register("listings", LISTING) + avro(LISTING, ROW)
        protobuf = real.register("in-protobuf", 'syntax = "proto3"; message M { int32 id = 1; }', "PROTOBUF")
        bad = {good[:-3]: "does not fit", good + b"x": "does not fit", b"\0\0\0\x10\0x": "has no schema 4096"}
        bad |= {protobuf + b"\2\4": "name no type"}
        batch = decode([*bad, good], views=VIEWS, schema_registry=real.url)
        assert batch.ids == [7]
        for (_, reason), expected in zip(reasons(batch), bad.values(), strict=True):
            assert expected in reason


@pytest.fixture
def stand_in():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.logins.append(self.headers["Authorization"])
            self.send_response(server.status)
            self.end_headers()
            failure = {"error_code": server.code or server.status, "message": "no"}
            self.wfile.write(json.dumps({"schema": json.dumps(LISTING)} if server.status == 200 else failure).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.logins, server.status, server.code = [], 200, None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://alice:s3cret%2F@127.0.0.1:{server.server_port}"
        decoder = Decoder(Fields(views=VIEWS, schema_registry=url))
        server.decode = lambda: decoder.decode([b"\0\0\0\0\1" + avro(LISTING, ROW)] * 3, places(3))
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
