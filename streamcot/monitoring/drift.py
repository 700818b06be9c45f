"""How far one view's inputs have moved: the level, the spread and the gaps of each column, against their usual range."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct, field, structs

from streamcot.events.batch import Array, Dense, Records, Rows, Sparse, concatenate
from streamcot.features.maps import Columns
from streamcot.features.terms import VOCABULARY, locate
from streamcot.monitoring.alarms import Finding, Moment, listed
from streamcot.monitoring.envelope import Envelope

WINDOW = 128  # records
SAMPLE = 256  # records that set the scale
STEP = 32  # fresh records that are worth another look
FLOOR = 0.3  # standard deviations
WATCHED = 128  # the commonest keys and terms are watched one by one, and the rest in sum
TERM_SCALE = 0.4  # the standard deviation that every term is given: a rare one's own would make much of a burst
NAMED = 5


class Ruler(Struct, frozen=True):
    """Reads a view as a table of standard scores. A sparse view gains two columns: its length, and its unknown share."""

    columns: Columns | None
    vocabulary: Array | None  # sorted hashed columns
    centre: Array  # (width,)
    gain: Array  # (width,)

    def figures(self, rows: Rows) -> Array:
        """(3 · width,): each column's level, then its spread, then its share of gaps."""
        with np.errstate(over="ignore", invalid="ignore"):
            scores = ((_table(rows, self.columns, self.vocabulary) - self.centre) * self.gain).astype(np.float32)
        gaps, mean = np.isnan(scores), np.full(len(scores), 1 / len(scores), np.float32)
        scores[gaps] = 0
        # Nearly linear over two deviations; beyond that no outlier can carry a window.
        scores = np.arcsinh(scores.clip(-25, 25, out=scores), out=scores)
        level = mean @ scores
        scores -= level
        return 2 * np.concatenate([level, 1.5 * (mean @ np.abs(scores, out=scores)), mean @ gaps])


def fit_ruler(rows: Rows) -> Ruler:
    columns = vocabulary = None
    if isinstance(rows, Sparse):
        hashes, counts = np.unique(np.r_[rows.columns, np.uint32(1)], return_counts=True)
        commonest = np.argsort(-counts, kind="stable")
        watched = np.sort(commonest[:WATCHED])
        number = (hashes[watched] % 2 == 0) & (counts[watched] > len(rows.present) / 2)
        columns, vocabulary = Columns(hashes[watched], np.where(number, np.nan, 0)), np.sort(hashes[commonest[:VOCABULARY]])
    table = _table(rows, columns, vocabulary).astype(np.float64).clip(-1e150, 1e150)
    known = np.maximum((~np.isnan(table)).sum(0), 1)
    ordered, each = np.sort(table, axis=0), np.arange(table.shape[1])
    low, centre, high = (np.nan_to_num(ordered[(share * known).astype(int), each]) for share in (0.02, 0.5, 0.98))
    scale = np.sqrt(np.nansum((table.clip(low, high) - centre) ** 2, 0) / known)
    # A column that hardly ever moves is measured by its few moves, or else by its size.
    scale = np.where(scale > 0, scale, np.nan_to_num(np.fmax.reduce(np.abs(table - centre))) / 4)
    scale = np.where(scale > 1e-300, scale, np.where(centre, 0.05 * np.abs(centre), 0.25) + 1e-300)
    if columns is not None:
        scale[:-2][columns.hashes % 2 == 1] = TERM_SCALE
        scale[-2:] = np.maximum(scale[-2:], 0.2)
    return Ruler(columns, vocabulary, centre, 0.5 / scale)


def _table(rows: Rows, columns: Columns | None, vocabulary: Array | None) -> Array:
    if isinstance(rows, Dense) or columns is None or vocabulary is None:
        return rows.values
    table, lengths = columns.table(rows), np.diff(rows.starts)
    table = np.where(columns.hashes % 2 == 1, table != 0, table)
    unknown = np.diff(np.r_[0, np.cumsum(~locate(vocabulary, rows.columns)[1])][rows.starts])
    return np.column_stack([table, np.log1p(lengths), unknown / np.maximum(lengths, 1)])


class Drift(Struct):
    key: str  # a `view_key`
    latest: Records = field(default_factory=Records)  # the last records that had the view, with that view alone
    fresh: int = 0
    ruler: Ruler | None = None
    envelope: Envelope = field(default_factory=lambda: Envelope(FLOOR))

    def see(self, records: Records, now: Moment) -> None:
        rows, size = records.views[self.key], WINDOW if self.ruler else SAMPLE
        last = slice(-size, None) if rows.present.all() else np.flatnonzero(rows.present)[-size:]
        new = structs.replace(records, views={self.key: rows}).take(last)
        self.latest = new if len(new) == size else concatenate([self.latest.take(slice(len(new) - size, None)), new])
        self.fresh += len(new)
        if len(self.latest) < size or self.fresh < STEP:
            return
        self.fresh = 0
        if self.ruler is None:
            self.ruler = fit_ruler(self.latest.views[self.key])
        else:
            self.envelope.see(self.ruler.figures(self.latest.views[self.key]), now)

    def finding(self, subject: str, now: Moment, names: Mapping[int, str]) -> Finding:
        """Its effect is the largest move, in standard deviations."""
        assert self.ruler is not None and self.envelope.bounds is not None
        rows = self.latest.views[self.key]
        figures = self.ruler.figures(rows)
        excess = self.envelope.excess(figures, now).reshape(3, -1)
        moves = (figures - self.envelope.bounds.mean(0)).reshape(3, -1)
        worst = excess.max(0)
        moved = np.argsort(-worst, kind="stable")[: max(1, (worst >= 1).sum())]
        columns = [name for column in moved[:NAMED] for name in self._named(int(column), rows, names)][:NAMED]
        aspect, level, spread = excess[:, moved[0]].argmax(), moves[0, moved[0]], figures.reshape(3, -1)[1, moved[0]]
        if aspect == 2:
            how = f"{'more' if moves[2, moved[0]] > 0 else 'less'} often empty"
        elif spread < 1e-4 and moves[1, moved[0]] < -FLOOR:
            how = "stuck at one value"
        elif aspect == 1:
            how = f"{'more' if moves[1, moved[0]] > 0 else 'less'} spread out"
        else:
            how = "higher" if level > 0 else "lower"
        which = listed(columns) if len(moved) == 1 else f"{len(moved)} columns, most of all {listed(columns)}"
        message = f"{subject} moved in {which}; {columns[0]} is {how}."
        return Finding(float(np.abs(moves[:, moved[0]]).max()), message, columns)

    def _named(self, column: int, rows: Rows, names: Mapping[int, str]) -> list[str]:
        ruler = self.ruler
        if ruler is None or ruler.columns is None or ruler.vocabulary is None or isinstance(rows, Dense):
            return [f"[{column}]"]
        hashes = ruler.columns.hashes[column : column + 1]
        if column == len(ruler.columns.hashes):
            return ["(length)"]
        if not len(hashes):
            hashes, counts = np.unique(rows.columns[~locate(ruler.vocabulary, rows.columns)[1]], return_counts=True)
            hashes = hashes[np.argsort(-counts, kind="stable")[:NAMED]]
        return [names.get(column, f"#{column:08x}") for column in hashes.tolist()] or ["(new terms)"]
