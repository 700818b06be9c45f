"""The types of Protobuf messages that come with no Schema Registry."""

from pathlib import Path

from pydantic import Field

from streamcot.settings.section import Section


class Protobuf(Section):
    descriptors: Path
    """A descriptor set, from `protoc --include_imports --descriptor_set_out=FILE` or `buf build -o FILE`."""
    message: str
    """The full name of the messages' type, such as `shop.Listing`."""
    topics: dict[str, str] = Field(default={})
    """By topic, the type of its messages, where that is another."""
