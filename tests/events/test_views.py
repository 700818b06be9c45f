"""The forms that a view may come in."""

import base64

import numpy as np
import pytest

from streamcot.events.decoder import Decoder
from streamcot.settings.fields import Fields
from tests.events.decoded import decode, encoded, named_views, places, reasons, view_of, views


def packed(*numbers):
    return base64.b64encode(np.array(numbers, "<f4").tobytes()).decode()


@pytest.mark.parametrize(
    "value", [[1, 2.5], [[1], [2.5]], ["1", "2.5"], "[1, 2.5]", [True, 2.5], {"float32": packed(1, 2.5)}]
)
def test_arrays(value):
    assert view_of(value) == {"2:v": [1, 2.5]}


@pytest.mark.parametrize("missing", [b"null", b"NaN", b"-Infinity", b"1e999", b'"NaN"', b'""'])
def test_a_missing_number(missing):
    batch = decode([b'{"id": 1, "views": {"a": [1, %b], "o": {"x": 1, "y": %b}}}' % (missing, missing)])
    assert named_views(batch) == [{"2:a": [1, None], "object:o": {"x": 1}}]


def test_extreme_numbers_come_through_as_they_are():
    extremes = [1e-30, 2e19, 1e300, 2 * 10**19]
    assert view_of(extremes) == {"4:v": extremes}


@pytest.mark.parametrize("width", [1, 2, 3, 71])
def test_bare_base64_is_read_where_the_mapping_says_so(width):
    rows = np.arange(5 * width).reshape(5, width).tolist()
    batch = decode([{"id": 1, "e": packed(*row)} for row in rows], views={"v": {"fields": "e", "kind": "base64"}})
    assert named_views(batch) == [{f"{width}:v": row} for row in rows]


def test_objects_hold_numbers_categories_flags_tags_and_other_objects():
    value = {"n": 0, "s": "2.5", "zip": "007", "ok": True, "tags": ["x", "y"], "in": {"deep": 1}, "no": None}
    assert view_of(value) == {
        "object:v": {"n": 0, "s": 2.5, "zip=007": 1, "ok=true": 1, "tags=x": 1, "tags=y": 1, "in.deep": 1}
    }


def test_codes_are_categories_where_the_settings_say_so():
    assert view_of({"mcc": 5411}, categories=["mcc"]) == {"object:v": {"mcc=5411": 1}}


def test_a_key_that_first_comes_late_is_read():
    events = [{"id": n, "views": {"v": {"a": 1, "b": 2} | ({"late": 3} if n > 98 else {})}} for n in range(100)]
    assert named_views(decode(events))[-2:] == [{"object:v": {"a": 1, "b": 2} | more} for more in ({}, {"late": 3})]


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("Red, RED shoes!", {"red": 2, "shoes": 1}),
        ("Cafe\u0301 CAFÉ ｃａｆé", {"café": 3}),
        ("Красные туфли", {"красные": 1, "туфли": 1}),
        ("लाल जूते", {"लाल": 1, "जूते": 1}),
        ("红鞋", {"红": 1, "鞋": 1, "红鞋": 1}),
        ("ok👍", {"ok": 1, "👍": 1}),
        ("cut \ud83d", {"cut": 1}),
        ("[sold] out [x]", {"sold": 1, "out": 1, "x": 1}),
        ("1984", {"1984": 1}),
        (["red", "shoes"], {"red": 1, "shoes": 1}),
    ],
)
def test_text_in_any_script(text, terms):
    assert view_of(text) == {"text:v": terms}


@pytest.mark.parametrize(
    ("value", "reason"), [([1, "x"], 'item 2 is "x", not a number'), ({"float32": "AAA"}, "not float32 numbers")]
)
def test_a_bad_view_is_left_out_and_its_record_goes_on(value, reason):
    batch = decode([{"id": 1, "views": {"bad": value, "good": [1]}}])
    assert named_views(batch) == [{"1:good": [1]}]
    assert [(kind, reason in text and 'view "bad"' in text) for kind, text in reasons(batch)] == [("view", True)]


def several(rows, cut):
    """The view that is made of each row's fields, in batches of `cut`."""
    decoder = Decoder(Fields(views={"v": ["a", "b"]}))
    messages = [encoded({"id": 1, "a": a, "b": b}) for a, b in rows]
    parts = [messages[start : start + cut] for start in range(0, len(rows), cut)]
    batches = [decoder.decode(part, places(len(part))) for part in parts]
    names = {column: name for batch in batches for column, name in batch.names.items()}
    return [row for batch in batches for row in views(batch.records, names)]


@pytest.mark.parametrize("cut", [1, 100])
def test_fields_of_text_stay_text_through_short_null_and_numeric_ones(cut):
    rows = several([("Red shoes", "red and new")] * 40 + [("Shoes", None), (1984, "a novel"), (None, None)], cut)
    assert rows[0] == {"text:v": {"red": 2, "shoes": 1, "and": 1, "new": 1}}
    assert rows[-3:] == [{"text:v": {"shoes": 1, "a=shoes": 1}}, {"text:v": {"1984": 1, "a": 1, "novel": 1}}, {}]


@pytest.mark.parametrize("cut", [1, 100])
def test_fields_with_a_number_stay_an_object_where_it_is_null(cut):
    rows = several([("9.5", "DE")] + [("", "New York"), (None, "New York")] * 20, cut)
    assert (rows[0], rows[-1]) == ({"object:v": {"a": 9.5, "b=DE": 1}}, {"object:v": {"new": 1, "york": 1}})


def test_an_odd_first_record_does_not_settle_what_several_fields_are():
    assert list(several([(1, 2)] + [("Red shoes", "red and new")] * 2, cut=1)[-1]) == ["text:v"]


def test_fields_of_one_word_keep_their_keys():
    assert len({str(row) for row in several([("yes", "no"), ("no", "yes")], cut=2)}) == 2


def test_fields_of_arrays_are_put_end_to_end():
    assert several([([1, 2], [3])], cut=1) == [{"3:v": [1, 2, 3]}]
