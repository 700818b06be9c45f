"""Mending the learner's windows for a benched view, and judging by labels which view is broken."""

from collections.abc import Callable, Collection

import numpy as np
from msgspec import structs

from streamcot.events.batch import Array, Dense, Records, Rows, Sparse, concatenate
from streamcot.features.maps import Columns
from streamcot.features.terms import locate
from streamcot.learning.learner import Learner
from streamcot.learning.windows import joined
from streamcot.monitoring.translation import Translation, standardised, translations
from streamcot.scoring.scorer import score

ENOUGH = 128  # rows on either side of a change
AS_GOOD = 0.85  # of its former lead over chance, which a translated view must keep
SIGNAL = 0.1  # the lead over chance that shows a view to be worth teaching
BUCKETS = 256


def drop(learner: Learner, key: str, which: Callable[[Array], Array]) -> None:
    """Take the view out of the records whose positions `which` picks."""

    def edit(records: Records, positions: Array) -> Records:
        if key not in records.views:
            return records
        kept = records.views[key].present & ~which(positions)
        views = {**records.views, key: structs.replace(records.views[key].take(np.flatnonzero(kept)), present=kept)}
        return structs.replace(records, views={key: rows for key, rows in views.items() if rows.present.any()})

    learner.edit(edit)


def mend(learner: Learner, key: str, onset: int, since: int, translate: bool) -> bool:
    """Make the windows fit a view that changed between these positions, unless it now tells nothing of the class."""
    pool = joined([*learner.pool.history, *learner.pool.recent])
    if key not in pool.records.views:
        return False
    positions, present = pool.notes["position"], pool.records.views[key].present
    old, new = (pool.records.take(np.flatnonzero(present & side)) for side in (positions < onset, positions >= since))
    if len(new) < ENOUGH:
        return False
    new_peers = score(learner.model, new).probabilities
    if _own_lead(_sketch(new.views[key]), new_peers) < SIGNAL:
        return False
    if translate and len(old) >= ENOUGH and _translate(learner, key, old, new, new_peers, onset):
        drop(learner, key, lambda positions: (positions >= onset) & (positions < since))
    else:
        drop(learner, key, lambda positions: positions < since)
    return True


def _translate(learner: Learner, key: str, old: Records, new: Records, new_peers: Array, onset: int) -> bool:
    columns = _numbers(concatenate([old, new]).views[key])
    if columns is not None and not len(columns.hashes):
        return False
    before, after = _table(old.views[key], columns), _table(new.views[key], columns)
    old_peers = score(learner.model, old).probabilities
    bar, best = AS_GOOD * _own_lead(_sketch(new.views[key]), new_peers), None
    for translation in translations(before, old_peers, after, new_peers, reorder=columns is None):
        translated = _translated(old.views[key], np.ones(len(old), bool), translation, columns)
        lead = _lead(_sketch(translated), old_peers, _sketch(new.views[key]), new_peers)
        if lead > bar:
            bar, best = lead + 0.02, translation
    if best is None:
        return False

    def edit(records: Records, positions: Array) -> Records:
        if key not in records.views:
            return records
        rows = _translated(records.views[key], positions < onset, best, columns)
        return structs.replace(records, views={**records.views, key: rows})

    learner.edit(edit)
    return True


def _numbers(rows: Rows) -> Columns | None:
    """The keys of an object that usually hold a number."""
    if isinstance(rows, Dense):
        return None
    hashes, counts = np.unique(rows.columns, return_counts=True)
    usual = hashes[(hashes % 2 == 0) & (counts > len(rows.present) / 2)]
    return Columns(usual, np.full(len(usual), np.nan))


def _table(rows: Rows, columns: Columns | None) -> Array:
    return columns.table(rows) if columns is not None and isinstance(rows, Sparse) else rows.values


def _translated(rows: Rows, which: Array, translation: Translation, columns: Columns | None) -> Rows:
    table, which = _table(rows, columns).astype(np.float64), which[rows.present]
    table[which] = translation(table[which])
    if columns is None or isinstance(rows, Dense):
        return Dense(rows.present, table.astype(rows.values.dtype))
    places, known = locate(columns.hashes, rows.columns)
    return structs.replace(rows, values=np.where(known, table[_owners(rows), places], rows.values))


def _owners(rows: Sparse) -> Array:
    return np.repeat(np.arange(len(rows.starts) - 1), np.diff(rows.starts))


def _sketch(rows: Rows) -> Array:
    """A table of any view, good enough for a quick linear fit."""
    if isinstance(rows, Dense):
        return rows.values
    cells = _owners(rows) * BUCKETS + rows.columns // 2 % BUCKETS
    return np.bincount(cells, rows.values, (len(rows.starts) - 1) * BUCKETS).reshape(-1, BUCKETS)


def _lead(table: Array, peers: Array, test: Array, test_peers: Array) -> float:
    """How far above chance a ridge regression from `table` to its peers agrees with the peers of `test`."""
    x, targets = standardised(table), peers - peers.mean(0)
    ridge = 0.1 * len(x) * np.eye(min(x.shape), dtype=np.float32)
    wide = x.shape[1] > len(x)
    weights = x.T @ np.linalg.solve(x @ x.T + ridge, targets) if wide else np.linalg.solve(x.T @ x + ridge, x.T @ targets)
    said, truth = (standardised(test, by=table) @ weights).argmax(1), test_peers.argmax(1)
    said_shares, true_shares = (np.bincount(labels, minlength=peers.shape[1]) / len(said) for labels in (said, truth))
    chance = said_shares @ true_shares
    return float(((said == truth).mean() - chance) / max(1 - chance, 1e-9))


def _own_lead(table: Array, peers: Array) -> float:
    half = len(table) // 2
    first, second = (table[:half], peers[:half]), (table[half:], peers[half:])
    return (_lead(*first, *second) + _lead(*second, *first)) / 2


def soundness(learner: Learner, keys: Collection[str], onset: int) -> dict[str, float]:
    """For each view, the log odds from the labels since `onset` that it is as right as before, and not a mere guess."""
    notes, odds = learner.evidence.notes, dict.fromkeys(keys, 0.0)
    for key, logits in learner.evidence.by_view("logistic").items():
        heard, late = ~np.isnan(logits[:, 0]), notes["position"] >= onset
        said, earlier = logits.argmax(1), heard & ~late
        if key in keys and earlier.any():
            right = said == notes["label"]
            usual = (right[earlier][-100:].sum() + 1) / (min(earlier.sum(), 100) + 2)
            chance = min(usual, max(0.01, np.mean(said[earlier, None] == notes["label"][earlier])))
            ratios = np.where(right, np.log(usual / chance), np.log((1 - usual) / (1 - chance)))
            odds[key] = float(ratios[heard & late].sum())
    return odds
