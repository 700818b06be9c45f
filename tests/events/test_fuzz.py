"""No message breaks the decoder, and its quick ways for whole batches agree with the slow way for one message."""

import base64

import msgspec
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamcot.events.batch import Sparse
from streamcot.events.decoder import Decoder
from streamcot.events.profile import Profile
from streamcot.settings.fields import Fields
from tests.events.decoded import contents, encoded, places, views

fuzz = settings(
    max_examples=60, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)

WRAPS = ["string", "array", "N", "values", "indices", "size", "mapValue", "from", "until"]
NAMES = st.sampled_from(
    [*Fields.model_fields, "a", "b", "float32", "schema", "payload", "op", "source", "after", *WRAPS]
)
WRITTEN = ["{1,2}", "0.5 1.5 2", "{'a': 1}", "2024-01-31", "-9999", "NULL"]
TRICKY = st.sampled_from(
    ["", " ", "1", "007", "NaN", "[1]", "{}", '{"a":1}', "AACAPw==", "c", "\ud83d", "红鞋", "a b", *WRITTEN]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TRICKY | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=4),
    max_leaves=8,
)
USUAL = {
    "arrays": lambda n: [n / 7] * 12,
    "packed": lambda n: {"float32": base64.b64encode(np.full(4, n, "<f4").tobytes()).decode()},
    "objects": lambda n: {"b": n / 3, "a": "xy"[n % 2], "name": n % 3 == 0},
    "numbers": lambda n: {"a": n, "b": None if n == 5 else n / 3},
    "text": lambda n: f"red shoes {n % 5}",
}
MAPPINGS = [
    {},
    {"views": {"a": "a", "b": "b"}, "categories": ["b"]},
    {"id": ["id", "$key"], "label": "label.a", "views": {"v": {"fields": ["a", "b.a"], "kind": "object"}}},
    {"views": {"a": {"fields": "a", "kind": "base64"}, "b": {"fields": "b", "kind": "text"}}},
]


def usual(form, n, mapping):
    both = {"a": USUAL[form](n), "b": USUAL[form](n + 1)}
    return {"id": n} | (both if mapping else {"views": both})


@st.composite
def odd_messages(draw, event):
    """The event with one value replaced or some bytes changed, or anything at all."""
    how = draw(st.integers(0, 5))
    if how == 0:
        return draw(VALUES.map(encoded) | st.binary(max_size=20))
    if how == 1:
        text = encoded(event)
        at = draw(st.integers(0, len(text)))
        return text[:at] + draw(st.sampled_from([b"", *(bytes([b]) for b in b'"[]{},\\=-e\xff')])) + text[at + 1 :]
    inner = event if how == 2 else event.get("views", event)
    if how == 5 and isinstance(inner["a"], list | dict):
        inner = inner["a"]
    inner[0 if isinstance(inner, list) else draw(NAMES if how == 2 else st.sampled_from("ab"))] = draw(VALUES)
    return encoded(event)


def check(batch):
    for view in batch.records.views.values():
        assert view.present.shape == (len(batch.ids),) and view.present.any() and not np.isinf(view.values).any()
        rows = len(view.starts) - 1 if isinstance(view, Sparse) else len(view.values)
        assert rows == view.present.sum()
    msgspec.json.encode([batch.ids, [event.label for event in batch.labels], batch.rejects, batch.names])
    msgspec.json.encode(list(batch.records.views))
    return batch


@pytest.mark.parametrize("mapping", MAPPINGS)
@fuzz
@given(form=st.sampled_from(list(USUAL)), row=st.sampled_from([0, 9, 33]), data=st.data())
def test_a_message_is_read_alike_alone_and_among_others(mapping, form, row, data):
    messages = [encoded(usual(form, n, mapping)) for n in range(34)]
    messages[row] = data.draw(odd_messages(usual(form, row, mapping)))
    decoder = Decoder(Fields(**mapping))
    whole = check(decoder.decode(messages, places(34), [b"k"] * 34))
    singles = [decoder.decode([message], places(1), [b"k"]) for message in messages]
    assert contents([whole])[:2] == contents(singles)[:2]
    assert len(whole.rejects) == sum(len(batch.rejects) for batch in singles)


@fuzz
@given(
    form=st.sampled_from(["arrays", "objects", "numbers"]), key=st.sampled_from("abc"), odd=VALUES, whole=st.booleans()
)
def test_python_values_are_read_alike_alone_and_among_others(form, key, odd, whole):
    decoder, items = Decoder(Fields()), [{"v": USUAL[form](n)} for n in range(34)]
    if whole:
        items[9]["v"] = odd
    else:
        items[9]["v"][0 if form == "arrays" else key] = odd
    try:
        singles = [views(decoder.records([item]))[0] for item in items]
    except ValueError:
        with pytest.raises(ValueError, match="record 9"):
            decoder.records(items)
    else:
        assert views(decoder.records(items)) == singles


@fuzz
@given(st.lists(st.dictionaries(NAMES, VALUES), max_size=4), st.binary(max_size=9), st.booleans())
def test_any_object_is_answered_learned_from_or_refused(events, key, labels_only):
    for fields in (Fields(), Fields(id="$key", views={"v": ["a", "b"], "w": "views.a"})):
        messages, keys = [encoded({"id": 1} | event) for event in events], [key] * len(events)
        batch = check(Decoder(fields).decode(messages, places(len(events)), keys, None, labels_only))
        seen = {*batch.places.tolist(), *(item.place for item in [*batch.labels, *batch.ranges, *batch.rejects])}
        assert seen == {(0, n) for n in range(len(events))}


@pytest.mark.filterwarnings("error")
@settings(fuzz, max_examples=25)
@given(st.lists(st.tuples(VALUES, VALUES, st.none() | TRICKY | st.integers(-1, 1)), min_size=1, max_size=4))
def test_any_stream_can_be_profiled(rows):
    events = [{"id": 1, "time": a, "views": {"a": a, "o": {"a": a, "b": b}}, "label": label} for a, b, label in rows]
    batch, profile = (
        Decoder(Fields()).decode(list(map(encoded, events)) * 110, places(len(rows) * 110)),
        Profile(Fields()),
    )
    profile.see(batch)
    read = profile.finish()
    assert read.records == len(batch.ids) and sum(read.classes.values()) == len(batch.labels)
    assert len(list(read.view_lines())) >= len(read.views)
    msgspec.json.encode(read)
