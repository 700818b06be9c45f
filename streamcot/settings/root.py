"""All the settings."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from streamcot.settings.fields import Fields
from streamcot.settings.kafka import KafkaSettings
from streamcot.settings.labels import LabelSettings
from streamcot.settings.learning import LearningSettings
from streamcot.settings.monitoring import MonitoringSettings
from streamcot.settings.output import OutputSettings
from streamcot.settings.section import Section


class DaemonSettings(Section):
    role: Literal["scorer", "learner"] | None = None
    """Makes `run` one of any number of scorers, or their one learner. Unset, it is both."""
    state: Path | None = None
    """Where `run` keeps its snapshots, by default `streamcot-state/<topic>`. `replay` uses only `--state`."""
    snapshot_seconds: float = Field(30, gt=0)
    """The time between snapshots, which bounds what is read again after a crash."""
    host: str = "127.0.0.1"
    """The address that metrics, health checks and the page are served on."""
    port: int = Field(9464, ge=0, le=65535)
    """Their port; 0 takes any free one."""


class Settings(DaemonSettings, Fields, KafkaSettings):
    labels: LabelSettings = LabelSettings()
    """Late labels, label queries and default labels."""
    learning: LearningSettings = LearningSettings()
    """The ensemble and co-training."""
    monitoring: MonitoringSettings = MonitoringSettings()
    """Alarms and self-repair."""
    output: OutputSettings = OutputSettings()
    """What each prediction holds."""
