"""The linear discriminant that incremental co-training serves, with a feature map that moves with the stream."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct, structs

from streamcot.events.batch import Array, Records, Rows
from streamcot.features.products import row_by_row
from streamcot.scoring.typicality import ColumnStatistics


class MovingMap(Struct, frozen=True):
    """A view's standard scores, about a centre that can be moved."""

    statistics: ColumnStatistics
    projection: Array | None  # (width, rank) orthonormal, for a wide view

    def __call__(self, rows: Rows) -> Array:
        scores = self.statistics.scores(self.statistics.table(rows))
        return scores if self.projection is None else row_by_row(scores, self.projection)

    def moved(self, step: Array) -> "MovingMap":
        """The map under which records that have moved by about this (rank,) look as they did."""
        statistics, step = self.statistics, step if self.projection is None else self.projection @ step
        centre = statistics.centre + step * statistics.scale
        return MovingMap(structs.replace(statistics, centre=centre), self.projection)


class Discriminant(Struct, frozen=True):
    maps: dict[str, MovingMap]
    weights: Array  # (ranks of all the maps, classes) float32
    bias: Array  # (classes,) float32
    share: float = 0.0  # of the served probabilities

    def logits(self, records: Records) -> Array:
        """For records that have all the views."""
        return row_by_row(vectors_of(self.maps, records), self.weights) + self.bias


def complete_rows(views: Mapping[str, object], records: Records) -> Array:
    """The records that have all of these views."""
    if not views or not records.views.keys() >= views.keys():
        return np.empty(0, int)
    return np.flatnonzero(np.logical_and.reduce([records.views[view].present for view in views]))


def vectors_of(maps: Mapping[str, MovingMap], records: Records) -> Array:
    return np.hstack([own(records.views[view]) for view, own in maps.items()])
