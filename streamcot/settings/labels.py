"""How long labels and records wait for each other, which labels to ask for, and the default label."""

from datetime import timedelta
from typing import Self

from pydantic import Field, field_validator, model_validator

from streamcot.settings.section import Section


class LabelSettings(Section):
    horizon: int = Field(default=50_000_000, ge=1)
    """How many records late a label may come and still be joined. The index takes 44 bytes of disk for each."""
    wait: int = Field(default=1_000_000, ge=1)
    """For how many records a label that came early waits for its own."""
    ask_per_day: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """Ask for this many labels in a day of event time."""
    ask_share: float | None = Field(default=None, gt=0, le=1)
    """Ask for the labels of this share of the records. With `ask_per_day`, the lower of the two holds."""
    audit_share: float = Field(default=0.1, ge=0, le=1)
    """The share of those queries that is drawn at random, to measure the model by."""
    default: str | int | float | bool | None = None
    """The label of a record that gets no other within `default_after`."""
    default_after: timedelta | None = Field(default=None, gt=timedelta(0))
    """How late a label can be, in event time: `45 days`, `02:30:00` or seconds."""

    @property
    def asks(self) -> bool:
        return bool(self.ask_per_day or self.ask_share)

    @field_validator("default_after", mode="before")
    @classmethod
    def _seconds_may_be_text(cls, value: object) -> object:
        return float(value) if isinstance(value, str) and value.replace(".", "", 1).isdecimal() else value

    @model_validator(mode="after")
    def _default_needs_its_time(self) -> Self:
        if (self.default in (None, "")) != (self.default_after is None):
            raise ValueError("set both `default` and `default_after`, or neither")
        return self
