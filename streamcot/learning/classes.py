"""The classes, numbered as they are discovered."""

from msgspec import Struct

from streamcot.events.batch import Label
from streamcot.events.identity import canonical

MAX_CLASSES = 2000


class Classes(Struct):
    names: list[Label] = []  # as they were first written
    numbers: dict[str, int] = {}  # by canonical spelling

    def number(self, label: Label) -> int | None:
        """The class of a label; None if it is new and there is no room."""
        spelling = canonical(label)
        if spelling not in self.numbers and len(self.names) < MAX_CLASSES:
            self.numbers[spelling] = len(self.names)
            self.names = [*self.names, label]
        return self.numbers.get(spelling)
