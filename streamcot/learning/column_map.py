"""Quantile mapping of a view's columns from an old form to a new one."""

import numpy as np
from msgspec import Struct, structs

from streamcot.events.batch import Array, Dense, Rows
from streamcot.features.maps import Columns, table_of
from streamcot.features.terms import locate

QUANTILES = np.linspace(0, 1, 65)
SAME = 0.12  # a column whose distribution function moved by less than this is left as it is


class ColumnMap(Struct, frozen=True):
    columns: Columns | None  # of an object, the keys that are mapped
    sources: Array  # (width,) the old column behind each new one
    signs: Array  # (width,) 1, or -1 where it has been turned over
    old: Array  # (quantiles, width) of the sources, with those signs
    new: Array  # (quantiles, width)

    def __call__(self, rows: Rows, which: Array) -> Rows:
        """With the records that are marked in `which` in the new form."""
        table, which = table_of(rows, self.columns).astype(np.float64), which[rows.present]
        table[which] = self._mapped(table[which])
        if self.columns is None or isinstance(rows, Dense):
            return structs.replace(rows, values=table.astype(rows.values.dtype))
        places, known = locate(self.columns.hashes, rows.columns)
        values = table[np.repeat(np.arange(len(table)), np.diff(rows.starts)), places]
        return structs.replace(rows, values=np.where(known & np.isfinite(values), values, rows.values))

    def _mapped(self, table: Array) -> Array:
        table = table[:, self.sources] * self.signs
        for column, (old, new) in enumerate(zip(self.old.T, self.new.T, strict=True)):
            moved = np.abs(_ranks(old, old) - _ranks(old, new)).max() > SAME
            if moved or self.signs[column] < 0 or new[0] == new[-1]:
                table[:, column] = np.interp(_ranks(table[:, column], old), QUANTILES, new)
        return table


def _ranks(values: Array, quantiles: Array) -> Array:
    """From 0 to 1. Ties take the middle of their ranks."""
    return (np.interp(values, quantiles, QUANTILES) + 1 - np.interp(-values, -quantiles[::-1], QUANTILES)) / 2
