"""The lines that `replay` and `train` end with."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

Line = tuple[str, str]

_UNJOINED = {
    "no_record": "with no record",
    "overflow": "dropped while waiting for their records",
    "gone": "whose record could not be read again",
    "class_limit": "past the limit on classes",
    "before_default": "of records from before labels.default",
}


def counted(total: str, parts: Mapping[str, int]) -> str:
    return ", ".join([total, *(f"{count:,} {what}" for what, count in parts.items() if count)])


def classes(count: int, labels: int, defaulted: int) -> Line:
    learned = counted(f"{count:,}, from {labels:,} labels learned", {"by default": defaulted})
    return "classes", learned if count else "none, so no prediction has a label"


def unjoined(reasons: Mapping[Any, int]) -> dict[str, int]:
    return {_UNJOINED[reason]: count for reason, count in reasons.items()}


def problems(rejects: Mapping[str, int]) -> list[Line]:
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in sorted(rejects.items()))
    return [("problems", f"{sum(rejects.values()):,} ({kinds})")] if rejects else []


def show(lines: Iterable[Line], aside: bool = False) -> None:
    """`aside` is for when standard output carries something else."""
    for name, text in lines:
        print(f"{name:9} {text}", file=sys.stderr if aside else sys.stdout)
