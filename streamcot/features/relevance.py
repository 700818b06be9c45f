"""How much a column, or a whole view, says of the class."""

from collections.abc import Callable, Mapping

import numpy as np

from streamcot.events.batch import Array
from streamcot.features.terms import Terms

TEST_ROWS = 1024  # labels; a view that these cannot tell from noise has little to add
TEST_CELLS = 200_000  # and those labels times columns
SHUFFLES = 12
SIGNIFICANT = 4.0  # standard deviations
BEYOND_DOUBT = 30.0  # as many, after 3 shuffles, end the test
LEAST = 0.1  # the reliability of a view that is no better than chance


def fisher_ratios(scaled: Array, labels: Array) -> Array:
    """Each column's variance between classes, less what chance gives, over that within them, with a weak prior."""
    n, centred = len(scaled), scaled - scaled.sum(0) / max(len(scaled), 1)
    between, total = _between(centred, labels), (centred * centred).sum(0)
    chance = (len(np.unique(labels)) - 1) * total / max(n - 1, 1)
    return (np.maximum(between - chance, 0) + 1) / (np.maximum(total - between, 0) + 0.1 * n + 3)


def table_significance(scaled: Array, labels: Array) -> float:
    """Whether the classes differ in some columns' level or spread. Squares let one good column be heard among many."""
    columns = np.hstack([scaled, np.abs(scaled)])
    columns -= columns.mean(0)
    return _z_score(lambda own: float(np.linalg.norm(_between(columns, own))), labels)


def terms_significance(terms: Terms, labels: Array) -> float:
    """Whether records of one class share more terms than others do."""
    from scipy.sparse import csr_array

    def between(own: Array) -> float:
        sums = (csr_array((np.bincount(own)[own] ** -0.5, (own, np.arange(len(own))))) @ terms).data
        return sums @ sums

    return _z_score(between, labels)


def reliabilities(significance: Mapping[str, float]) -> dict[str, float]:
    """From `LEAST` to 1. A view is held back only where the same labels show clearly that another one is of use."""
    best = max(significance.values(), default=0)
    if best < SIGNIFICANT:
        return {}
    return {view: float(np.clip(z / min(SIGNIFICANT, best / 3), LEAST, 1)) for view, z in significance.items()}


def _between(centred: Array, labels: Array) -> Array:
    """Each column's sum of squares between classes."""
    order = labels.argsort(kind="stable")
    firsts = np.flatnonzero(np.diff(labels[order], prepend=-1))
    return (1 / np.diff(firsts, append=len(labels))) @ np.add.reduceat(centred[order], firsts) ** 2


def sample_for_test(labels: Array, width: int) -> Array:
    """The latest of each class, at least 4 of it: among very many classes, an even sample has no two of one."""
    order = len(labels) - 1 - labels[::-1].argsort(kind="stable")
    turns = np.arange(len(labels)) - labels[order].searchsorted(labels[order])
    return order[np.argsort(turns // 4, kind="stable")[: min(TEST_ROWS, TEST_CELLS // (width + 1) + 64)]]


def _z_score(statistic: Callable[[Array], float], labels: Array) -> float:
    """A permutation test: how far the statistic of the labels is above that of shuffled ones."""
    rng, observed, shuffled = np.random.default_rng(0), statistic(labels), []
    for count in 3, SHUFFLES - 3:
        shuffled += [statistic(rng.permutation(labels)) for _ in range(count)]
        z = float((observed - np.mean(shuffled)) / (np.std(shuffled) + 1e-4 * abs(observed) + 1e-12))
        if z > BEYOND_DOUBT:
            break
    return z
