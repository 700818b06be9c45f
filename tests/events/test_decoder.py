"""The contract's events, and the mapping from users' own."""

import numpy as np
import pytest

from streamcot.events.batch import RangeLabel
from streamcot.events.decoder import Decoder
from streamcot.events.identity import canonical, hash_ids
from streamcot.settings.fields import Fields
from tests.events.decoded import decode, encoded, named_views, reasons, views

VIEWS = {"text": "red shoes", "image": [0.1, 0.7], "seller": {"age": 3, "country": "DE"}}
RECORD = {"id": "r1", "views": VIEWS}


def test_the_contracts_shape_needs_no_settings():
    batch = decode([RECORD, {"id": "r1", "label": "footwear"}])
    assert batch.ids == ["r1"]
    assert named_views(batch) == [
        {"text:text": {"red": 1, "shoes": 1}, "2:image": [0.1, 0.7], "object:seller": {"age": 3, "country=DE": 1}}
    ]
    (label,) = batch.labels
    assert (label.key, label.label, label.after, label.place) == (batch.records.keys[0], "footwear", 1, (0, 1))
    assert not batch.rejects


def test_a_records_own_label_comes_after_it_and_an_early_one_before():
    batch = decode([{"id": "r1", "label": "early"}, RECORD | {"label": "own", "audit": True}, RECORD])
    assert [(e.label, e.after, e.audit) for e in batch.labels] == [("early", 0, False), ("own", 1, True)]


def test_a_label_on_the_labels_topic_brings_its_views_and_is_not_answered():
    events = [{"id": "r0", "views": {"image": [1, 2]}}, {"id": "r1", "views": {"image": [3, 4]}, "label": "a"}]
    batch = decode(events, labels_only=np.array([False, True]))
    assert batch.ids == ["r0"]
    assert views(batch.labels[0].record) == [{"2:image": [3, 4]}]


@pytest.mark.parametrize(
    "nothing", [None, "", " ", float("nan"), "NULL", "nan", "<NA>", "KIND_UNSPECIFIED", {"null": None}]
)
def test_a_null_label_is_no_label(nothing):
    batch = decode([RECORD | {"label": nothing}, {"id": "r1", "label": nothing}])
    assert (batch.ids, batch.labels, reasons(batch)) == (["r1"], [], [("tombstone", "a label that is null")])


def test_other_placeholders_are_classes_unless_they_are_listed():
    events = [RECORD | {"label": label} for label in ("NA", -1, "-1", "a")]
    assert [event.label for event in decode(events).labels] == ["NA", -1, "-1", "a"]
    assert [event.label for event in decode(events, no_label=["NA", -1]).labels] == ["a"]


@pytest.mark.parametrize("label", ["boots ", "\tboots\r\n", "boots\xa0", "\ufeffboots", {"string": "boots "}])
def test_spaces_around_a_label_or_an_id_mean_nothing(label):
    batch = decode([RECORD | {"id": "r1  "}, {"id": "r1", "label": label}])
    assert (batch.ids, batch.labels[0].key, batch.labels[0].label) == (["r1  "], batch.records.keys[0], "boots")


def test_a_row_with_a_null_label_and_a_renamed_view_is_a_dead_letter():
    ((kind, reason),) = reasons(decode([{"id": 3, "name": "red shoes", "label": None}], views={"text": "title"}))
    assert kind == "fields" and 'no views under ["title"]' in reason and '"name"' in reason


def test_a_message_with_no_label_on_the_labels_topic_is_accounted_for():
    events = [RECORD | {"class": "a"}, RECORD | {"label": None}, {"id": 1, "label": None, "by": "x"}]
    batch = decode(events, labels_only=True)
    assert ([kind for kind, _ in reasons(batch)], batch.messages) == (["fields", "tombstone", "tombstone"], 3)


def test_a_label_for_a_range_of_time():
    worn = {"entity": "m7", "from": "1970-01-01T00:01:00Z", "until": 90, "label": "worn"}
    batch = decode([RECORD | {"entity": "m7"}, worn, worn | {"id": "r1"}, worn | {"until": 5}, worn | {"from": None}])
    assert batch.ranges == [RangeLabel(batch.records.entities[0], 60, 90, "worn", 1, (0, 1))]
    assert [event.place for event in batch.labels] == [(0, 2)]
    (_, backwards), (_, open_ended) = reasons(batch)
    assert '"until" before its "from"' in backwards and 'needs both "from" and "until"' in open_ended


