"""The field mapping: where in a user's messages the id, the label, the time and the views are."""

import re
from functools import partial
from typing import Annotated, Any, Literal, Self
from unicodedata import normalize

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    StringConstraints,
    field_validator,
    model_validator,
)

from streamcot.settings.protobuf import Protobuf
from streamcot.settings.section import Section

MAX_VIEWS = 32
MESSAGE_KEY = "$key"
EVERY_VIEW = "*"
STAND_INS = [-9999.0, -99999.0, -999999.0]

# Text pasted on macOS may have its accents as separate characters, and would match no field.
FieldPath = Annotated[str, StringConstraints(pattern=r'^[^"\\\x00-\x1f]+$'), AfterValidator(partial(normalize, "NFC"))]
FieldPaths = Annotated[
    list[FieldPath], BeforeValidator(lambda value: [value] if isinstance(value, str) else value), Field(min_length=1)
]
Numbers = Annotated[list[float], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]


class View(Section):
    fields: FieldPaths
    """The field that holds the view, or the fields that it is made of."""
    kind: Literal["array", "object", "text", "base64"] | None = None
    """How to read the fields, where their values do not say."""
    encoder: str | None = None
    """A sentence model whose embedding is added to the words: `wordllama`, a name on Hugging Face, or a folder."""
    topic: str | None = None
    """For `run`: the topic that this view comes on, if not `topic`. It is joined to its record by id."""

    @model_validator(mode="before")
    @classmethod
    def _only_fields(cls, value: Any) -> Any:
        return {"fields": value} if isinstance(value, str | list) else value

    @model_validator(mode="after")
    def _encoder_needs_text(self) -> Self:
        if self.encoder and self.kind not in (None, "text"):
            raise ValueError("an encoder reads text, so leave `kind` out")
        return self


class Fields(Section):
    id: FieldPaths = ["id"]  # noqa: RUF012
    """The field that holds the id, or the fields that make it up. `$key` is the message's key."""
    label: FieldPath = "label"
    """The field that holds the label."""
    time: FieldPath | None = "time"
    """The field that holds the event time. On Kafka, a record without one has its message's time."""
    entity: FieldPath | None = "entity"
    """The field that says which machine, card or user a record is about. `$key` is the message's key."""
    audit: FieldPath = "audit"
    """The field that is true on labels that were drawn at random."""
    views: dict[str, View] = Field({}, max_length=MAX_VIEWS)
    """Each view's name and its fields. If this is empty, the views are those under `views` in each message."""
    categories: list[str] = []  # noqa: RUF012
    """Keys in object views, or whole views, whose numbers are codes and not amounts: a postcode, a list of items."""
    ignore: list[str] = []  # noqa: RUF012
    """Keys in object views, columns or whole views to leave out."""
    missing: dict[str, Numbers] = {}  # noqa: RUF012
    """By view or key, numbers that stand for a missing value. `*` is every view: by default -9999, -99999, -999999."""
    no_label: list[bool | int | float | str] | None = None
    """Labels that stand for no label, such as `unknown`. Giving it also ends the warnings about such classes."""
    key_format: Literal["text", "integer"] | None = None
    """How to read a `$key` of four or eight bytes, which could be text or a number. By default, like recent keys."""
    schema_registry: SecretStr | None = None
    """The URL of a Schema Registry, for Avro, Protobuf and JSON in its wire format. It may hold `user:password@`."""
    protobuf: Protobuf | None = None
    """The types of Protobuf messages that come with no Schema Registry."""

    @property
    def entity_path(self) -> str | None:
        """A label that is itself named `entity` must not be given away as one."""
        return None if self.entity == self.label else self.entity

    @model_validator(mode="after")
    def _no_view_holds_the_label(self) -> Self:
        for name, view in self.views.items():
            if any(f"{self.label}.".startswith(f"{path}.") for path in view.fields):
                raise ValueError(f'view "{name}" would give away the label; list its other fields one by one')
        return self

    @field_validator("schema_registry")
    @classmethod
    def _is_url(cls, url: SecretStr | None) -> SecretStr | None:
        # A password with a bare / or # would pass for the host, and be shown in messages.
        if url and not re.fullmatch(r"https?://([^/?#]*@)?[^/?#@]+(/[^@]*)?", url.get_secret_value()):
            raise ValueError("give a URL that starts with http:// or https://, with any password percent-encoded")
        return url
