"""Protobuf messages as the values that JSON would give.

A field with no presence, as proto3's plain scalars have none, is always there: at its default if it was not sent. One
with presence (`optional`, in a `oneof`, or a message) is null unless it was sent. Fields keep their declared names.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date
from functools import cached_property
from operator import itemgetter
from typing import Any

from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from streamcot.errors import UserError
from streamcot.events.envelopes import decimal, or_null
from streamcot.events.values import Unusable, shown
from streamcot.settings.protobuf import Protobuf

Convert = Callable[[Any], Any]

_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
_WELL_KNOWN: dict[str, Convert] = {
    **{f"google.protobuf.{kind}Value": lambda wrapper: wrapper.value for kind in _WRAPPED},
    **{f"google.protobuf.{kind}": or_null(json_format.MessageToDict) for kind in ("Struct", "Value", "ListValue")},
    "google.protobuf.Timestamp": or_null(lambda time: time.ToJsonString()),
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / 1e9,
    "google.type.Date": or_null(lambda day: date(day.year, day.month, day.day)),
    "google.type.Decimal": lambda number: number.value,
    "google.type.Money": lambda money: {"currency_code": money.currency_code, "units": money.units + money.nanos / 1e9},
    "confluent.type.Decimal": or_null(lambda number: decimal(number.value, number.scale)),
}


class MessageType:
    def __init__(self, descriptor: Descriptor) -> None:
        self._descriptor = descriptor

    def read(self, body: bytes) -> Any:
        """Protobuf skips the fields that it does not know, so another type's message may pass for one of defaults."""
        with suppress(DecodeError):
            message = self._class.FromString(body)
            if message.ListFields() or not UnknownFieldSet(message):
                return self.value(message)
        raise Unusable(f"the message is not a Protobuf {self._descriptor.full_name}")

    def value(self, message: Any) -> Any:
        if convert := _WELL_KNOWN.get(self._descriptor.full_name):
            return convert(message)
        return {
            name: None if optional and not message.HasField(name) else convert(getattr(message, name))
            for name, optional, convert in self._fields
        }

    @cached_property
    def _class(self) -> Any:
        return message_factory.GetMessageClass(self._descriptor)

    @cached_property
    def _fields(self) -> list[tuple[str, bool, Convert]]:
        """Made at the first use, since a type may hold itself."""
        return [(f.name, f.has_presence and not f.has_default_value, _converter(f)) for f in self._descriptor.fields]


def _converter(field: FieldDescriptor) -> Convert:
    if field.message_type and field.message_type.GetOptions().map_entry:
        convert = _converter(field.message_type.fields_by_name["value"])
        return lambda items: {str(key): convert(items[key]) for key in sorted(items)}  # Their order is random.
    if field.message_type:
        convert = MessageType(field.message_type).value
    elif field.enum_type:
        names = {value.number: value.name for value in reversed(field.enum_type.values)}  # The first alias wins.

        def convert(number: Any) -> Any:
            return names.get(number, number)
    else:
        return itemgetter(slice(None)) if field.is_repeated else lambda value: value  # A slice is copied in one call.
    return (lambda items: list(map(convert, items))) if field.is_repeated else convert


def pool_of(files: Iterable[FileDescriptorProto]) -> DescriptorPool:
    """Each file comes after those that it imports. Raises `ValueError` if they do not fit together."""
    pool = DescriptorPool()
    try:
        for file in files:
            pool.Add(file)
    except TypeError as error:
        raise ValueError(error) from None
    return pool


class DescriptorSet:
    """The reader of messages that do not name their type."""

    def __init__(self, settings: Protobuf) -> None:
        self._path = path = settings.descriptors
        try:
            self._files = FileDescriptorSet.FromString(path.read_bytes()).file
            self._pool = pool_of(self._files)
        except OSError as error:
            raise UserError(f"protobuf.descriptors: cannot read {path}: {error.strerror}") from None
        except (DecodeError, ValueError) as error:
            raise UserError(
                f"protobuf.descriptors: {path} is not a whole descriptor set ({error}); make one with "
                "`protoc --include_imports --descriptor_set_out=FILE`"
            ) from None
        self._usual = self._find("message", settings.message)
        self._by_topic = {topic: self._find(f"topics.{topic}", name) for topic, name in settings.topics.items()}

    def read(self, body: bytes, topic: str) -> Any:
        return self._by_topic.get(topic, self._usual).read(body)

    def _find(self, setting: str, name: str) -> MessageType:
        try:
            return MessageType(self._pool.FindMessageTypeByName(name))
        except KeyError:
            names = [f"{file.package}.{m.name}".lstrip(".") for file in self._files[::-1] for m in file.message_type]
            raise UserError(
                f"protobuf.{setting}: {self._path} has no type {shown(name)}; it has {', '.join(names[:10]) or 'none'}"
            ) from None
