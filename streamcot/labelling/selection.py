"""Asking for labels within a budget: each time it has room, the best of a shortlist of recent records."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from streamcot.events.batch import Array, JoinedLabel, Records, concatenate
from streamcot.events.output import DECIMALS
from streamcot.labelling.acquisition import choose
from streamcot.labelling.queries import Query, Reason
from streamcot.labelling.sample import Sample, noted
from streamcot.learning.draws import Purpose, draws
from streamcot.learning.learner import Learner
from streamcot.learning.windows import Window, joined
from streamcot.scoring.scorer import score
from streamcot.settings.labels import LabelSettings

HOUR, DAY = 3600, 86_400
LEAST = 64  # records between two choices, once a stream is long, unless they take an hour
SHORTLIST = 128  # records of each kind: the least confident, an even sample, and runners-up from before
ANCHORS = 512  # labelled records that a candidate is compared with
UNANSWERED = 256  # queries that count as labelled meanwhile, so that their like is not asked for again
AUDITS = 20_000  # audit queries that are known again when their labels come


def _nothing() -> Window:
    return Sample().members


class QuerySelection(Struct):
    start: int | None = None  # the position of the last choice
    time: float = np.nan  # and its time
    credit: float = 0.0  # the part of a query that it left unspent
    audit_credit: float = 0.0
    doubtful: Sample = field(default_factory=Sample)  # of the records since then
    even: Sample = field(default_factory=Sample)
    runners_up: Window = field(default_factory=_nothing)
    ids: dict[int, Any] = {}  # by position, for those of the three that have no label
    unanswered: Window = field(default_factory=_nothing)
    audits: dict[int, None] = {}  # positions, oldest first

    def due(self, position: int, clock: Array, settings: LabelSettings) -> int:
        """How many of the records to come, from this position and at these times, precede the next choice."""
        if self.start is None:
            return 0
        counts = position - self.start + np.arange(len(clock))
        due = self._credit(counts, clock, settings) >= 1
        if settings.ask_per_day:  # A clock that has just begun, or has gone far back, is counted from anew.
            due |= ~(clock > self.time - DAY) & ~np.isnan(clock)
        due &= (counts >= min(LEAST, 1 + self.start // 64)) | (counts > 0) & (clock >= self.time + HOUR)
        return int(np.r_[due, True].argmax())

    def see(self, position: int, ids: Sequence[Any], records: Records, served: Array) -> None:
        positions = position + np.arange(len(records))
        lots = draws(positions, Purpose.QUERY)
        self.even = self.even.offered(records, noted(positions, lots), SHORTLIST)
        self.doubtful = self.doubtful.offered(records, noted(positions, served["confidence"] + 1e-9 * lots), SHORTLIST)
        listed = sorted({*self.even.positions, *self.doubtful.positions, *self.runners_up.notes["position"].tolist()})
        self.ids = {
            p: ids[p - position] if p >= position else self.ids[p] for p in listed if p >= position or p in self.ids
        }

    def strike(self, labels: Sequence[JoinedLabel]) -> None:
        """Records that have a label are not asked about."""
        for label in labels:
            self.ids.pop(label.position, None)  # type: ignore[arg-type]

    def marked(self, labels: Sequence[JoinedLabel]) -> list[JoinedLabel]:
        """The answer to an audit query is an audit label, whether or not it says so."""
        return [replace(e, audit=True) if e.position in self.audits else e for e in labels]

    def ask(
        self, position: int, now: float, learner: Learner, settings: LabelSettings
    ) -> tuple[list[Query], list[int]]:
        """Spend the budget that has built up. Returns the queries, and their records' positions."""
        credit = 0.0 if self.start is None else float(self._credit(position - self.start, now, settings))
        listed = self._shortlist()
        # What a pause in the stream has saved up is not spent on the few records that follow it.
        count = int(min(credit, len(listed), position - (self.start or 0), 1 + (settings.ask_per_day or np.inf)))

        audits = self._draw_audits(listed, count, settings.audit_share)
        scored = score(learner.model, listed.records)
        ages = (position - listed.notes["position"]) / max(position - (self.start or 0), 1)
        best, ranking = choose(learner.model, scored, ages, self._anchors(learner), audits, count - len(audits))
        chosen: list[tuple[int, Reason]] = [(row, "audit") for row in audits.tolist()]
        chosen += best
        classes, queries = [*learner.model.classes, None], []
        for row, reason in chosen:
            id_, (label, _, confidence) = self.ids[listed.notes["position"][row]], scored.served[row].item()
            queries.append(Query(id_, classes[label], round(confidence, DECIMALS), reason, reason == "audit"))
        asked = listed.take(np.array([row for row, _ in chosen], int))

        self.unanswered = joined([self.unanswered, asked]).take(slice(-UNANSWERED, None))
        self.runners_up = listed.take(np.sort(ranking[:SHORTLIST]))
        self.ids = {at: self.ids[at] for at in self.runners_up.notes["position"].tolist()}
        self.even = self.doubtful = Sample()
        self.start, self.time, self.credit = position, now, credit % 1
        return queries, asked.notes["position"].tolist()

    def _shortlist(self) -> Window:
        """The candidates that still have no label, each once and in order."""
        listed = joined([self.runners_up, self.even.members, self.doubtful.members])
        positions, firsts = np.unique(listed.notes["position"], return_index=True)
        return listed.take(firsts[np.isin(positions, list(self.ids))])

    def _draw_audits(self, listed: Window, count: int, share: float) -> Array:
        """The rows that get the audits' share of `count` queries. Only those of the even sample are random."""
        even = np.flatnonzero(np.isin(listed.notes["position"], self.even.positions))
        self.audit_credit += count * share
        rows = even[np.argsort(listed.notes["draw"][even])][: min(count, int(self.audit_credit))]
        self.audit_credit = min(self.audit_credit - len(rows), 1)
        self.audits |= dict.fromkeys(listed.notes["position"][rows].tolist())
        for oldest in list(islice(self.audits, max(0, len(self.audits) - AUDITS))):
            del self.audits[oldest]
        return rows

    def _credit(self, records: Array | int, clock: Array | float, settings: LabelSettings) -> Array:
        """How many queries the budget has room for, so many records after the last choice."""
        by_share = records * settings.ask_share if settings.ask_share else np.inf
        by_time = np.fmax(clock - self.time, 0) / DAY * settings.ask_per_day if settings.ask_per_day else np.inf
        return self.credit + 1e-9 + np.minimum(by_share, by_time)

    def _anchors(self, learner: Learner) -> Records:
        labelled = learner.labelled
        older = max(0, len(labelled) - ANCHORS // 2)
        spread = np.linspace(0, older, min(older, ANCHORS // 2), endpoint=False).astype(int)
        known = labelled.records.take(np.r_[spread, older : len(labelled)])
        pending = np.flatnonzero(~np.isin(self.unanswered.records.keys, known.keys))
        return concatenate([known, self.unanswered.records.take(pending)])
