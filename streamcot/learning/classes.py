"""The classes, numbered as they are discovered.

Once there are too many, as when ids are sent as labels, those with next to no labels are retired, and for a while
a new class needs a few labels to get a place.
"""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from streamcot.events.batch import Array, Label
from streamcot.events.identity import canonical

MAX_CLASSES = 2000
ENOUGH = 3
"""Labels that secure a class's place."""
PROBATION = 1000
"""After a class was refused, new ones need ENOUGH labels until this many labels in a row have been accepted."""
MAX_CANDIDATES = 10_000
RETIREMENTS_KEPT = 8


class Classes(Struct):
    names: list[Label | None] = []  # as they were first written; None for one that was merged into another
    numbers: dict[str, int] = {}  # by canonical spelling
    renames: dict[str, Label] = {}  # by canonical spelling
    merged: dict[int, int] = {}  # where each merged class went
    scarce: dict[str, int] = {}  # by spelling: the labels of each class that has fewer than ENOUGH
    candidates: dict[str, int] = {}  # the same for those that were refused, oldest first
    probation: int = 0  # labels until it ends
    retirements: list[tuple[int, Array]] = []  # each one's position, and every class's new number or -1

    @property
    def crowded(self) -> bool:
        """Whether classes have been refused, and `retire` would make room."""
        return bool(self.scarce) and len(self.names) + bool(self.candidates) > MAX_CLASSES

    def number(self, label: Label) -> int | None:
        """The class of a label; None if it is new and there is no room."""
        spelling = canonical(label := self.renamed(label))
        if spelling not in self.numbers and len(self.names) < MAX_CLASSES:
            self._add(spelling, label)
        return self.numbers.get(spelling)

    def admit(self, label: Label) -> int | None:
        """Count a label of the stream, and give its class; None if that is refused."""
        spelling = canonical(label := self.renamed(label))
        if spelling in self.numbers:
            count = self.scarce.pop(spelling, ENOUGH) + 1
        else:
            count = self.candidates.pop(spelling, 0) + 1
            if count >= ENOUGH:  # The place of a scarce class is as good as free.
                has_room = len(self.names) - len(self.scarce) < MAX_CLASSES
            else:
                has_room = len(self.names) < MAX_CLASSES and not self.probation
            if not has_room:
                self.candidates[spelling], self.probation = count, PROBATION
                if len(self.candidates) > MAX_CANDIDATES:
                    self.candidates = dict(list(self.candidates.items())[MAX_CANDIDATES // 2 :])
                return None
            self._add(spelling, label)
        if count < ENOUGH:
            self.scarce[spelling] = count
        if self.probation:
            self.probation -= 1
            self.candidates = self.candidates if self.probation else {}
        return self.numbers[spelling]

    def retire(self, position: int) -> Array:
        """Drop the scarce classes and close the gaps. Gives each class's new number, or -1."""
        kept = {spelling: number for spelling, number in self.numbers.items() if spelling not in self.scarce}
        table, old = np.full(len(self.names), -1, np.int16), sorted(kept.values())
        table[old] = np.arange(len(old))
        table[list(self.merged)] = table[list(self.merged.values())]
        self.names, self.merged, self.scarce = [self.names[number] for number in old], {}, {}
        self.numbers = {spelling: int(table[number]) for spelling, number in kept.items()}
        self.retirements = [*self.retirements, (position, table)][-RETIREMENTS_KEPT:]
        return table

    def current(self, number: int, position: int) -> int:
        """Today's number of the class that was served for the record at this position; -1 if it is gone."""
        if len(self.retirements) == RETIREMENTS_KEPT and position < self.retirements[0][0]:
            return -1
        for at, table in self.retirements:
            if position < at:
                number = int(table[number]) if 0 <= number < len(table) else -1
        return self.merged.get(number, number)

    def renamed(self, label: Label) -> Label:
        return self.renames.get(canonical(label), label) if self.renames else label

    def rename(self, renames: Mapping[str, Label]) -> bool:
        """Rename the classes so far, and those to come. Tells whether any two became one."""
        self.renames = {canonical(old): new for old, new in renames.items()}
        self.names = [name if name is None else self.renamed(name) for name in self.names]
        self.numbers, before = {}, len(self.merged)
        for number, name in enumerate(self.names):
            if name is not None and (first := self.numbers.setdefault(canonical(name), number)) != number:
                self.names[number] = None
                self.merged = {old: first if new == number else new for old, new in self.merged.items()}
                self.merged[number] = first
        named = {*self.renames, *map(canonical, renames.values())}  # A class that the settings name is no junk.
        self.scarce = {spelling: count for spelling, count in self.scarce.items() if spelling not in named}
        return len(self.merged) > before

    def _add(self, spelling: str, label: Label) -> None:
        self.numbers[spelling] = len(self.names)
        self.names = [*self.names, label]
