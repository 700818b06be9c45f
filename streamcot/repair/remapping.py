"""Mending the learner's windows for a view that changed."""

import numpy as np
from msgspec import structs

from streamcot.events.batch import Array, Dense, Records, Rows, Sparse, view_name
from streamcot.features.maps import Columns, table_of
from streamcot.learning.commands import EARLIEST, Command, DropRows, RemapRows
from streamcot.learning.summary import LearnerSummary
from streamcot.repair.matching import standardised, translations
from streamcot.scoring.scorer import score

ENOUGH = 128  # rows on either side of a change
MOST = 1024  # old rows that are looked at
SIGNAL = 0.2  # the correlation with its peers that shows a view to be worth teaching
AS_GOOD, USELESS = 0.85, 0.6  # what old rows teach of new ones, as a share of what those teach themselves
MARGIN = 0.01  # by which a translation must beat a plainer one; half of it will do for a drift
BUCKETS = 256


class Side:
    """A view's rows from one side of a change, and what the other views say of them."""

    def __init__(self, learner: LearnerSummary, records: Records, key: str) -> None:
        others = {other: rows for other, rows in records.views.items() if view_name(other) != view_name(key)}
        self.rows = records.views[key].take(np.flatnonzero(records.views[key].present))
        self.sketch = _sketch(self.rows)
        self.peers = score(learner.model, structs.replace(records, views=others)).probabilities

    def taught_by(self, sketch: Array, peers: Array) -> float:
        return _fit(sketch, peers, self.sketch, self.peers)

    def own_fit(self) -> float:
        half = len(self.sketch) // 2
        first, second = (self.sketch[:half], self.peers[:half]), (self.sketch[half:], self.peers[half:])
        return (_fit(*first, *second) + _fit(*second, *first)) / 2


def mend(learner: LearnerSummary, key: str, onset: int, since: int, both: bool) -> list[Command]:
    """Make the windows fit a view that changed between these positions, unless it now tells nothing of the class.

    With `both`, the old form may come back, so half of the old rows stay as they are.
    """
    old, new = _sides(learner, key, onset, since)
    if new is None or (new.sketch == new.sketch[0]).all():
        return []
    fit = new.own_fit()
    # A view that never told much of its peers, as with a very rare class, is translated on trust.
    trusted = old is not None and old.own_fit() < SIGNAL
    if fit < SIGNAL and not trusted:
        return []

    outdated = range(EARLIEST, onset, 2 if both else 1)
    as_it_is = -1.0 if old is None or trusted else new.taught_by(old.sketch, old.peers)
    bar = -1.0 if trusted else max(as_it_is + MARGIN, AS_GOOD * fit)
    commands = _translate(key, old, new, bar, outdated, reorder=True) if old else []
    if not commands and as_it_is < USELESS * fit:
        commands.append(DropRows(key, outdated))
    commands.append(DropRows(key, range(onset, since)))
    for shape in [*learner.labelled.records.views]:
        if shape != key and view_name(shape) == view_name(key):
            commands.append(DropRows(shape, range(EARLIEST, since)))
    return commands


def follow(learner: LearnerSummary, key: str, onset: int, since: int) -> list[Command]:
    """Bring the old rows of a view that drifts up to date, if they then teach more of its latest ones."""
    old, new = _sides(learner, key, onset, since)
    if old is None or new is None:
        return []
    bar = max(new.taught_by(old.sketch, old.peers) + MARGIN / 2, SIGNAL)
    commands = _translate(key, old, new, bar, range(EARLIEST, onset), reorder=False)
    return commands and [*commands, DropRows(key, range(onset, since))]


def _sides(learner: LearnerSummary, key: str, onset: int, since: int) -> list[Side | None]:
    pool = learner.pool()[0]
    if key not in pool.records.views:
        return [None, None]
    positions, present = pool.notes["position"], pool.records.views[key].present
    sides = [np.flatnonzero(present & side) for side in (positions < onset, positions >= since)]
    sides = [rows[:: len(rows) // MOST + 1] for rows in sides]
    return [Side(learner, pool.records.take(rows), key) if len(rows) >= ENOUGH else None for rows in sides]


def _translate(key: str, old: Side, new: Side, bar: float, which: range, reorder: bool) -> list[Command]:
    """Rewrite old rows in the new form, if what they then teach fits the new rows better than `bar`."""
    columns, best = _numbers(old.rows, new.rows), None
    if columns is not None and not len(columns.hashes):
        return []
    before, after = table_of(old.rows, columns), table_of(new.rows, columns)
    for translation in translations(columns, before, old.peers, after, new.peers, reorder):
        fit = new.taught_by(_sketch(translation(old.rows, old.rows.present)), old.peers)
        if fit > bar:
            bar, best = fit + 2 * MARGIN, translation
    if best is None:
        return []
    return [RemapRows(key, which, best)]


def _numbers(*sides: Rows) -> Columns | None:
    """The keys of an object that usually hold a number, on both sides."""
    usual = []
    for rows in sides:
        if isinstance(rows, Dense):
            return None
        hashes, counts = np.unique(rows.columns, return_counts=True)
        usual.append(hashes[(hashes % 2 == 0) & (counts > len(rows.present) / 2)])
    hashes = np.intersect1d(*usual)
    return Columns(hashes, np.full(len(hashes), np.nan))


def _owners(rows: Sparse) -> Array:
    return np.repeat(np.arange(len(rows.starts) - 1), np.diff(rows.starts))


def _sketch(rows: Rows) -> Array:
    """A table of any view, good enough for a quick linear fit."""
    if isinstance(rows, Dense):
        return rows.values
    cells = _owners(rows) * BUCKETS + rows.columns // 2 % BUCKETS
    return np.bincount(cells, rows.values, (len(rows.starts) - 1) * BUCKETS).reshape(-1, BUCKETS)


def _fit(table: Array, peers: Array, test: Array, test_peers: Array) -> float:
    """Fit a ridge regression from `table` to its peers. How much of the peers of `test` does it foretell?

    It is their correlation, but for a constant error, which counts against it.
    """
    x, targets = standardised(table), peers - peers.mean(0)
    ridge = 0.1 * len(x) * np.eye(min(x.shape), dtype=np.float32)
    if x.shape[1] > len(x):
        weights = x.T @ np.linalg.solve(x @ x.T + ridge, targets)
    else:
        weights = np.linalg.solve(x.T @ x + ridge, x.T @ targets)
    said, truth = standardised(test, by=table) @ weights, test_peers - test_peers.mean(0)
    return float(np.vdot(said, truth) / (np.linalg.norm(said) * np.linalg.norm(truth) + 1e-9))
