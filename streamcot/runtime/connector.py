"""What the loop needs from wherever events come from and answers go.

The loop calls, over and over, `Source.poll`, the sink's writes for that batch, and now and then
`Sink.commit`. Only after a commit does it take a snapshot. So a lane has two marks: the committed one says
*answered*, and the snapshot's says *learned*.

No call blocks for more than a second or so. One that cannot be done yet raises `Unavailable`, and one that never
can raises `UserError`.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct

from streamcot.events.batch import Array, Batch, Reject
from streamcot.labelling.queries import Query
from streamcot.scoring.predictions import Predictions

if TYPE_CHECKING:
    from streamcot.monitoring.alarms import Alarm
    from streamcot.telemetry.reading import Cause, Outcome


class Aborted(Exception):
    """The output since the last commit was withdrawn. The loop restores the snapshot and starts both ends anew."""


class Mark(Struct, frozen=True):
    """How far a lane has been read. In a list of marks, the index is the lane's number."""

    name: str  # a topic and partition, or a file
    offset: int  # every message read so far has a lower one, and none to come
    note: str = ""  # whatever else the source needs to know the lane again and go on


class Start(Struct, frozen=True):
    """Where a source began, for each of its lanes that had been read before."""

    resumed: bool = False  # it goes on with the input that the snapshot was taken of
    answered: dict[int, int] = {}  # the committed offsets: messages below them are not answered again
    learned: dict[int, int] = {}  # messages below these are not learned from again


class Source(Protocol):
    """What has a default here matters only to a live source."""

    missed: int = 0
    """How many messages aged out of the source before they were read."""

    absorbed: Counter["Outcome"] = Counter()  # noqa: RUF012
    """The messages that were read and are in no batch's count, by what became of them."""

    @property
    def held_up(self) -> "Cause | None":
        """What keeps new records from being answered, though polls go on."""
        return None

    def start(self, marks: Sequence[Mark]) -> Start:
        """Go to the lower of each lane's two marks, given the snapshot's.

        New lanes are numbered after those given. Lanes of other sources keep their numbers and marks.
        """

    def verify(self, new_mapping: bool) -> None:
        """Refuse, after `start`, if no recent message fits the field mapping."""
        return

    def rewind(self) -> int:
        """After `start`, go back to the oldest message of every lane that has been committed. Gives how many it is."""
        return 0

    def poll(self, timeout: float, labels_wanted: bool = True) -> Batch | None:
        """The messages that are there, as soon as there is one: empty after `timeout` seconds, None at the end.

        Lanes are merged by message time. A labels topic is not read while labels are not wanted.
        """

    def marks(self) -> list[Mark]:
        """Every lane's mark after the last batch, or where it begins. None is below the one given to `start`."""

    def reread(self, places: Array) -> Batch:
        """Read messages again for their late labels, leaving out those that are gone or in another source's lanes.

        `places` is sorted and has no repeats. A live source gets this call on another thread than the others.
        """

    def describe(self, place: tuple[int, int]) -> str:
        """A place in the last batch as a person would look it up: `events.csv:17`."""

    def lag(self) -> dict[str, int]:
        """How many messages are still to be read, by topic, as last known; without I/O."""

    def backlog(self) -> int:
        """How many of them are on the records' topic and can be read now."""
        return 0

    def close(self) -> None: ...


class Sink(Protocol):
    @property
    def commit_interval(self) -> float:
        """The most seconds that output should go without a commit."""

    def start(self, written: Mapping[str, int]) -> None:
        """Open the outputs. `written` is what `commit` gave for the snapshot, if the source resumed, or empty."""

    def predictions(self, ids: Sequence[Any], places: Array, predictions: Predictions) -> None:
        """Send the predictions for records of the last batch."""

    def alarms(self, alarms: Sequence["Alarm"]) -> None: ...

    def rejects(self, rejects: Sequence[Reject]) -> None:
        """Report messages of the last batch that could not be used."""

    def queries(self, queries: Sequence[Query]) -> None:
        """Ask for the labels of records."""

    def commit(self, marks: Sequence[Mark]) -> dict[str, int]:
        """Wait until every send is acknowledged, then record that all below `marks` is answered.

        Returns the length of each output that can be cut back to it on resuming, as a file can.
        """

    def close(self) -> None: ...