def test_zero_and_false_are_labels():
    assert [e.label for e in decode([{"id": 1, "label": 0}, {"id": 2, "label": False}]).labels] == [0, False]


def test_one_is_one_however_it_is_written():
    batch = decode([{"id": id_, "views": VIEWS} for id_ in (1, 1.0, "1", "01")])
    assert list(map(type, batch.ids)) == [int, float, str, str]
    assert len(set(batch.records.keys[:3])) == 1 and batch.records.keys[3] != batch.records.keys[0]
    assert {canonical(label) for label in (1, 1.0, "1")} == {"1"}


def test_the_hashes_that_snapshots_hold_stay_as_they_are():
    assert hash_ids(["r1", ["m1", 7]]).tolist() == [13871930324756293459, 17601706008452175976]
    assert views(decode([{"id": 1, "views": {"t": "red", "o": {"age": 3, "country": "DE"}}}]).records) == [
        {"object:o": {2709083719: 1.0, 3834784808: 3.0}, "text:t": {289701217: 1.0}}
    ]


def test_a_record_with_no_view_left_is_still_answered():
    batch = decode([{"id": 1, "views": {"a": None, "b": []}}, {"id": 2, "views": {}}, {"id": 3, "views": None}])
    assert (batch.ids, batch.records.views, batch.rejects) == ([1, 2, 3], {}, [])


def test_a_users_own_shape_needs_only_a_mapping():
    event = {"machine": "m1", "ts": 7, "title": "Red shoes", "body": "red, new", "embedding": [1, 2]}
    batch = decode(
        [event, {"machine": "m1", "ts": "7", "outcome": {"category": "footwear"}}],
        id=["machine", "ts"],
        label="outcome.category",
        views={"text": ["title", "body"], "image": "embedding"},
    )
    assert batch.ids == [["m1", 7]]
    assert named_views(batch) == [{"text:text": {"red": 2, "shoes": 1, "new": 1}, "2:image": [1, 2]}]
    assert [(e.key, e.label) for e in batch.labels] == [(batch.records.keys[0], "footwear")]


def test_a_label_is_no_record_for_having_an_id_that_is_also_in_a_view():
    events = [{"machine": "m1", "heat": 3}, {"machine": "m1", "label": "worn"}, {"machine": "m1", "label": None}]
    batch = decode(events, id="machine", views={"v": ["machine", "heat"]})
    assert (named_views(batch), len(batch.labels)) == ([{"object:v": {"machine=m1": 1, "heat": 3}}], 1)


def test_no_view_may_hold_the_label():
    with pytest.raises(ValueError, match='view "all" would give away the label'):
        Fields(label="data.class", views={"all": "data"})


@pytest.mark.parametrize("event", [{"a": {"b": [[1, 2]]}}, {"a.b.0": [1, 2]}, {"a": '{"b": [[1, 2]]}'}])
def test_a_path_leads_through_objects_lists_and_json_in_strings(event):
    assert named_views(decode([{"id": 1} | event], views={"v": "a.b.0"})) == [{"2:v": [1, 2]}]


@pytest.mark.parametrize(
    "key",
    [b"42", b'"42"', (42).to_bytes(4), (42).to_bytes(8), b'{"id": 42}', b'{"schema": {}, "payload": {"id": 42}}'],
)
def test_the_id_may_be_the_messages_key(key):
    assert decode([{"views": VIEWS}], [key], id="$key").records.keys.tolist() == hash_ids([42]).tolist()


def test_integer_keys_that_happen_to_be_text_go_with_the_others():
    def ids(keys, **fields):
        return decode([{"views": VIEWS}] * len(keys), keys, id="$key", **fields).ids

    numbers = [1094861636, 7, -3, 2**30, int.from_bytes(b'"ab"')]
    assert ids([number.to_bytes(4, signed=True) for number in numbers]) == numbers
    assert ids([b"ABCD", b"r17", b"\0\0\0\7"]) == ["ABCD", "r17", 7]
    assert ids([b"ABCD"], key_format="integer") == numbers[:1]


