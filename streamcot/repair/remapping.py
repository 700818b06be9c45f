"""Making the learner's windows fit a view that has changed its form, with the other views as the judge."""

import numpy as np
from msgspec import structs

from streamcot.events.batch import Array, Dense, Records, Rows, view_name
from streamcot.features.maps import Columns, table_of
from streamcot.learning.commands import EARLIEST, Command, DropRows, RemapRows
from streamcot.learning.summary import LearnerSummary
from streamcot.repair.matching import column_maps, standardised
from streamcot.scoring.scorer import score

ENOUGH = 128  # rows on either side of a change
MOST = 1024  # old rows that are looked at
SIGNAL = 0.2  # the correlation with its peers that shows a view to be worth teaching
AS_GOOD, USELESS = 0.85, 0.6  # shares of such a correlation
MARGIN = 0.01  # by which a column map must beat a plainer one
BUCKETS = 256


class Side:
    """A view's rows from one side of a change, and what the other views predict for them."""

    def __init__(self, learner: LearnerSummary, records: Records, key: str) -> None:
        others = {other: rows for other, rows in records.views.items() if view_name(other) != view_name(key)}
        self.rows, self.sketch = records.views[key], _sketch(records.views[key])
        self.peers = score(learner.model, structs.replace(records, views=others)).probabilities

    def taught_by(self, sketch: Array, peers: Array) -> float:
        return _fit(sketch, peers, self.sketch, self.peers)

    def own_fit(self) -> float:
        first, second = ((self.sketch[half::2], self.peers[half::2]) for half in (0, 1))
        return (_fit(*first, *second) + _fit(*second, *first)) / 2


def plan_remap(
    learner: LearnerSummary, key: str, onset: int, since: int, harmed: bool, at_rest: bool, keep_old_form: bool
) -> list[Command]:
    """For a view that changed between these positions; nothing if it now tells less of the class than it did.

    Unless it is known to be `harmed`, a column map must plainly help. If none does, the old rows are dropped, but only
    once the view is `at_rest`: their labels are lost for good, and a later map may yet fit. With `keep_old_form`, since
    that may come back, half of the old rows stay as they are.
    """
    old, new = _sides(learner, key, onset, since)
    if new is None or (fit := new.own_fit()) < max(SIGNAL, AS_GOOD * old.own_fit() if old else 0):
        return []
    transition = DropRows(key, range(onset, since))
    if old is None:  # It has a new shape, which its peers teach.
        shapes = [shape for shape in learner.labelled.records.views if view_name(shape) == view_name(key)]
        return [transition, *(DropRows(shape, range(EARLIEST, since)) for shape in shapes if shape != key)]
    outdated, as_it_is = range(EARLIEST, onset, 2 if keep_old_form else 1), new.taught_by(old.sketch, old.peers)
    bar = max(as_it_is - MARGIN if harmed else as_it_is + 3 * MARGIN, AS_GOOD * fit)
    columns, best = _numbers(old.rows, new.rows), None
    if bar < 1 and (columns is None or len(columns.hashes)):
        before, after = table_of(old.rows, columns), table_of(new.rows, columns)
        for column_map in column_maps(columns, before, old.peers, after, new.peers):
            if (taught := new.taught_by(_sketch(column_map(old.rows, old.rows.present)), old.peers)) > bar:
                bar, best = taught + MARGIN, column_map
    if best:
        return [RemapRows(key, outdated, best), transition]
    return [DropRows(key, outdated), transition] if harmed and at_rest and as_it_is < USELESS * fit else []


def _sides(learner: LearnerSummary, key: str, onset: int, since: int) -> list[Side | None]:
    pool = learner.pool()[0]
    if key not in pool.records.views:
        return [None, None]
    positions, present = pool.notes["position"], pool.records.views[key].present
    sides = [np.flatnonzero(present & side) for side in (positions < onset, positions >= since)]
    sides = [rows[:: len(rows) // MOST + 1] for rows in sides]
    return [Side(learner, pool.records.take(rows), key) if len(rows) >= ENOUGH else None for rows in sides]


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


def _sketch(rows: Rows) -> Array:
    """A table of any view, good enough for a quick linear fit."""
    if isinstance(rows, Dense):
        return rows.values
    count = len(rows.starts) - 1
    cells = np.repeat(np.arange(count), np.diff(rows.starts)) * BUCKETS + rows.columns // 2 % BUCKETS
    return np.bincount(cells, rows.values, count * BUCKETS).reshape(-1, BUCKETS)


def _fit(table: Array, peers: Array, test: Array, test_peers: Array) -> float:
    """Fit a ridge regression from `table` to its peers. How much of the peers of `test` does it predict?

    It is their correlation, but for a constant error, which counts against it.
    """
    x, targets = standardised(table), peers - peers.mean(0)
    ridge = 0.1 * len(x) * np.eye(min(x.shape), dtype=np.float32)
    if x.shape[1] > len(x):
        weights = x.T @ np.linalg.solve(x @ x.T + ridge, targets)
    else:
        weights = np.linalg.solve(x.T @ x + ridge, x.T @ targets)
    predicted = standardised(test, by=table) @ weights + peers.mean(0) - test_peers.mean(0)
    truth = test_peers - test_peers.mean(0)
    return float(np.vdot(predicted, truth) / (np.linalg.norm(predicted) * np.linalg.norm(truth) + 1e-9))
