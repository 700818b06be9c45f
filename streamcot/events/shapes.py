"""Keeps each view to its usual shape, so that no odd record sets a wrong one, and follows a lasting change."""

from itertools import islice, repeat

from msgspec import Struct, structs

from streamcot.events.batch import Batch, Reject, only, view_name
from streamcot.events.identity import ENTITY_BIT
from streamcot.events.values import shown
from streamcot.settings.fields import MAX_VIEWS

LONGEST_LEAD = 50  # A new shape takes over once it has come this many times more than the usual one.
UNUSED_AFTER = 10_000  # A name that was not in this many records gives up its place when a new one needs it.
MAX_NAMES = 50_000
RECENT_ENTITIES = 5_000  # At least so many of the latest entities keep their names.


class Usual(Struct):
    key: str  # a `view_key`
    lead: int = 0  # a running majority: its records less those of other shapes
    last: int = 0  # the number of the last record that had this name
    rival: str = ""  # the last other shape, until the usual one has its full lead again


_NONE = Usual("")


class Shapes(Struct):
    usual: dict[str, Usual] = {}  # by the view's name
    records: int = 0
    names: dict[int, str] = {}  # by hash: terms, keys and recent entities, for alarms

    def admit(self, batch: Batch) -> Batch:
        """Strip and report the views that have an odd shape. Their records go on with the other views."""
        self._remember(batch.names)
        views, first = batch.records.views, self.records
        self.records += len(batch.records)
        kept = {key: view.present for key, view in views.items()}
        doubtful = {view_name(key) for key in views if self.usual.get(view_name(key), _NONE).key != key}
        votes: list[tuple[int, str]] = []
        for key, present in kept.items():
            rows = present.nonzero()[0]
            if view_name(key) in doubtful:
                kept[key] = present.copy()
                votes += zip(rows.tolist(), repeat(key))
            else:
                usual = self.usual[view_name(key)]
                usual.lead, usual.last = min(usual.lead + len(rows), LONGEST_LEAD), first + int(rows[-1])
                usual.rival = usual.rival if usual.lead < LONGEST_LEAD else ""
        rejects = []
        for row, key in sorted(votes):
            if reason := self._vote(key, first + row):
                kept[key][row] = False
                rejects.append(Reject(batch.places[row].item(), "shape", reason))
        if not rejects:
            return batch
        stripped = {key: only(views[key], present) for key, present in kept.items() if present.any()}
        records = structs.replace(batch.records, views=stripped)
        return structs.replace(batch, records=records, rejects=sorted(batch.rejects + rejects, key=lambda r: r.place))

    def _remember(self, names: dict[int, str]) -> None:
        """Keep the earliest columns, since common ones come early, and the latest entities."""
        columns = [(key, name) for key, name in names.items() if key < ENTITY_BIT and key not in self.names]
        entities = [(key, name) for key, name in names.items() if key >= ENTITY_BIT][-RECENT_ENTITIES:]
        for key, _ in entities:
            self.names.pop(key, None)
        new = columns[: MAX_NAMES // 2 - 2 * RECENT_ENTITIES] + entities
        if len(self.names) + len(new) > MAX_NAMES:
            earliest = islice((item for item in self.names.items() if item[0] < ENTITY_BIT), MAX_NAMES // 2)
            latest = [item for item in self.names.items() if item[0] >= ENTITY_BIT][-RECENT_ENTITIES:]
            self.names = dict([*earliest, *latest])
        self.names.update(new)

    def _vote(self, key: str, position: int) -> str | None:
        """Count one record's view, and say why it is left out if it is."""
        name = view_name(key)
        if name not in self.usual and len(self.usual) >= MAX_VIEWS:
            idlest = min(self.usual, key=lambda other: self.usual[other].last)
            if position - self.usual[idlest].last < UNUSED_AFTER:
                return f"view {shown(name)} is one more than the limit of {MAX_VIEWS} views"
            del self.usual[idlest]
        usual = self.usual.setdefault(name, Usual(key))
        usual.last = position
        if key == usual.key:
            usual.lead = min(usual.lead + 1, LONGEST_LEAD)
            usual.rival = usual.rival if usual.lead < LONGEST_LEAD else ""
            return None
        if usual.rival not in ("", key):  # Shapes that vary are no lasting change, and each would be learned anew.
            usual.lead = LONGEST_LEAD
        if usual.lead > 1:
            usual.lead, usual.rival = usual.lead - 1, key
            return f"view {shown(name)} has {described(key)}; earlier records had {described(usual.key)}"
        usual.key, usual.rival = key, usual.key
        return None


def described(key: str) -> str:
    """A view's shape in words."""
    shape = key.partition(":")[0]
    if shape.isdecimal():
        return "one number" if shape == "1" else f"{shape} numbers"
    return "an object" if shape == "object" else shape
