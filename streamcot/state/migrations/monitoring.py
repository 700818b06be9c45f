"""From format 1 to format 2: the monitor's baselines and alarms."""

from streamcot.state.migrations.learning import outcomes
from streamcot.state.migrations.tree import Arrays, Json


def snapshot(tree: Json, arrays: Arrays) -> None:
    monitor = tree["engine"]["monitor"]
    monitor["verdicts"] = outcomes(monitor["verdicts"], arrays)
    recoveries = {}
    for view in monitor["views"]["by_name"].values():
        view["benched"] = view["bench"] is not None
        fields = ("bench", "mended_at", "follow_at", "outdated", "stragglers")
        recoveries[view["drift"]["key"]] = {name: view.pop(name) for name in fields}
    tree["engine"]["repair"] = {"views": recoveries, "forgetting": monitor.pop("forgetting")}
