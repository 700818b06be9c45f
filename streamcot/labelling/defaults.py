"""Default labels: a record that gets no label in time has the default one.

Real labels are learned as they come. Alone, they would make their classes look commoner than they are, and whatever is
new in the stream look like them. So a sample of the records gets the default label at the same delays: once a share F
of a period's real labels is in, so is that share of its sample. A real label that comes later replaces the default one,
and `learning/young.py` corrects for those that are still to come.

The stream is cut into cohorts, each a short period. The model is measured on a cohort only when its wait is over.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from streamcot.events.batch import SERVED, Array, JoinedLabel, Label, Records, records_of
from streamcot.events.clock import LAG
from streamcot.labelling.delays import Delays
from streamcot.labelling.sample import Sample, noted, with_views
from streamcot.learning.draws import Purpose, draws
from streamcot.learning.windows import LABELS
from streamcot.learning.young import Young

COHORTS = 64  # in one wait
LEAST = 64  # records in a cohort, once a stream is long; a slow one would otherwise be stepped through one by one
ROOM = 256, 512 << 10  # records and bytes, for each of a cohort's two samples
FEWEST_DEFAULTS = 32  # learned from a cohort,
DEFAULTS_PER_LABEL = 8  # and more than this many for each real label would tell little more


class Cohort(Struct):
    start: int  # its first record's position
    latest: float = -np.inf  # the time of its last
    count: int = 0
    offered: int = 0  # those that came with views: in a fleet, a sample of them
    records: Sample = field(default_factory=Sample)
    answered: list[int] = []  # the positions among those that have had a label
    labelled: Sample = field(default_factory=Sample)
    labels: dict[int, tuple[Label, bool]] = {}  # by position, each with whether it is an audit
    held: bool = True  # its real labels are not learned yet, since no default label has been
    age: float | None = None  # in waits, at the last turn
    arrivals: int = 0  # real labels since then
    released: float = 0.0  # the share of `records` that has been given the default label

    def take(self, labels: Sequence[JoinedLabel]) -> None:
        last = {label.position: label for label in labels}
        if new := [label for position, label in last.items() if position not in self.labels]:
            positions = np.array([label.position for label in new])
            notes = noted(positions, draws(positions, Purpose.DEFAULT), np.array([e.served for e in new], SERVED))
            self.labelled = self.labelled.offered(records_of(new), notes, *ROOM)
        self.labels = {
            position: (label.label, label.audit) if (label := last.get(position)) else self.labels[position]
            for position in self.labelled.positions
        }
        answered = {*self.answered, *last}
        self.answered = [position for position in self.records.positions if position in answered]

    def real(self) -> list[JoinedLabel]:
        return _labelled(self.labelled, self.labels, 1)

    def defaults(self, default: Label, low: float, high: float) -> list[JoinedLabel]:
        """For the records with no label in a part of the sample: from one share of it to another."""
        positions = self.records.members.notes["position"]
        turns = draws(positions, Purpose.DELAY)
        chosen = {*positions[(turns >= low) & (turns < high)].tolist()} - {*self.answered}
        scale = self.count / max(self.offered, 1)
        return _labelled(self.records, dict.fromkeys(chosen, (default, False)), scale) if chosen else []


class Turn(NamedTuple):
    due: list[JoinedLabel]  # to be learned now
    defaults: int  # how many of them are default labels
    settled: list[JoinedLabel]  # learned before, and now known to be right
    young: Young


class DefaultLabels(Struct):
    cohorts: list[Cohort] = []  # oldest first; the last is open
    opened: float = np.nan  # the time at which it was
    since: int = 0  # the position at which the first began
    defaulted: Array = field(default_factory=lambda: np.empty(0, np.int64))  # the latest positions learned as default
    delays: Delays = field(default_factory=Delays)

    @property
    def maturing(self) -> int:
        return sum(len(cohort.labels) for cohort in self.cohorts if cohort.held)

    def due(self, position: int, clock: Array, wait: float) -> int:
        """How many of the records to come, from this position and at these times, belong to the open cohort."""
        if not self.cohorts:
            return 0
        start = self.cohorts[-1].start
        # A clock that has gone back by a whole wait was wrong, and cannot be waited for.
        over = ~((clock < self.opened + wait / COHORTS) & (clock > self.opened - wait)) & ~np.isnan(clock)
        over[: max(0, start + min(LEAST, 1 + start // 64) - position)] = False
        return int(np.r_[over, True].argmax())

    def turn(self, position: int, now: float, default: Label, wait: float) -> Turn:
        """Open a cohort, and give the others the default labels that their ages call for."""
        self.since = self.since if self.cohorts else position
        ages = self._aged(position, now, wait)
        shares = np.where(ages < 1, self.delays.arrived(ages), 1).tolist()
        due, settled = [], []
        for cohort, age, share in zip(self.cohorts, ages, shares, strict=True):
            if age >= 1:
                settled += cohort.defaults(default, 0, cohort.released) + ([] if cohort.held else cohort.real())
            if share > cohort.released:
                due += cohort.defaults(default, cohort.released, share)
                cohort.released = share
        defaults = len(due)
        self.defaulted = np.append(self.defaulted, np.array([label.position for label in due], np.int64))[-LABELS:]
        for cohort, age in zip(self.cohorts, ages, strict=True):
            if cohort.held and (len(self.defaulted) or age >= 1):
                due, cohort.held = due + cohort.real(), False
        waiting = [cohort for cohort, age in zip(self.cohorts, ages, strict=True) if age < 1]
        self.cohorts, self.opened = [*waiting, Cohort(position, held=not len(self.defaulted))], now
        young = Young([cohort.start for cohort in self.cohorts], [cohort.released for cohort in self.cohorts], default)
        return Turn(sorted(due, key=_position), defaults, sorted(settled, key=_position), young)

    def sort(self, labels: Sequence[JoinedLabel]) -> tuple[list[JoinedLabel], list[JoinedLabel], int]:
        """Those to be learned now, those to `keep`, and how many are neither.

        A label whose record was in no cohort is neither: no default labels would ever weigh against it.
        """
        now, kept, refused = [], [], 0
        for label in labels:
            if cohort := self._cohort(label):
                kept.append(label)
                now += [] if cohort.held else [label]
            elif label.position is not None and (label.corrects or (self.cohorts and label.position >= self.since)):
                now.append(label)
            else:
                refused += 1
        if now and len(self.defaulted):
            late = np.isin([_position(label) for label in now], self.defaulted)
            now = [
                replace(label, corrects=True) if is_late else label for label, is_late in zip(now, late, strict=True)
            ]
        return now, kept, refused

    def see(self, position: int, records: Records, clock: Array, served: Array, default: int | None) -> None:
        """Offer served records to the open cohort. `default` is that label's class, once it has been learned."""
        cohort, positions = self.cohorts[-1], position + np.arange(len(records))
        cohort.count += len(records)
        cohort.offered += int(with_views(records).sum())
        for recent in self.cohorts[-1 - LAG :]:
            shown = clock[(positions - LAG >= recent.start) & (positions - LAG < recent.start + recent.count)]
            recent.latest = float(np.fmax.reduce(shown, initial=recent.latest))
        # Half the sample is even, and half goes by how much a record looks like one that will get a label.
        likeness = np.where(served["label"] == default, 1 - served["confidence"], 1) * (default is not None)
        importance = 1 + likeness / (self.delays.rate or np.inf)
        notes = noted(positions, draws(positions, Purpose.DEFAULT), served, importance)
        cohort.records = cohort.records.offered(records, notes, *ROOM)

    def keep(self, labels: Sequence[JoinedLabel]) -> None:
        """Note labels in their cohorts. Their records have been seen, and they say what was served for them."""
        by_cohort = defaultdict(list)
        for label in labels:
            by_cohort[bisect_right(self.cohorts, _position(label), key=_start) - 1].append(label)
        for number, own in by_cohort.items():
            self.cohorts[number].take(own)
            self.cohorts[number].arrivals += sum(not label.corrects for label in own)

    def give_up(self) -> list[JoinedLabel]:
        """The real labels that were held, for a stream that no longer has a default."""
        cohorts, self.cohorts = self.cohorts, []
        return [label for cohort in cohorts if cohort.held for label in cohort.real()]

    def _aged(self, position: int, now: float, wait: float) -> Array:
        """Each cohort's age in waits. The labels since the last turn go into the delays."""
        ages = np.zeros(len(self.cohorts))
        for number, cohort in enumerate(self.cohorts):
            if position >= cohort.start + cohort.count + LAG:  # or the clock has yet to show its last record
                cohort.latest = now if cohort.latest == -np.inf else cohort.latest  # Its records had no times.
                ages[number] = np.nan_to_num(abs(now - cohort.latest) / wait)
        before = np.array([age if c.age is None else c.age for c, age in zip(self.cohorts, ages, strict=True)])
        counts, arrivals = np.array([(cohort.count, cohort.arrivals) for cohort in self.cohorts]).reshape(-1, 2).T
        self.delays.add(before, ages, counts, arrivals)
        for cohort, age in zip(self.cohorts, ages.tolist(), strict=True):
            if cohort.age is None:
                expected = DEFAULTS_PER_LABEL * self.delays.rate * cohort.count
                cohort.records = cohort.records.thinned(max(FEWEST_DEFAULTS, int(expected)))
            cohort.age, cohort.arrivals = age, 0
        return ages

    def _cohort(self, label: JoinedLabel) -> Cohort | None:
        number = -1 if label.position is None else bisect_right(self.cohorts, label.position, key=_start) - 1
        return None if number < 0 else self.cohorts[number]


def _start(cohort: Cohort) -> int:
    return cohort.start


def _position(label: JoinedLabel) -> int:
    return label.position or 0


def _labelled(sample: Sample, labels: dict[int, tuple[Label, bool]], scale: float) -> list[JoinedLabel]:
    weights = (scale * sample.weights).tolist()
    members = zip(sample.positions, sample.members.notes["served"].tolist(), weights, strict=True)
    return [
        JoinedLabel(
            sample.members.records, row, labels[position][0], 0, position, served, labels[position][1], False, w
        )
        for row, (position, served, w) in enumerate(members)
        if position in labels
    ]
