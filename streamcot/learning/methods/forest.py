"""Extremely randomised trees (Geurts, Ernst and Wehenkel 2006) on the raw columns, by scikit-learn.

Each tree is grown in full and votes for one class, so the forest's size does not grow with the number of classes.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from streamcot.learning.methods import trees
from streamcot.learning.methods.protocol import Fit, Method, Needed
from streamcot.learning.training_set import TrainingSet
from streamcot.scoring.trees import Trees

TREES = 64
SPLITS = 200_000  # No more trees are grown once they have this many, which take 3.6 MB.
ROWS, CELLS = 24_000, 1_000_000
CLASS_CELLS = 2_000_000  # labels times classes: while a tree grows, each node counts every class
FEATURES = 0.3


def fit(training: TrainingSet, needed: Needed) -> Fit:
    k = len(training.classes)
    if (table := trees.table(training, min(ROWS, CLASS_CELLS // k), CELLS)) is None:
        return Fit()
    return Fit(trees=packed(training, table, TREES))


def packed(training: TrainingSet, table: trees.Table, count: int) -> Trees:
    """A forest of at most so many trees, as the scorer has it."""
    splits, k = [_splits(tree, table) for tree in islice(grown(table), count)], len(training.classes)
    return trees.packed(training, table, splits, np.arange(k), np.full(k, 1 / len(splits)), np.zeros(k), votes=True)


def grown(table: trees.Table) -> Iterator[Any]:
    """The fitted classifiers, one at a time. They read a categorical column's values as ranks by frequency."""
    from sklearn import config_context  # Importing it takes a second.
    from sklearn.tree import ExtraTreeClassifier

    x, size = np.hstack([table.categories, table.numbers]), 0
    candidates = round(max(x.shape[1] ** 0.5, min(FEATURES * x.shape[1], 8)) + 0.3)
    for seed in range(TREES):
        tree = ExtraTreeClassifier(max_features=candidates, random_state=seed)
        with config_context(skip_parameter_validation=True):
            tree.fit(x, table.labels, table.weights)
        yield tree
        if (size := size + tree.get_n_leaves()) > SPLITS:
            return


def _splits(classifier: Any, table: trees.Table) -> trees.Splits:
    tree = classifier.tree_
    leaves = np.where(tree.children_left < 0, classifier.classes_[tree.value[:, 0].argmax(1)], -1)
    right_sets = (-2 << tree.threshold.clip(0, 31).astype(int)).astype(np.uint32)  # the values above the threshold
    children = np.c_[tree.children_left, tree.children_right]
    return trees.splits(tree.feature, tree.threshold, tree.missing_go_to_left, right_sets, children, leaves, table)


METHOD = Method("forest", prior_weight=0.2, fit=fit)
