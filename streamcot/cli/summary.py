"""The lines that `replay` and `train` end with."""

import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from streamcot.events.description import Description
from streamcot.events.identity import canonical
from streamcot.events.values import shown
from streamcot.settings.root import Settings

Line = tuple[str, str]

_OUTCOMES = {
    "answered_before": "answered before",
    "label": "with a label alone",
    "dead_letter": "unusable",
    "tombstone": "empty or deleted",
    "read_before": "read before",
}
_UNJOINED = {
    "no_record": "with no record",
    "overflow": "dropped while waiting for their records",
    "gone": "whose record could not be read again",
    "class_limit": "past the limit on classes",
    "before_default": "of records from before labels.default",
}


def counted(total: str, parts: Mapping[str, int]) -> str:
    return ", ".join([total, *(f"{count:,} {what}" for what, count in parts.items() if count)])


def head(records: int, began: float, outcomes: Mapping[Any, int], read: Description, answered: str) -> Iterator[Line]:
    """What was read since the monotonic time `began`. `answered` is what to call the messages that were records."""
    words = _OUTCOMES | {"answered": answered}
    parts = [f"{count:,} {words.get(outcome, outcome)}" for outcome, count in outcomes.items() if count]
    yield "records", f"{records:,} in {time.monotonic() - began:.1f} s"
    yield "messages", f"{sum(outcomes.values()):,}" + (f": {', '.join(parts)}" if parts else "")
    yield "views", "\n".join(read.view_lines()) or "none"


def why_no_label(refused: int) -> str:
    """The labels may have been in the messages that were refused."""
    if refused:
        return f"{refused:,} {'was' if refused == 1 else 'were'} unusable, for the reasons above"
    return "name the field that holds it in the `label` setting"


def known(figures: Mapping[str, float | None]) -> str:
    return ", ".join(f"{figure:.3f} {what}" for what, figure in figures.items() if figure is not None)


def positive_class(settings: Settings) -> str | None:
    """Its canonical spelling, after any rename."""
    if (positive := settings.output.positive) is None:
        return None
    return canonical(settings.learning.rename.get(canonical(positive), positive))


def classes(count: int, labels: int, defaulted: int, read: Description) -> Line:
    learned = counted(f"{count:,}, from {labels:,} labels learned", {"by default": defaulted})
    counts = f"\nlabels read: {read.class_counts()}" if read.classes else ""
    return "classes", (learned if count else "none, so no prediction has a label") + counts


def unjoined(reasons: Mapping[Any, int]) -> dict[str, int]:
    return {_UNJOINED[reason]: count for reason, count in reasons.items()}


def problems(rejects: Mapping[str, int], read: Description) -> Iterator[Line]:
    """Each has been logged in full, but a summary with a fine accuracy must not stand alone."""
    if rejects := {kind: count for kind, count in sorted(rejects.items()) if kind != "tombstone"}:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in rejects.items())
        yield "problems", f"{sum(rejects.values()):,} ({kinds})"
    if subjects := ", ".join(dict.fromkeys(shown(warning.subject) for warning in read.warnings)):
        yield "warnings", f"{len(read.warnings):,} on how the input was read, above: {subjects}"


def show(lines: Iterable[Line], aside: bool = False) -> None:
    """`aside` is for when standard output carries something else."""
    for name, text in lines:
        print(f"{name:9} {text}".replace("\n", "\n" + " " * 10), file=sys.stderr if aside else sys.stdout)
