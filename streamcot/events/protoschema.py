"""A Schema Registry's Protobuf schemas, and the message indexes that choose a type in one.

Confluent's registry gives a schema as a descriptor in base64. Others give its source, which protoc compiles.
"""

import base64
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError

from streamcot.errors import Unavailable
from streamcot.events.protobuf import MessageType, pool_of
from streamcot.events.values import Unusable

Files = dict[str, FileDescriptorProto]
"""By name, each after those that it imports."""

_BUILT_IN = re.compile(r"(?:google/protobuf|google/type|confluent)/[\w/]+\.proto")
"""A schema imports these with no reference to them."""

_MAP_ENTRY = re.compile(r"(message\s+(\w+)\s*\{)\s*option\s+map_entry\s*=\s*true\s*;")
"""Confluent's Java serialiser spells a map out so, which protoc refuses."""


def reader(schema: str, references: Mapping[str, str]) -> Callable[[bytes], Any]:
    """`references` are by name, each after those that it imports. Raises `ValueError` if a schema is not valid."""
    files: Files = {}
    for name, text in [*references.items(), ("registered.proto", schema)]:
        if name not in files:
            files[name] = _descriptor(text, files)
            files[name].name = name
    root, pool = files[name], pool_of(files.values())

    @lru_cache(maxsize=100)
    def type_at(indexes: tuple[int, ...]) -> MessageType:
        path, choices = [root.package], list(root.message_type)
        for index in indexes:
            if choices[index].options.map_entry:  # Python's serialiser counts the types behind maps; Java's may not.
                choices = [choice for choice in choices if not choice.options.map_entry]
            path.append(choices[index].name)
            choices = list(choices[index].nested_type)
        return MessageType(pool.FindMessageTypeByName(".".join(path).lstrip(".")))

    def read(body: bytes) -> Any:
        try:
            indexes, start = _indexes(body)
            return type_at(indexes).read(body[start:])
        except IndexError:
            raise Unusable("the message's indexes name no type in its Protobuf schema") from None

    return read


def _indexes(body: bytes) -> tuple[tuple[int, ...], int]:
    """The path to a type, and where the message starts. They are zigzag varints after their count; 0 is the path 0."""
    numbers: list[int] = []
    number = shift = 0
    for position, byte in enumerate(body[:100], 1):
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            if number & 1:  # A negative one.
                break
            numbers.append(number >> 1)
            number = shift = 0
            if len(numbers) > numbers[0]:
                return tuple(numbers[1:]) or (0,), position
    raise IndexError


def _descriptor(schema: str, files: Files) -> FileDescriptorProto:
    """The built-in files that it imports are added to `files`."""
    try:
        file = FileDescriptorProto.FromString(base64.b64decode(schema, validate=True))
    except (ValueError, DecodeError):
        _add_built_in(_BUILT_IN.findall(schema), files)
        return _compiled(schema, files)
    _add_built_in(file.dependency, files)
    return file


def _add_built_in(names: Iterable[str], files: Files) -> None:
    for name in names:
        if name not in files and _BUILT_IN.fullmatch(name):
            package = "confluent_kafka.schema_registry." if name.startswith("confluent/") else ""
            with suppress(ImportError):  # Whatever needs the file will name it.
                module = import_module(f"{package}{name.removesuffix('.proto').replace('/', '.')}_pb2")
                file = FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
                _add_built_in(file.dependency, files)
                files[name] = file


def _compiled(source: str, imports: Files) -> FileDescriptorProto:
    """protoc runs apart, since it writes its complaints to the process's own standard error."""
    # Not `-m grpc_tools.protoc`, which would put its own copies of the built-in files before ours.
    program = "import sys; from grpc_tools import protoc; sys.exit(protoc.main(sys.argv))"
    command = [sys.executable, "-c", program, "-I.", "--descriptor_set_in=in", "--descriptor_set_out=out", "schema"]
    try:
        with TemporaryDirectory() as folder:
            Path(folder, "in").write_bytes(FileDescriptorSet(file=imports.values()).SerializeToString())
            Path(folder, "schema").write_bytes(_MAP_ENTRY.sub(r"\1", source).encode())
            protoc = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
            if protoc.returncode < 0:  # As when a terminal's Ctrl-C reaches it too.
                raise Unavailable(f"protoc was stopped by signal {-protoc.returncode}", "registry")
            if protoc.returncode:
                raise ValueError(protoc.stderr.strip()[-300:])
            file = FileDescriptorSet.FromString(Path(folder, "out").read_bytes()).file[0]
    except OSError as error:
        raise Unavailable(f"cannot compile a Protobuf schema under TMPDIR: {error}", "disk") from None
    _mark_map_entries(file.message_type, {name for _, name in _MAP_ENTRY.findall(source)})
    return file


def _mark_map_entries(types: Iterable[Any], names: set[str]) -> None:
    for kind in types:
        if kind.name in names:
            kind.options.map_entry = True
        _mark_map_entries(kind.nested_type, names)
