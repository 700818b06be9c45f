"""How long labels and records wait for each other."""

from pydantic import Field

from streamcot.settings.section import Section


class LabelSettings(Section):
    horizon: int = Field(default=50_000_000, ge=1)
    """How many records late a label may come and still be joined. The index takes 44 bytes of disk for each."""
    wait: int = Field(default=1_000_000, ge=1)
    """For how many records a label that came early waits for its own."""
