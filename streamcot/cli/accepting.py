"""`streamcot accept`."""

from pathlib import Path

from streamcot.runtime.accepting import request


def accept(directory: Path, view: str | None) -> None:
    cleared = [alarm.kind for alarm in request(directory, view)]
    if view is not None:
        print(f'View "{view}" is taken for usual as it is now.')
    print(f"Alarms cleared: {', '.join(cleared)}." if cleared else "No such alarm stood.")
