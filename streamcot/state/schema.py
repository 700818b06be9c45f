"""Finding the keys of a JSON tree that its Structs do not have. msgspec would drop them, and the data under them."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from msgspec import inspect

Check = Callable[[Any], str | None]
"""Gives the path of the first unknown key in a tree."""


def unknown_key(tree: Any, kind: Any) -> str | None:
    """The path of a key, at any depth, that `kind` lacks. The tree has already been converted to `kind`."""
    check = _check_of(kind)
    path = check(tree) if check else None
    return path and "$" + path


@cache
def _check_of(kind: Any) -> Check | None:
    return _compile(inspect.type_info(kind), {})


def _compile(info: inspect.Type, structs: dict[type, Check]) -> Check | None:
    """None for a type that holds no Struct, so that long lists of ids and numbers are never walked."""
    match info:
        case inspect.Metadata():
            return _compile(info.type, structs)
        case inspect.StructType() | inspect.DataclassType() | inspect.NamedTupleType() | inspect.TypedDictType():
            return structs.get(info.cls) or _struct(info, structs)
        case inspect.UnionType():
            return _union(info, structs)
        case inspect.DictType():
            value = _compile(info.value_type, structs)
            return value and (lambda tree: _first(value, tree.items()))
        case inspect.CollectionType():
            item = _compile(info.item_type, structs)
            return item and (lambda tree: _first(item, enumerate(tree)))
        case inspect.TupleType():
            return _by_position([_compile(item, structs) for item in info.item_types])
    return None


def _first(check: Check, items: Iterable[tuple[Any, Any]]) -> str | None:
    for key, value in items:
        if path := check(value):
            return f"[{key!r}]{path}"
    return None


def _by_position(checks: list[Check | None]) -> Check:
    nested = [(place, check) for place, check in enumerate(checks) if check]

    def check(tree: Any) -> str | None:
        if len(tree) > len(checks):
            return f"[{len(checks)}]"
        for place, inner in nested:
            if place < len(tree) and (path := inner(tree[place])):
                return f"[{place}]{path}"
        return None

    return check


def _struct(info: Any, structs: dict[type, Check]) -> Check:
    tag = [info.tag_field] if getattr(info, "tag_field", None) else []
    if isinstance(info, inspect.NamedTupleType) or getattr(info, "array_like", False):
        return _by_position([*[None] * len(tag), *(_compile(field.type, structs) for field in info.fields)])
    known = {*tag, *(field.encode_name for field in info.fields)}
    nested: list[tuple[str, Check]] = []

    def check(tree: Any) -> str | None:
        if not known.issuperset(tree):
            return "." + min(tree.keys() - known)
        for name, inner in nested:
            if (value := tree.get(name)) and (path := inner(value)):
                return f".{name}{path}"
        return None

    structs[info.cls] = check  # before its fields, which may hold it
    nested += [(field.encode_name, inner) for field in info.fields if (inner := _compile(field.type, structs))]
    return check


def _union(info: inspect.UnionType, structs: dict[type, Check]) -> Check | None:
    """msgspec allows one kind of object and one kind of array in a union, or Structs that differ in their tags."""
    checks: dict[tuple[type, Any], Check] = {}
    tag_at: dict[type, Any] = {}
    for member in info.types:
        if check := _compile(member, structs):
            arrays = inspect.CollectionType | inspect.TupleType | inspect.NamedTupleType
            form = list if isinstance(member, arrays) or getattr(member, "array_like", False) else dict
            checks[form, tag := getattr(member, "tag", None)] = check
            if tag is not None:
                tag_at[form] = 0 if form is list else member.tag_field  # type: ignore[attr-defined]

    def check_member(tree: Any) -> str | None:
        form = list if isinstance(tree, tuple) else type(tree)
        check = checks.get((form, tree[tag_at[form]] if form in tag_at else None))
        return check(tree) if check else None

    return check_member if checks else None
