"""What the settings say of values that cannot speak for themselves: codes, stand-ins for missing, keys to ignore."""

from functools import lru_cache

import numpy as np
from msgspec import Struct, structs

from streamcot.events.batch import Array, Sparse
from streamcot.events.hashing import Vocabulary
from streamcot.settings.fields import EVERY_VIEW, STAND_INS, Fields


class Keys(Struct, frozen=True):
    """Of one object view."""

    categories: frozenset[str] = frozenset()
    ignored: frozenset[str] = frozenset()


class Hints:
    """A key is named as it is in its view (`age`), or with the view's name before it (`seller.age`)."""

    def __init__(self, fields: Fields) -> None:
        self._fields = fields
        within = [key.removeprefix(f"{view}.") for key in fields.categories for view in fields.views]
        self.vocabulary = Vocabulary([*fields.categories, *within])
        self._missing = {EVERY_VIEW: STAND_INS} | fields.missing
        greatest = max((value for values in self._missing.values() for value in values), default=-1e300)
        self._greatest = greatest + abs(greatest) * 1e-6  # with room for float32's rounding
        self.ignored = frozenset(fields.ignore)
        self.keys = lru_cache(256)(self._keys)

    def code_key(self, view: str) -> str | None:
        """The entry in `categories` that makes codes of a whole view, if there is one."""
        paths = self._fields.views[view].fields if view in self._fields.views else []
        return next((key for key in (view, *paths) if key in self.vocabulary.categories), None)

    def numbers(self, view: str, values: Array) -> Array:
        """An array view with NaN for its stand-ins and infinities."""
        if values.item(values.argmin()) > self._greatest and values.item(values.argmax()) < np.inf:
            return values
        return np.where(self._stand_ins(view, values) | np.isinf(values), np.nan, values)

    def entries(self, view: str, rows: Sparse) -> Sparse:
        """An object view without its stand-ins."""
        if not len(rows.values) or rows.values.item(rows.values.argmin()) > self._greatest:
            return rows
        stand_ins = self._stand_ins(view, rows.values)
        for key, values in self._fields.missing.items():
            column = self.vocabulary[key.removeprefix(f"{view}.")]
            stand_ins |= (rows.columns == column) & np.isin(rows.values, values)
        kept = ~stand_ins | (rows.columns % 2 == 1)
        starts = np.concatenate([[0], np.cumsum(kept)])[rows.starts]
        return structs.replace(rows, starts=starts, columns=rows.columns[kept], values=rows.values[kept])

    def _keys(self, view: str) -> Keys:
        return Keys(self.vocabulary.categories, frozenset(key.removeprefix(f"{view}.") for key in self._fields.ignore))

    @np.errstate(over="ignore")
    def _stand_ins(self, view: str, values: Array) -> Array:
        return np.isin(values, np.array([*self._missing[EVERY_VIEW], *self._missing.get(view, ())], values.dtype))
