"""The shape that one record's view has, by the form that it was sent in."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from streamcot.events import arrays
from streamcot.events.batch import Array
from streamcot.events.hints import Keys
from streamcot.events.identity import canonical
from streamcot.events.objects import flattened, leaves, with_words
from streamcot.events.terms import GAP, folded, is_prose, tokenized
from streamcot.events.values import LONGEST_TEXT, checked, number, plain_number
from streamcot.events.wrappings import may_be_written_out, untyped, unwrapped

Shape = int | str
Shaped = tuple[Shape, Any]  # a width and its numbers, "text" and its terms, "object" and its leaves; or 0 if absent
ABSENT: Shaped = 0, None
LONE_KEY = "value"  # of an object view that is one plain value


def shaped(value: Any, kind: str | None, keys: Keys, code_key: str | None = None) -> Shaped:
    """A view that is one field. With a `code_key`, it holds codes."""
    if type(value) is str and kind in (None, "text") and not code_key and not may_be_written_out(value):
        return ("text", tokenized(value[:LONGEST_TEXT])) if value.strip() else ABSENT
    if type(value) is dict and kind in (None, "object") and len(value) > 1 and "values" not in value:  # No wrapping.
        return ("object", fields) if (fields := flattened(value, keys)) else ABSENT
    value = bare(value, kind)
    checked([value])
    if kind == "text":
        return _as_terms([value])
    if isinstance(value, str):
        if not value.strip():
            return ABSENT
        if kind == "base64":
            return _as_array(arrays.unpack(value))
        if kind == "array" and number(value) is None:
            value = unwrapped(f"({value})")
            checked([value])
    if _is_null(value):
        return ABSENT
    if arrays.is_packed(value):
        return _as_array(arrays.unpack(value[arrays.PACKED]))
    if kind == "object" or (kind is None and (isinstance(value, dict) or code_key or _are_lines(value))):
        key = code_key or ("" if _are_lines(value) else LONE_KEY)
        fields = flattened(value if isinstance(value, dict) else {key: value}, keys)
        return ("object", fields) if fields else ABSENT
    if kind is None and _is_words(value):
        return _as_terms([value])
    return _as_array(value)


def bare(value: Any, kind: str | None) -> Any:
    """Without its wrapping. A string stays one where the `kind` says what it holds."""
    return untyped(value) if kind in ("text", "base64") else unwrapped(value)


def combined(names: Sequence[str], values: Sequence[Any], kind: str | None, is_text: bool, keys: Keys) -> Shaped:
    """A view that is made of several `bare` fields. Without a `kind`, `is_text` says what is to be made of strings."""
    given = [value for value in values if not _is_null(value)]
    checked(given)
    if kind == "text" or not given:
        return _as_terms(given)
    if kind == "base64":
        return _as_array([arrays.unpack(value) for value in given])
    if kind == "array" or (kind is None and all(map(_is_array, given)) and keys.categories.isdisjoint(names)):
        return _as_array(values)
    if kind is None and is_text:
        shape, words = _as_terms(given)
        # A field of one word may be a category, and then "no" means something else under each key.
        pairs = zip(names, values, strict=True)
        lone = [(key, v.strip()) for key, v in pairs if isinstance(v, str) and not is_prose(v)]
        return shape, shape and GAP.join([words, *(f"{k}={folded(v)}".encode(errors="replace") for k, v in lone if v)])
    fields = flattened(dict(zip(names, values, strict=True)), keys)
    return "object", fields if kind else with_words(fields)


def text_lead(records: Sequence[Sequence[Any]]) -> int:
    """How many more records show that some fields are text than that they are an object.

    One that has only words and nulls shows nothing, since its nulls may stand for numbers.
    """
    return sum(map(_text_vote, records))


def as_text(values: Sequence[Any]) -> Shaped:
    """All that the values hold, as one string."""
    checked(values)
    parts: Iterable[Any] = values
    if not all(isinstance(value, str) for value in values):
        parts = [key[1] if isinstance(key, tuple) else leaf for key, leaf in islice(leaves(values), LONGEST_TEXT)]
    text = " ".join(canonical(part) for part in parts if not _is_null(part))[:LONGEST_TEXT]
    return ("text", text) if text.strip() else ABSENT


def _text_vote(values: Sequence[Any]) -> int:
    vote = 1
    for value in values:
        amount = number(value) if isinstance(value, str) else None
        if _is_null(value) or amount != amount:
            vote = 0
        elif amount is not None or not _is_words(value):
            return -1
    return vote


def _as_terms(values: Sequence[Any]) -> Shaped:
    shape, text = as_text(values)
    return shape, shape and tokenized(text)


def _as_array(value: Any) -> tuple[Shape, Array]:
    row = arrays.from_values(value)
    return len(row), row


def _are_lines(value: Any) -> bool:
    """Whether this is a list of objects."""
    if not isinstance(value, list | tuple):
        return False
    first = next((item for item in map(untyped, value) if item is not None), None)
    return isinstance(first, dict) and not arrays.is_packed(first)


def _is_null(value: Any) -> bool:
    return value is None or (isinstance(value, float) and value != value)


def _is_array(value: Any) -> bool:
    return arrays.is_packed(value) or (
        isinstance(value, list | np.ndarray) and not (_is_words(value) or _are_lines(value))
    )


def _is_words(value: Any) -> bool:
    """Whether this is a string, or a list of tags or tokens and not of numbers."""
    if not isinstance(value, list | tuple) or not all(isinstance(untyped(item), str | None) for item in value):
        return isinstance(value, str)
    return any(plain_number(untyped(item)) is None for item in value)
