"""What the loop shows of itself at one moment. Other threads read it, so it holds copies, never live counters."""

from typing import Literal

from msgspec import Struct, field

from streamcot import errors
from streamcot.engine import Status
from streamcot.events.batch import Label
from streamcot.events.description import Description

Cause = Literal["starting", "relearning", "transaction", errors.Cause]
"""What keeps the daemon from serving."""

Outcome = Literal[
    "answered",  # a record that got a prediction
    "answered_before",  # a record that an earlier process or a scorer answered, and that is only learned from
    "label",  # a label on its own; the counts of labels say what became of it
    "view",  # a view from another topic, joined to its record
    "dead_letter",  # nothing of it could be used
    "tombstone",  # skipped: it is empty, or a deletion
    "read_before",  # skipped: a label or a dead letter that was dealt with before the offsets went back
    "unmatched_view",  # skipped: a view from another topic that met no record
]
"""What became of a message. Each has exactly one."""

Unjoined = Literal["no_record", "overflow", "gone", "class_limit", "before_default"]
"""Why a label was not learned: its record never came or is past the horizon, too many labels were waiting,
its record can no longer be read from the source, it names one class too many, or its record came before
`labels.default` was set."""


class Reading(Struct, frozen=True, kw_only=True):
    """The loop's counts start at zero with the process. Times are Unix seconds."""

    status: Status
    role: Literal["scorer", "learner"] | None = None  # None is both in one process
    input: Description = field(default_factory=Description)  # how the views and labels were read
    messages: int = 0  # read
    outcomes: dict[Outcome, int] = {}  # they add up to `messages`
    predictions: int = 0  # handed to the sink
    labels: int = 0  # read, whatever became of them
    labels_waiting: int = 0  # for their records, now
    labels_queued: int = 0  # while their records are read again, now
    labels_unmatched: float | None = None  # the share of the latest labels that found no record; None with too few
    labels_repeated: int = 0
    labels_defaulted: int = 0  # records that got none in time, and were learned with the default label
    labels_maturing: int = 0  # held until the first default labels are due
    queries: dict[str, int] = {}  # records put up for labelling, by reason
    unjoined: dict[Unjoined, int] = {}
    rejects: dict[str, int] = {}  # by `Reject.kind`
    missed: int = 0  # messages that aged out of their topic unread
    lag: dict[str, int] = {}  # by topic: messages not yet read
    waiting: Cause | None = None
    disk_needed: int | None = None  # bytes that the label index will still grow by under `labels.default`
    disk_free: int | None = None  # bytes, where the state is
    snapshot_time: float | None = None  # when the last one was safely on disk
    snapshot_seconds: float | None = None  # how long it took to write
    snapshot_failures: int = 0
    snapshot_fallbacks: int = 0  # damaged snapshots passed over at the start

    @property
    def classes(self) -> list[Label]:
        """Without those that were merged into others."""
        return [name for name in self.status.learning.classes if name is not None]

    @property
    def dead_letters(self) -> int:
        return sum(count for kind, count in self.rejects.items() if kind != "tombstone")
