"""What the two kinds of trees share: the table that they are fitted to, and their nodes as the scorer has them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamcot.events.batch import Array, Records
from streamcot.features.raw import RawView, fit_raw, raw_table, width
from streamcot.learning.training_set import TrainingSet
from streamcot.scoring.trees import MISSING, Trees, number_codes

FEWEST = 128  # labels
WIDE = 64
"""Trees split on one column at a time, so on a wide view they trail the linear heads until labels are plenty.

A view is read once there are as many labels for each of its columns as it has columns, or this many.
"""


@dataclass(frozen=True)
class Table:
    views: dict[str, RawView]
    numbers: Array  # (n, numbers) float32
    categories: Array  # (n, categorical columns) uint8
    labels: Array  # (n,) as the training set numbers them
    weights: Array  # (n,) with mean 1


class Splits(NamedTuple):
    """One tree, whose root is its first split. A child is the number of a split, or ~ that of a leaf of all trees."""

    columns: Array
    masks: Array
    thresholds: Array
    children: Array  # (splits, 2)


def table(training: TrainingSet, rows: int, cells: int) -> Table | None:
    """At most so many labelled records and cells. None while labels are too few, or if there is only text."""
    records = training.inputs.labelled.records
    if not (views := readable(records, training.serving)):
        return None
    columns = sum(width(records.views[view]) for view in views)
    kept, weights = training.all_labels.some(min(rows, int(cells / max(columns, 1))))
    return tabled(records.take(kept), views, training.all_labels.labels[kept], weights)


def readable(records: Records, views: list[str], share: float = 1) -> list[str]:
    """Those of the views that are no text, and have enough of these records, or this share of enough."""
    widths = {view: width(records.views[view]) for view in views if view in records.views}
    enough = {view: share * max(FEWEST, own * min(own, WIDE)) for view, own in widths.items()}
    return [v for v, least in enough.items() if not v.startswith("text:") and records.views[v].present.sum() >= least]


def tabled(records: Records, views: list[str], labels: Array, weights: Array) -> Table | None:
    if 2 * len(np.unique(labels)) > len(labels):  # Most classes have one label, which no split can generalise from.
        return None
    raw = fit_raw(records, [view for view in views if view in records.views], labels)
    return Table(raw, *raw_table(raw, records), labels, weights) if raw and np.ptp(labels) else None


def splits(
    columns: Array, limits: Array, missing_left: Array, right_sets: Array, children: Array, leaves: Array, table: Table
) -> Splits:
    """From arrays over all nodes of a tree. `leaves` numbers those that are leaves, and is -1 for the others."""
    inner, categorical = leaves < 0, columns < table.categories.shape[1]
    masks = np.where(categorical, right_sets, np.where(missing_left, ~MISSING, MISSING | ~MISSING))
    thresholds = np.where(categorical, 0, number_codes(limits.astype(np.float32)))
    numbers = np.where(inner, np.cumsum(inner) - 1, ~leaves)
    if not inner.any():  # A tree that is only a leaf gets a split that changes nothing.
        return Splits(np.zeros(1, int), masks, thresholds, np.full((1, 2), numbers[0]))
    return Splits(columns[inner], masks[inner], thresholds[inner], numbers[children[inner]])


def packed(
    training: TrainingSet, table: Table, trees: list[Splits], classes: Array, values: Array, bias: Array, votes: bool
) -> Trees:
    """`classes` and `values` are those of the leaves. They and `bias` go by the training set's classes."""
    leaves = np.arange(len(values))
    roots = len(leaves) + np.cumsum([0, *(len(tree.columns) for tree in trees[:-1])])
    children = [np.where(t.children < 0, ~t.children, root + t.children) for t, root in zip(trees, roots, strict=True)]
    columns, masks, thresholds = (np.concatenate([0 * leaves, *(tree[part] for tree in trees)]) for part in range(3))
    wide = np.full(len(training.offsets), 0 if votes else bias.min(), np.float32)
    wide[training.classes] = bias
    return Trees(
        views=table.views,
        roots=roots.astype(np.int32),
        columns=columns.astype(np.int16),
        masks=masks.astype(np.uint32),
        thresholds=thresholds.astype(np.uint32),
        children=np.vstack([np.c_[leaves, leaves], *children]).astype(np.int32),
        classes=training.classes[classes].astype(np.int16),
        values=values.astype(np.float32),
        bias=wide + training.offsets,
        votes=votes,
    )
