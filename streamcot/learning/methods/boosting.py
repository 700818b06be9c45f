"""Gradient-boosted trees (Friedman 2001) on the raw columns, by scikit-learn's `HistGradientBoostingClassifier`."""

from typing import Any

import numpy as np

from streamcot.events.batch import Array
from streamcot.features.raw import VALUES
from streamcot.learning.methods import trees
from streamcot.learning.methods.protocol import Fit, Method, Needed
from streamcot.learning.training_set import TrainingSet
from streamcot.learning.windows import LABELS

CLASSES = 10  # Each round grows a tree for every class, so more than this many are left to the forest.
CELLS = 4_000_000
TREES = 280  # the most rounds times classes
BINS = 255


def fit(training: TrainingSet, needed: Needed) -> Fit:
    k = len(training.classes)
    if k > CLASSES or (table := trees.table(training, LABELS, CELLS)) is None:
        return Fit()
    edges = [_edges(column) for column in table.numbers.T]
    model = boosted(binned(table, edges), table, k)
    # scikit-learn has no public way to read these trees. The tests hold the copy against its own predictions.
    fitted = [(tree, label) for some in model._predictors for label, tree in enumerate(some, k == 2)]
    values: list[float] = []
    classes: list[int] = []
    splits = []
    for tree, label in fitted:
        splits.append(_splits(tree, table, edges, first_leaf=len(values)))
        values += tree.nodes["value"][tree.nodes["is_leaf"] > 0].tolist()
        classes += [label] * (len(values) - len(classes))
    bias = np.r_[np.zeros(int(k == 2)), model._baseline_prediction[0]]
    return Fit(trees=trees.packed(training, table, splits, np.array(classes), np.array(values), bias, votes=False))


def boosted(x: Array, table: trees.Table, classes: int) -> Any:
    """The fitted classifier. Its trees grow with the labels."""
    from sklearn.ensemble import HistGradientBoostingClassifier  # Importing it takes a second.
    from threadpoolctl import threadpool_limits

    # A rare class limits what can be learned, so size goes by how many evenly mixed labels would tell as much.
    shares, others = np.bincount(table.labels) / len(x), classes - 1
    size = float(np.sqrt(len(x) * (1 - shares @ shares) * classes / others))
    rounds = int(min(20 + size, TREES / classes))
    model = HistGradientBoostingClassifier(
        max_iter=rounds,
        learning_rate=0.1 if classes == 2 else min(9 / rounds, 0.4),
        max_leaf_nodes=int(np.clip(size * others**0.5 / 7, 4, 32)),
        min_samples_leaf=int(np.clip(len(x) / 40 / others, 3, 12)),
        l2_regularization=1.5 / others,
        max_features=max(0.4, min(1.0, 2 / x.shape[1])),
        categorical_features=np.arange(x.shape[1]) < table.categories.shape[1],
        early_stopping=False,
        random_state=len(x),
    )
    with threadpool_limits(1, "openmp"):  # Sums would depend on the number of cores.
        return model.fit(x, table.labels, table.weights)


def binned(table: trees.Table, edges: list[Array]) -> Array:
    """Categorical columns, then each number's bin. scikit-learn's own binning is very slow with weights."""
    bins = np.array([np.searchsorted(own, column) for own, column in zip(edges, table.numbers.T, strict=True)], float)
    missing = np.isnan(table.numbers)
    return np.hstack([table.categories, np.where(missing & ~missing.all(0), np.nan, bins.T.reshape(missing.shape))])


def _edges(column: Array) -> Array:
    """The upper ends of a column's bins, halfway between its values."""
    ordered = np.sort(column[~np.isnan(column)])
    values = np.unique(ordered)
    below = np.arange(len(values) - 1)
    if len(values) > BINS:
        below = np.unique(np.searchsorted(values[:-2], ordered[len(ordered) * np.arange(1, BINS) // BINS]))
    return np.r_[values[below] / 2 + values[below + 1] / 2, np.inf]


def _splits(tree: Any, table: trees.Table, edges: list[Array], first_leaf: int) -> trees.Splits:
    nodes, categorical = tree.nodes, table.categories.shape[1]
    limits, right_sets = np.zeros(len(nodes)), np.zeros(len(nodes), np.uint32)
    for at in np.flatnonzero(nodes["is_leaf"] == 0):
        node, column = nodes[at], int(nodes["feature_idx"][at])
        if column >= categorical:
            ends = edges[column - categorical]
            limits[at] = ends[int(min(node["num_threshold"], len(ends) - 1))]
            continue
        # It numbers a column's values in order, and sends those that it has not seen the way of missing ones.
        seen = np.flatnonzero(np.bincount(table.categories[:, column]))
        left = np.full(VALUES, node["missing_go_to_left"], bool)
        left[seen] = int(tree.raw_left_cat_bitsets[node["bitset_idx"], 0]) >> np.arange(len(seen)) & 1
        right_sets[at] = (1 << np.flatnonzero(~left)).sum()
    leaves = np.where(nodes["is_leaf"], first_leaf + np.cumsum(nodes["is_leaf"], dtype=int) - 1, -1)
    children = np.c_[nodes["left"], nodes["right"]]
    return trees.splits(nodes["feature_idx"], limits, nodes["missing_go_to_left"], right_sets, children, leaves, table)


METHOD = Method("boosting", prior_weight=0.3, fit=fit)