@pytest.mark.parametrize(
    "time",
    [
        *(1706691600 * 1000**n for n in range(4)),
        "1706691600",
        "2024-01-31T09:00:00Z",
        "2024-01-31 10:00:00+01:00",
        "2024-01-31 09:00:00",
        "2024/01/31 09:00:00 UTC",
    ],
)
def test_times(time):
    assert decode([RECORD | {"time": time}]).records.times.tolist() == [1706691600]
    many = decode([RECORD | {"time": time}, RECORD] * 20, times=np.zeros(40))
    assert many.records.times.tolist() == [1706691600, 0] * 20


@pytest.mark.parametrize("never", [2**63 - 1, "9999-12-31T23:59:59Z", "0001-01-01T00:00:00Z", "infinity"])
@pytest.mark.parametrize("count", [1, 40])
def test_a_time_that_never_comes_is_none(never, count):
    batch = decode([RECORD | {"time": never}] * count)
    assert np.isnan(batch.records.times).all() and not batch.rejects


def test_a_path_finds_its_field_however_its_accents_were_typed():
    assert decode([{"id": 1, "catégorie": "a"}], label="cate\u0301gorie").labels[0].label == "a"


def test_a_time_that_is_absent_or_ambiguous_is_the_messages():
    batch = decode([RECORD, RECORD | {"time": "01/02/2024"}], times=np.array([5.0, 6.0]))
    assert batch.records.times.tolist() == [5, 6]
    ((kind, reason),) = reasons(batch)
    assert kind == "time" and '"01/02/2024" is neither ISO 8601' in reason


@pytest.mark.parametrize(
    ("message", "kind", "reason"),
    [
        (None, "tombstone", "empty"),
        (b" ", "tombstone", "empty"),
        (b"null", "tombstone", "null"),
        (b'{"id": 1, "views": ', "syntax", "not valid JSON: expecting value at character 20"),
        (b"{'id': 1}", "syntax", "double quotes"),
        (b"\n\x02r1\x12\x04\x00\x00\x80?", "syntax", "`protobuf` setting"),
        (b"\n\x02r1\x12\x03red", "syntax", "`protobuf` setting"),
        (b'{"id": "caf\xe9", "label": 1}', "syntax", "byte 12 is not UTF-8"),
        ([RECORD], "syntax", "each of its items as a message"),
        (b"\0\0\0\0\1\2", "syntax", "set `schema_registry`"),
        ({"views": VIEWS}, "id", 'no id under "id"'),
        ({"id": {"a": [1]}, "views": VIEWS}, "id", "not a string, a number or a list"),
        ({"id": {"k" * 1_100_000: 1}, "views": VIEWS}, "id", "longer than 10,000 characters"),
        ({"id": [""] * 400_000, "views": VIEWS}, "id", "longer than 10,000 characters"),
        ({"id": 1, "label": ["a", "b"]}, "label", "not a string, a number or a boolean"),
        ({"id": 1, "views": [1, 2]}, "fields", '"views" must be an object'),
        ({"id": 1, "title": "x"}, "fields", 'the message has ["id", "title"]'),
    ],
)
def test_a_bad_message_is_named_and_costs_no_other(message, kind, reason):
    batch = decode([RECORD, message, RECORD])
    (reject,) = batch.rejects
    assert (reject.place, reject.kind) == ((0, 1), kind) and reason in reject.reason
    assert batch.places["offset"].tolist() == [0, 2]


def test_records_are_identified_as_they_would_be_decoded():
    events = [RECORD, None, {"id": "r1", "label": "a"}, {"views": VIEWS}, {"id": 2, "views": None}]
    first, last = decode(events).records.keys.tolist()
    assert Decoder(Fields()).identify(list(map(encoded, events))) == [first, None, None, None, last]


def test_python_values_are_read_as_their_json_is():
    decoder = Decoder(Fields())
    records = decoder.records([VIEWS, VIEWS | {"image": np.array([0.1, 0.7])}])
    assert views(records, decoder.new_names()) == named_views(decode([RECORD, RECORD]))
    with pytest.raises(ValueError, match='record 1: view "image": item 2 is "x", not a number'):
        decoder.records([VIEWS, {"image": [1, "x"]}])
