"""Settings of the monitor."""

from streamcot.settings.section import Section


class MonitoringSettings(Section):
    self_repair: bool = True
    """Bench and re-teach a broken view, and forget outdated labels. Turned off, alarms are still raised."""
