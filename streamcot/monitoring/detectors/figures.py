"""The figures that are watched in each record of a view, and how a change in them is put into words."""

from collections.abc import Mapping

import numpy as np

from streamcot.events.batch import Array, Rows, Sparse
from streamcot.features.terms import locate
from streamcot.monitoring.alarms import NAMED, Finding, Shift, listed
from streamcot.monitoring.baseline import CALM
from streamcot.scoring.typicality import ColumnStatistics

ASPECTS = LEVEL, SIZE, GAPS, REPEATS = range(4)
FLOOR = 0.3  # the least move that matters, in standard deviations or as a share of the records
COMMON = 10  # records that must have a term before an alarm may show it
WORDS = {
    LEVEL: ("lower", "higher"),
    SIZE: ("less spread out", "more spread out"),
    GAPS: ("less often empty", "more often empty"),
    REPEATS: ("changing more often", "changing less often"),
}


def record_figures(statistics: ColumnStatistics, rows: Rows, entities: Array) -> Array:
    """(n, 4 · width + 1) for each column its standard score, the size of that, whether it is missing, and whether it
    repeats the last record or the entity's; then the record's Mahalanobis distance."""
    table = statistics.table(rows)
    scores, (n, width) = statistics.scores(table), table.shape
    figures = np.zeros((n, len(ASPECTS) * width + 1), np.float32)
    level, size, gaps, repeats = (figures[:, aspect * width : (aspect + 1) * width] for aspect in ASPECTS)
    level[:], size[:], gaps[:], repeats[1:] = scores, np.abs(scores), np.isnan(table), table[1:] == table[:-1]
    if entities.any():
        order = entities.argsort(kind="stable")
        same = np.flatnonzero(np.diff(entities[order]) == 0)
        repeats[order[same + 1]] = np.maximum(repeats[order[same + 1]], table[order[same + 1]] == table[order[same]])
    figures[:, -1] = statistics.distances(scores)
    return figures


def moments(figures: Array) -> tuple[Array, Array]:
    """(figures,) their means over the records, and the standard deviations of levels and sizes; 0 for the rest.

    Shares vary too little to blur a move that matters, and a spread in the distance is what it is there to show.
    """
    weights = np.full(len(figures), 1 / len(figures), np.float32)
    means, scores = weights @ figures, slice(GAPS * (figures.shape[1] // len(ASPECTS)))
    deviations, spreads = figures[:, scores] - means[scores], np.zeros_like(means)
    spreads[scores] = np.sqrt(weights @ np.square(deviations, out=deviations))
    return means, spreads


def by_aspect(figures: Array) -> Array:
    """(aspects, width)"""
    return figures[:-1].reshape(len(ASPECTS), -1)


def describe(
    statistics: ColumnStatistics, rows: Rows, names: Mapping[int, str], excess: Array, before: Array, after: Array
) -> Finding:
    """The message lacks its subject. The effect is the largest move, in standard deviations or as a share."""
    worst, moves = by_aspect(excess).max(0), _in_deviations(after) - _in_deviations(before)
    least = 1 if worst.max() >= 1 else CALM
    moved = np.argsort(-worst, kind="stable")[: (worst >= least).sum()]
    if not len(moved):
        return Finding(
            abs(after[-1] - before[-1]), "changed in how its columns vary together, or in some of its records"
        )
    terms, columns, shifts, how = statistics.terms, [], [], []
    for column in moved[: NAMED + 2].tolist():
        out, move = by_aspect(excess)[:, column] >= least, moves[:, column]
        stuck = out[REPEATS] and by_aspect(after)[REPEATS, column] > 0.5 and move[REPEATS] > 0
        # Missing and repeated values also move the level, and a level that moves changes the size.
        aspect = next(aspect for aspect in (GAPS, LEVEL, SIZE, REPEATS) if out[aspect])
        if terms is None or column < len(terms.columns.hashes):
            hashed = None if terms is None else int(terms.columns.hashes[column])
            name, is_term = f"[{column}]" if hashed is None else names.get(hashed, f"#{hashed:08x}"), (hashed or 0) % 2
            columns.append(name)
            shifts.append(_shift(statistics, name, column, -1 if is_term else aspect, before, after))
            words = ("rarer", "commoner") if is_term else ("stuck at one value",) * 2 if stuck else WORDS[aspect]
            how.append(f"{name} is {words[int(move[LEVEL if is_term else aspect] > 0)]}")
        elif column == len(terms.columns.hashes):
            how.append(f"its records have {'more' if move[LEVEL] > 0 else 'fewer'} words or keys")
        elif isinstance(rows, Sparse):
            hashes, counts = np.unique(rows.columns[~locate(terms.vocabulary, rows.columns)[1]], return_counts=True)
            common = hashes[np.argsort(-counts, kind="stable")[: min(3, (counts >= COMMON).sum())]]
            new = [names[hashed] for hashed in common.tolist() if hashed in names]
            columns += new
            how.append(
                f"it has {'more' if move[LEVEL] > 0 else 'fewer'} new words or keys"
                + f", such as {listed(new)}" * bool(new)
            )
    columns, shifts = columns[:NAMED], shifts[:NAMED]
    which = f"{len(moved)} columns, most of all {listed(columns)}" if len(moved) > NAMED else listed(columns)
    return Finding(
        np.abs(moves[:, moved[0]]).max(), f"moved{f' in {which}' * bool(columns)}; {how[0]}", columns, shifts
    )


def _in_deviations(figures: Array) -> Array:
    """(aspects, width) with the scores' logarithm undone."""
    figures = by_aspect(figures).astype(float)
    figures[[LEVEL, SIZE]] = 2 * np.sinh(figures[[LEVEL, SIZE]] / 2)
    return figures


def _shift(statistics: ColumnStatistics, name: str, column: int, aspect: int, *sides: Array) -> Shift:
    """An `aspect` of -1 stands for the share of records that have a term."""
    centre, scale = statistics.centre[column], statistics.scale[column]
    figures = np.array([_in_deviations(side)[:, column] for side in sides]).T
    if aspect < 0:
        absent, present = 2 * np.arcsinh((np.array([0, 1]) - centre) / (2 * scale))
        values = ((np.array([side[column] for side in sides]) - absent) / (present - absent)).clip(0, 1)
        return Shift(name, *_rounded(values, 2), unit="share")
    if aspect == GAPS:
        return Shift(name, *_rounded(figures[GAPS], 2), unit="missing")
    if aspect == SIZE:
        return Shift(name, *_rounded(scale * figures[SIZE] * np.sqrt(np.pi / 2), 2), unit="spread")
    return Shift(name, *_rounded(centre + scale * figures[LEVEL], 4))


def _rounded(values: Array, digits: int) -> tuple[float, float]:
    return float(f"{values[0]:.{digits}g}"), float(f"{values[1]:.{digits}g}")
