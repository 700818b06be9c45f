"""Views in other tools' wrappings, and values that need a hint."""

import pytest

from tests.events.decoded import decode, named_views, reasons, view_of, views


def among_many(value, **fields):
    """The quick ways, which need many records, must agree with the slow one."""
    rows = named_views(decode([{"id": 1, "views": {"v": value}}] * 40, **fields))
    assert rows == [view_of(value, **fields)] * 40
    return rows[0]


@pytest.mark.parametrize(
    "value",
    [
        "{0.5,0,-2.5}",
        "{{0.5},{0},{-2.5}}",
        "(0.5, 0, -2.5)",
        "[ 5.e-01  0.\n -2.5 ]",
        "array([ 0.5,  0. , -2.5], dtype=float32)",
        "[np.float64(0.5), np.float64(0.0), np.float64(-2.5)]",
        "tensor([0.5, 0.0, -2.5], device='cuda:0')",
        "c(0.5, 0, -2.5)",
        "0.5,0,-2.5",
        "0.5 0 -2.5",
        "0.5|0|-2.5",
        {"array": [{"double": 0.5}, {"int": 0}, -2.5]},
        {"string": "[0.5, 0, -2.5]"},
        {"L": [{"N": "0.5"}, {"N": "0"}, {"N": "-2.5"}]},
        [{"$numberDouble": "0.5"}, {"$numberInt": "0"}, {"$numberDecimal": "-2.5"}],
        {"arrayValue": {"values": [{"doubleValue": 0.5}, {"integerValue": "0"}, {"doubleValue": -2.5}]}},
        {"type": 1, "values": [0.5, 0, -2.5]},
        {"type": 0, "size": 3, "indices": [0, 2], "values": [0.5, -2.5]},
    ],
    ids=str,
)
def test_arrays(value):
    assert among_many(value) == {"3:v": [0.5, 0, -2.5]}


def test_nulls_whole_numbers_and_cuts_in_a_written_out_array():
    assert among_many("{1,NULL,3}") == {"3:v": [1, None, 3]}
    assert view_of("1 2 3", views={"v": {"fields": "views.v", "kind": "array"}}) == {"3:v": [1, 2, 3]}
    assert "cut short" in reasons(decode([{"id": 1, "views": {"v": "[0.1 0.2 ... 0.9]"}}]))[0][1]


@pytest.mark.parametrize("text", ["(1984)", "12 45 99", "1,234.50", "Route(66) to 1.5", "2.5 3 inch", "['s", "[...]"])
def test_text_that_only_looks_like_numbers(text):
    assert list(among_many(text)) == ["text:v"]


@pytest.mark.parametrize(
    "value", [{"string": "red shoes"}, {"S": "red shoes"}, ["red", None, "shoes"], "['red', 'shoes']", "{red,shoes}"]
)
def test_texts(value):
    assert among_many(value) == {"text:v": {"red": 1, "shoes": 1}}


@pytest.mark.parametrize(
    "value",
    [
        {"age": {"int": 3}, "city": {"string": "Ulm"}, "fax": {"null": None}},
        {"com.acme.Seller": {"age": 3, "city": "Ulm"}},
        {"M": {"age": {"N": "3"}, "city": {"S": "Ulm"}, "fax": {"NULL": True}}},
        "{'age': 3, 'city': 'Ulm', 'fax': None}",
    ],
    ids=str,
)
def test_objects(value):
    assert among_many(value) == {"object:v": {"age": 3, "city=Ulm": 1}}


def test_a_lone_key_that_is_no_type_of_its_value_stays():
    assert [among_many(value) for value in ({"S": 2}, {"age": 3})] == [{"object:v": {"S": 2}}, {"object:v": {"age": 3}}]


def test_the_mapping_leads_through_wrappings():
    event = {"id": 1, "time": {"long": 7}, "entity": {"string": "m"}, "a": {"string": "red"}, "b": {"string": "a b"}}
    event |= {"s": {"com.acme.Seller": {"age": {"int": 3}}}, "label": {"int": 2}, "audit": {"boolean": True}}
    batch = decode([event], views={"text": ["a", "b"], "age": "s.age"})
    assert named_views(batch) == [{"1:age": [3], "text:text": {"red": 1, "a=red": 1, "a": 1, "b": 1}}]
    assert (batch.labels[0].label, batch.labels[0].audit, batch.records.times[0]) == (2, True, 7)
    assert batch.names[batch.records.entities[0]] == "m"


def test_lists_of_codes_are_tags():
    assert among_many({"items": [7, "8", None]}, categories=["items"]) == {"object:v": {"items=7": 1, "items=8": 1}}
    for value in ([7, 8] * 20, "{7,8}"):
        assert among_many(value, categories=["v"]) == {"object:v": {"v=7": 1, "v=8": 1}}


def test_the_order_of_a_lists_lines_means_nothing():
    lines = [{"sku": "a", "qty": 1, "price": 2.5}, {"sku": "b", "qty": 3, "price": 1}]
    assert (
        among_many(lines) == among_many(lines[::-1]) == {"object:v": {"sku=a": 1, "sku=b": 1, "qty": 4, "price": 3.5}}
    )
    readings = {"all": [{"name": "heat", "value": 20}, {"name": "rpm", "value": 900}]}
    assert among_many(readings) == {"object:v": {"all.value[heat]": 20, "all.value[rpm]": 900}}
    assert among_many({"at": [{"x": 1}, {"x": 2}]}) == {"object:v": {"at.0.x": 1, "at.1.x": 2}}


def test_a_timestamp_in_an_object_is_a_number():
    value = {"a": "1970-01-02", "b": "1970-01-01 01:01:00+01:00", "never": "9999-12-31", "zero": "0000-00-00"}
    assert among_many(value) == {"object:v": {"a": 86400, "b": 60}}
    assert among_many(value, views={"v": ["views.v.a", "views.v.b"]}) == {"object:v": {"a": 86400, "b": 60}}


def test_stand_ins_are_missing_values():
    assert among_many([-9999, -999, 1] * 9) == {"27:v": [None, -999, 1] * 9}
    assert among_many([-9999, -999], missing={"*": [], "v": -999}) == {"2:v": [-9999, None]}
    value = {"a": -9999, "b": 1, "c": 1, "d": "x"}
    assert among_many(value, missing={"b": 1}) == {"object:v": {"c": 1, "d=x": 1}}
    assert among_many(value, missing={"v": [1]}) == {"object:v": {"d=x": 1}}


def test_objects_that_lack_some_keys_are_read_alike_alone_and_among_others():
    values = [{"a": n, "b": "xy"[n % 2]} | ({"c": True} if n % 3 else {"c": 1, "d": "2"}) for n in range(40)] + [None]
    assert named_views(decode([{"id": 1, "views": {"v": value}} for value in values])) == list(map(view_of, values))


def test_keys_and_views_can_be_ignored():
    for value in ({"a": 1, "b": "x"}, {"a": 1, "b": ["x", {"y": 2}]}):
        assert among_many(value, ignore=["b"]) == among_many(value, ignore=["v.b"]) == {"object:v": {"a": 1}}
    assert views(decode([{"id": 1, "views": {"v": [1] * 30, "w": [2]}}] * 40, ignore=["v"]).records)[0] == {"1:w": [2]}
