"""Default labels: a record that gets no label in time has the default one.

Real labels come sooner than that time is up. Learned at once, they would make their classes look commoner than they
are, and whatever is new in the stream look like them. So each stretch of the stream waits as a cohort, with the labels
that come for it, and is learned from whole.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from streamcot.events.batch import SERVED, Array, JoinedLabel, Label, Records
from streamcot.events.clock import LAG
from streamcot.labelling.draws import Purpose, draws
from streamcot.labelling.sample import Sample, gathered, noted, with_views
from streamcot.learning.windows import LABELS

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

    def take(self, examples: Sequence[JoinedLabel]) -> None:
        labels = {example.position: example for example in examples}
        new = [example for position, example in labels.items() if position not in self.labels]
        if new:
            positions = np.array([example.position for example in new])
            notes = noted(positions, draws(positions, Purpose.SILENCE), np.array([e.served for e in new], SERVED))
            self.labelled = self.labelled.offered(gathered(new), notes, *ROOM)
        self.labels = {
            position: (e.label, e.audit) if (e := labels.get(position)) else self.labels[position]
            for position in self.labelled.positions
        }
        answered = {*self.answered, *labels}
        self.answered = [position for position in self.records.positions if position in answered]

    def real(self) -> list[JoinedLabel]:
        return _examples(self.labelled, self.labels, 1)

    def silent(self, default: Label) -> list[JoinedLabel]:
        sample = self.records.thinned(max(FEWEST_DEFAULTS, DEFAULTS_PER_LABEL * len(self.labels)))
        labels = dict.fromkeys({*sample.positions} - {*self.answered}, (default, False))
        return _examples(sample, labels, self.count / max(self.offered, 1))


class DefaultLabels(Struct):
    cohorts: list[Cohort] = []  # oldest first; the last is open
    opened: float = np.nan  # the time at which it was
    since: int = 0  # the position at which the first began
    defaulted: Array = field(default_factory=lambda: np.empty(0, np.int64))  # the latest positions learned as default
    odds: tuple[float, float] = (0, 0)  # real labels and default ones, over the latest cohorts that were learned

    @property
    def maturing(self) -> int:
        return sum(len(cohort.labels) for cohort in self.cohorts)

    def due(self, position: int, clock: Array, wait: float) -> int:
        """How many of the records to come, from this position and at these times, belong to the open cohort."""
        if not self.cohorts:
            return 0
        start = self.cohorts[-1].start
        # A clock that has gone back by a whole wait was wrong, and cannot be waited for.
        over = ~((clock < self.opened + wait / COHORTS) & (clock > self.opened - wait)) & ~np.isnan(clock)
        over[: max(0, start + min(LEAST, 1 + start // 64) - position)] = False
        return int(np.r_[over, True].argmax())

    def turn(self, position: int, now: float, default: Label, wait: float) -> tuple[list[JoinedLabel], int]:
        """Open a cohort. Returns the labels of those whose wait is over, and how many of them are default ones."""
        examples, count, waiting = [], 0, []
        self.since = self.since if self.cohorts else position
        for cohort in self.cohorts:
            shown = position >= cohort.start + cohort.count + LAG
            if shown and cohort.latest == -np.inf:  # Its records had no times yet.
                cohort.latest = now
            if not shown or abs(now - cohort.latest) < wait:
                waiting.append(cohort)
                continue
            real, silent = cohort.real(), cohort.silent(default)
            examples += sorted(real + silent, key=lambda example: example.position or 0)
            count += len(silent)
            self.defaulted = np.append(self.defaulted, np.array([e.position for e in silent], np.int64))[-LABELS:]
            labels, defaults = (sum(example.weight for example in part) for part in (real, silent))
            self.odds = self.odds[0] * (1 - 1 / COHORTS) + labels, self.odds[1] * (1 - 1 / COHORTS) + defaults
        self.cohorts, self.opened = [*waiting, Cohort(position)], now
        return examples, count

    def sort(self, examples: Sequence[JoinedLabel]) -> tuple[list[JoinedLabel], list[JoinedLabel]]:
        """Those to be learned now, and those to be held. A label that comes too late corrects the default one.

        A label whose record was in no cohort is in neither: no default labels would ever weigh against it.
        """
        now, held = [], []
        for example in examples:
            if self._cohort(example.position) is not None:
                held.append(example)
            elif example.position is not None and (
                example.corrects or (self.cohorts and example.position >= self.since)
            ):
                now.append(example)
        if now and len(self.defaulted):
            late = np.isin([e.position or 0 for e in now], self.defaulted)
            now = [replace(e, corrects=True) if is_late else e for e, is_late in zip(now, late, strict=True)]
        return now, held

    def see(self, position: int, records: Records, clock: Array, served: Array, default: int | None) -> None:
        """Offer answered records to the open cohort. `default` is that label's class, once it has been learned."""
        cohort, positions = self.cohorts[-1], position + np.arange(len(records))
        cohort.count += len(records)
        cohort.offered += int(with_views(records).sum())
        for recent in self.cohorts[-1 - LAG :]:
            shown = clock[(positions - LAG >= recent.start) & (positions - LAG < recent.start + recent.count)]
            recent.latest = float(np.fmax.reduce(shown, initial=recent.latest))
        # Half the sample is even, and half goes by how much a record looks like one that will get a label.
        likeness = np.where(served["label"] == default, 1 - served["confidence"], 1) * (default is not None)
        importance = 1 + likeness * (sum(self.odds) + 2) / (self.odds[0] + 1)
        notes = noted(positions, draws(positions, Purpose.SILENCE), served, importance)
        cohort.records = cohort.records.offered(records, notes, *ROOM)

    def hold(self, examples: Sequence[JoinedLabel]) -> None:
        """Keep labels with their cohorts. Their records have been seen, and they say what was served for them."""
        by_cohort = defaultdict(list)
        for example in examples:
            by_cohort[self._cohort(example.position) or 0].append(example)
        for number, labels in by_cohort.items():
            self.cohorts[number].take(labels)

    def give_up(self) -> list[JoinedLabel]:
        """The real labels that were held, for a stream that no longer has a default."""
        cohorts, self.cohorts = self.cohorts, []
        return [example for cohort in cohorts for example in cohort.real()]

    def _cohort(self, position: int | None) -> int | None:
        number = -1 if position is None else bisect_right(self.cohorts, position, key=lambda c: c.start) - 1
        return None if number < 0 else number


def _examples(sample: Sample, labels: dict[int, tuple[Label, bool]], scale: float) -> list[JoinedLabel]:
    weights = (scale * sample.weights).tolist()
    members = zip(sample.positions, sample.members.notes["served"].tolist(), weights, strict=True)
    return [
        JoinedLabel(
            sample.members.records, row, labels[position][0], 0, position, served, labels[position][1], False, w
        )
        for row, (position, served, w) in enumerate(members)
        if position in labels
    ]
