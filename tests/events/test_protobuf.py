"""Plain Protobuf, with a descriptor set. The registry's is in `test_registry.py`."""

import json
import random

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from streamcot.errors import UserError
from streamcot.events.binary import Payload
from streamcot.events.envelopes import as_object
from streamcot.events.protobuf import MessageType
from tests.events.decoded import contents, decode, named_views, reasons
from tests.events.protos import Compiled

VIEWS = {"text": "title", "image": "embedding", "seller": "seller"}
ROW = {"id": 2**60 + 1, "title": "red shoes", "embedding": [0.5, 0], "seller": {"age": 0, "verified": False}}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Compiled(tmp_path_factory.mktemp("protos"))


def read(shop, messages, kind="Listing", keys=None, **fields):
    protobuf = {"descriptors": shop.descriptors, "message": f"shop.{kind}"}
    messages = [Payload(message) if isinstance(message, bytes) else message for message in messages]
    return decode(messages, keys, protobuf=protobuf, **{"views": VIEWS} | fields)


def as_json(shop, kind, **fields):
    return json.loads(as_object(MessageType(shop.kind(kind).DESCRIPTOR).read(shop(kind, **fields))))


def test_it_goes_through_the_same_mapping_as_json_which_may_share_its_topic(shop):
    message = shop("Listing", **ROW, label="footwear", time={"seconds": 1706691600, "nanos": 500_000_000})
    twin = ROW | {"label": "footwear", "time": 1706691600.5}
    assert contents([read(shop, [message, twin, shop("Listing", **ROW)])]) == contents(
        [decode([twin, twin, ROW], views=VIEWS)]
    )


def test_a_default_is_a_value_and_only_a_field_with_presence_is_missing(shop):
    always = {"count": 0, "price": 0, "name": "", "data": "", "size": "SMALL", "sizes": [], "sellers": {}}
    unset = dict.fromkeys(["stars", "card", "bank", "weight", "seen_at", "took", "extra", "inner"])
    assert as_json(shop, "Everything") == always | unset
    zeros = as_json(shop, "Everything", stars=0, card=0, weight={}, inner={})
    assert zeros == always | unset | {"stars": 0, "card": 0, "weight": 0, "inner": always | unset}


def test_a_message_of_defaults_has_no_bytes_and_is_no_tombstone(shop):
    batch = read(shop, [shop("Review.Verdict"), None], "Review.Verdict", [b"a", b"b"], id="$key")
    assert [event.label for event in batch.labels] == [False]
    assert [kind for kind, _ in reasons(batch)] == ["tombstone"]


@pytest.mark.parametrize(
    ("name", "sent", "expected"),
    [
        ("count", 2**64 - 1, 2**64 - 1),
        ("price", float("nan"), None),
        ("data", b"\xff\x00", "/wA="),
        ("sizes", [1, 0, 7], ["LARGE", "SMALL", 7]),
        ("sellers", {7: {"age": 3}}, {"7": {"age": 3, "verified": False}}),
        ("weight", {"value": 2.5}, 2.5),
        ("seen_at", {"seconds": 1706691600}, "2024-01-31T09:00:00Z"),
        ("seen_at", {"seconds": 2**63 - 1}, None),
        ("took", {"seconds": -1, "nanos": -500_000_000}, -1.5),
        ("extra", {"tags": ["new"], "n": 2}, {"tags": ["new"], "n": 2}),
    ],
)
def test_each_kind_of_field_is_its_plain_value(shop, name, sent, expected):
    assert as_json(shop, "Everything", **{name: sent})[name] == expected


def test_a_map_is_read_in_the_same_order_every_time(shop):
    keys = [f"key{number:02}" for number in range(50)]
    assert list(as_json(shop, "Review", notes=dict.fromkeys(keys[::-1], "x"))["notes"]) == keys


def test_proto2_gives_a_declared_default_and_no_other(tmp_path):
    source = (
        'syntax = "proto2"; package shop; message Old { optional int32 a = 1 [default = 5]; optional int32 b = 2; }'
    )
    assert as_json(Compiled(tmp_path, source), "Old") == {"a": 5, "b": None}


def test_a_bad_message_is_named_and_costs_no_other(shop):
    good, of_another_type = shop("Listing", **ROW), shop("Everything", stars=3)
    batch = read(shop, [good[:-1], of_another_type, b"\0\0\0\0\1\0" + good, good + of_another_type])
    assert named_views(batch) == named_views(decode([ROW], views=VIEWS))
    for (_, reason), expected in zip(reasons(batch), ["not a Protobuf shop.Listing"] * 2 + ["registry"], strict=True):
        assert expected in reason


def test_a_files_lines_stay_json_under_the_same_settings(shop):
    batch = decode([b"", b"oops"], protobuf={"descriptors": shop.descriptors, "message": "shop.Listing"}, views=VIEWS)
    assert not batch.ids and "not valid JSON" in reasons(batch)[1][1]


def test_damaged_messages_are_read_or_rejected(shop):
    noise = random.Random(0)
    whole = shop("Everything", name="x", sellers={1: {}}, seen_at={"seconds": 1}, extra={"a": [1]}, inner={"card": 1})
    damaged = [bytes(noise.randrange(256) if noise.random() < 0.05 else byte for byte in whole) for _ in range(500)]
    batch = read(shop, damaged, "Everything", id="count", views={"v": ["price", "sellers", "extra", "inner"]})
    assert 0 < len(batch.ids) == 500 - sum(kind in ("syntax", "fields") for kind, _ in reasons(batch)) < 500


def test_settings_that_cannot_work_say_what_to_do(shop, tmp_path):
    without_imports = FileDescriptorSet.FromString(shop.descriptors.read_bytes())
    del without_imports.file[:-1]
    (tmp_path / "part.desc").write_bytes(without_imports.SerializeToString())
    for descriptors, message, advice in [
        (tmp_path / "absent.desc", "shop.Listing", "cannot read"),
        (tmp_path / "part.desc", "shop.Listing", "--include_imports"),
        (shop.descriptors.with_name("listing.proto"), "shop.Listing", "--descriptor_set_out"),
        (shop.descriptors, "Listing", "it has shop.Listing, shop.Review"),
    ]:
        with pytest.raises(UserError, match=advice):
            decode([], protobuf={"descriptors": descriptors, "message": message})
