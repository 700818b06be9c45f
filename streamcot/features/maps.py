"""The feature map of one view."""

import numpy as np
from msgspec import Struct

from streamcot.events.batch import Array, Dense, Rows
from streamcot.features.scaling import Scaler, fit_scaler


def _table(rows: Rows) -> Array:
    if isinstance(rows, Dense):
        return rows.values
    table = np.zeros((len(rows.starts) - 1, 509))
    table[np.repeat(np.arange(len(table)), np.diff(rows.starts)), rows.columns % 509] = rows.values
    return table


class FeatureMap(Struct, frozen=True):
    scaler: Scaler

    def __call__(self, rows: Rows) -> Array:
        return self.scaler(_table(rows))


def fit_map(rows: Rows) -> FeatureMap:
    return FeatureMap(fit_scaler(_table(rows)))
