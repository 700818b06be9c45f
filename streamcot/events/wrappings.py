"""Values as other tools wrap them: under the name of their type, or written out in a string."""

import json
import re
from contextlib import suppress
from typing import Any

from streamcot.events.values import Unusable, number, parse

_WIDEST_FILLED = 1024  # A sparse vector of this size is made an array, and a wider one an object.

_NUMERIC = (int, float, str)
_TYPE_KEYS: dict[str, Any] = {
    # Avro's JSON encoding of a union.
    **dict.fromkeys(("string", "bytes"), str),
    **dict.fromkeys(("int", "long", "float", "double"), _NUMERIC),
    **{"boolean": bool, "array": list, "map": dict},
    # MongoDB's extended JSON.
    **dict.fromkeys(("$oid", "$uuid", "$numberInt", "$numberLong", "$numberDouble", "$numberDecimal"), str),
    "$date": (int, str, dict),
    # DynamoDB.
    **{"S": str, "N": str, "B": str, "BOOL": bool, "L": list, "SS": list, "NS": list, "M": dict},
    # Protobuf's Value as JSON, in Firestore and OpenTelemetry.
    **dict.fromkeys(("stringValue", "timestampValue", "bytesValue"), str),
    **dict.fromkeys(("intValue", "integerValue", "doubleValue", "numberValue"), _NUMERIC),
    **dict.fromkeys(("boolValue", "booleanValue"), bool),
}
_CONTAINERS = {"arrayValue": "values", "listValue": "values", "mapValue": "fields", "structValue": "fields"}
_NULLS = ({"NULL": True}, {"null": None}, {"nullValue": None}, {"nullValue": "NULL_VALUE"})
_AVRO_NAME = re.compile(r"([a-z_]\w*\.){2,}[A-Z]\w*")  # The full name of a record or an enum in a union.

_ITEM = r"(?:[-+]?(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?|[-+]?(?:nan|inf|infinity)|null|none|na)"
_NUMBERS = re.compile(rf"[\s,;|]*+(?:{_ITEM}(?:[\s,;|]++|$))++", re.IGNORECASE | re.ASCII)
_CALLS = re.compile(r"[A-Za-z][\w.]{0,40}\(|, *(?:dtype|device|shape)=.{0,80}$|[][(){}]")  # As in array([1.5]).
_SEPARATORS = re.compile(r"[\s,;|]+")
_PYTHON = re.compile(r"""'((?:[^'\\]|\\.)*+)(?:'|\\?$)|"(?:[^"\\]|\\.)*+"?|\b(?:None|True|False|nan)\b""")
_PYTHON_WORDS = {"None": "null", "True": "true", "False": "false", "nan": "null"}

may_be_written_out = re.compile(r"\s*+(?:[\[{(]|[A-Za-z][\w.]{0,40}+\(|[-+.\d][-+.\deE]*+[\s,;|]++[-+.\d])").match
"""A quick test that most prose fails."""


def untyped(value: Any) -> Any:
    """`{"string": "red"}` is "red". So is every object whose only key is a type that its value has."""
    while type(value) is dict and len(value) == 1:
        [(key, inner)] = value.items()
        if isinstance(inner, _TYPE_KEYS.get(key, ())):
            value = inner
        elif key in _CONTAINERS and type(inner) is dict:
            return inner.get(_CONTAINERS[key])
        elif isinstance(inner, dict | str) and isinstance(key, str) and _AVRO_NAME.fullmatch(key):
            return inner
        else:
            return None if isinstance(inner, bool | str | None) and value in _NULLS else value
    return value


def unwrapped(value: Any) -> Any:
    """A view's value without its wrapping. What cannot be read becomes its `Unusable`."""
    value = untyped(value)
    if isinstance(value, str) and may_be_written_out(value):
        value = untyped(_written_out(value.strip()))
    if type(value) is dict and "values" in value and value.keys() <= {"type", "size", "indices", "values"}:
        return _vector(value) if len(value) > 1 else value
    return value


def _written_out(text: str) -> Any:
    """JSON or Python's `repr` in a string, or numbers as Postgres, numpy, R or a CSV cell list them."""
    if text[0] + text[-1] in ("[]", "{}"):
        with suppress(Unusable):
            return parse(text)
        if "'" in text:
            with suppress(Unusable):
                return parse(_PYTHON.sub(_as_json, text))
    bracketed = text[-1] in ")]}"
    bare = _CALLS.sub(" ", text) if bracketed else text
    if "..." in bare and bracketed and _NUMBERS.fullmatch(bare.replace("...", " ")):
        return Unusable('the array was cut short with "..." when it was printed; write it as JSON')
    if _NUMBERS.fullmatch(bare):
        items = _SEPARATORS.sub(" ", bare).split()
        # Bare whole numbers are as likely to be codes, which are best read as words.
        if len(items) > 1 if bracketed else len(items) > 2 and bare.count(".") > 1:
            return [None if item.lower() in ("null", "none", "na") else float(item) for item in items]
    return text


def _as_json(match: re.Match[str]) -> str:
    if match[1] is None:
        return _PYTHON_WORDS.get(match[0], match[0])
    return json.dumps(re.sub(r"\\(['\\])", r"\1", re.sub(r"\\[nrt]", " ", match[1])))


def _vector(value: dict[str, Any]) -> Any:
    """Spark's vectors, dense or sparse."""
    indices, size, numbers = value.get("indices"), value.get("size"), value["values"]
    try:
        if indices is None:
            return numbers if len(numbers) and (value.get("type") == 1 or size == len(numbers)) else value
        entries = {int(index): number(amount) for index, amount in zip(indices, numbers, strict=True)}
    except (TypeError, ValueError, OverflowError):
        return value
    if isinstance(size, int | float) and 0 < size <= _WIDEST_FILLED:
        return [entries.get(index, 0.0) for index in range(int(size))]
    return {f"#{index}": amount for index, amount in entries.items()}
