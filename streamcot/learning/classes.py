"""The classes, numbered as they are discovered. A number is never used again, since the label index holds them."""

from collections.abc import Mapping

from msgspec import Struct

from streamcot.events.batch import Label
from streamcot.events.identity import canonical

MAX_CLASSES = 2000


class Classes(Struct):
    names: list[Label | None] = []  # as they were first written; None for one that was merged into another
    numbers: dict[str, int] = {}  # by canonical spelling
    renames: dict[str, Label] = {}  # by canonical spelling
    merged: dict[int, int] = {}  # where each merged class went

    def number(self, label: Label) -> int | None:
        """The class of a label; None if it is new and there is no room."""
        spelling = canonical(label := self.renamed(label))
        if spelling not in self.numbers and len(self.names) < MAX_CLASSES:
            self.numbers[spelling] = len(self.names)
            self.names = [*self.names, label]
        return self.numbers.get(spelling)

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
        return len(self.merged) > before
