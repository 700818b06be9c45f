"""From format 1 to format 2: the monitor's baselines and alarms."""

from streamcot.state.migrations.learning import outcomes
from streamcot.state.migrations.tree import Arrays, Json


def snapshot(tree: Json, arrays: Arrays) -> None:
    monitor = tree["engine"]["monitor"]
    monitor["verdicts"] = outcomes(monitor["verdicts"], arrays)
