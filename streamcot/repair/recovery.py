"""One view that an alarm has named: how much weight it keeps, and how it recovers.

Its weight follows its agreement with the steadier views, measured apart on its typical and its atypical records. From
time to time the learner's old rows are remapped to its present form, so that it can return without a new label.
"""

from statistics import fmean

import numpy as np
from msgspec import Struct, field, structs

from streamcot.events.batch import Array
from streamcot.learning.commands import Command, DropRows
from streamcot.monitoring.baseline import FIRST_WEEK, HOUR
from streamcot.monitoring.check import Check
from streamcot.monitoring.detectors.inputs import SAMPLE, WINDOW
from streamcot.monitoring.detectors.views import Views
from streamcot.repair import remapping
from streamcot.scoring.typicality import Gate, fit_gate

REMAP_RECORDS = 512  # records in its new form that a view is remapped from
NO_WEIGHT_AT, FULL_WEIGHT_AT = 0.6, 0.8  # shares of a view's usual agreement
STEP = 0.25  # by which a weight changes, since each change costs a refit; a view with less than this is benched
GAPS = 10  # Labels have stopped once none has come for so many of their usual gaps.
GROSS = 3.0  # times the move that raises an alarm
FEWEST_LABELS, MOST_LABELS = 4, 40  # on which it is compared with its peers
NEW_CLASS = 1 / 3  # the share of those labels that shows its move to be a new class


class Recovery(Struct):
    name: str
    onset: int  # before this position, the learner's windows hold the view in one sound form
    due: int  # when it is next remapped
    classes: int  # how many were known at the onset
    moved: bool = False  # its inputs were out of range at the last check
    gate: Gate | None = None
    counts: Array = field(default_factory=lambda: np.zeros((2, 2)))  # typical and atypical: records, and agreement kept
    benched: bool = False
    remaps: int = 0
    settled: bool = False  # it had come to rest when it was last remapped
    supported_by_labels: bool = False  # labels show a new class, or that its peers are no better

    @property
    def gated(self) -> bool:
        return bool(self.gate and self.gate.trust < 1 and not self.benched and not self.supported_by_labels)

    @property
    def weight(self) -> float:
        """The mean, over the latest records."""
        atypical = float(self.counts[1, 0] / max(self.counts[:, 0].sum(), 1))
        return 1 - atypical * (1 - self.gate.trust) if self.gate and self.gated else float(not self.benched)

    @property
    def agrees(self) -> bool:
        records, kept = self.counts.sum(0)
        return bool(records >= WINDOW and kept >= FULL_WEIGHT_AT * records)

    @property
    def recovered(self) -> bool:
        return bool(self.remaps and self.settled and self.agrees and not self.benched)

    @property
    def action(self) -> str:
        if self.supported_by_labels:
            return f'View "{self.name}" has its full weight, since labels do not speak against it.'
        if self.benched:
            return f'View "{self.name}" is benched, and the other views serve.'
        if self.gated:
            return f'View "{self.name}" is benched, wholly or in part, in the records on which it is atypical.'
        if self.remaps:
            return f'The old rows of view "{self.name}" are rewritten in its new form.'
        return f'View "{self.name}" keeps its weight, since no harm has been seen.'

    def step(self, check: Check, views: Views) -> list[Command]:
        view, at, was_benched = views.by_name[self.name], check.now.at, self.benched
        if not view.presence.share:
            return []
        self._weigh(check, views)
        self.supported_by_labels = not (view.inputs.stuck or view.former) and self._supported_by_labels(check, views)
        if view.inputs.stuck or views.refuted == self.name or (view.former and not self.remaps):
            self.benched = True
        elif self.benched:
            self.benched = not (self.agrees and (self.remaps or not view.inputs.moved))
        else:
            self.benched = self.weight < STEP
        self.benched &= not self.supported_by_labels and bool(set(views.serving) - {self.name})

        ended, self.moved = self.moved and not view.inputs.moved, view.inputs.moved
        if was_benched and not (self.remaps or self.supported_by_labels) and (ended or not self.benched):
            self.due = at + REMAP_RECORDS
            return [DropRows(view.key, range(self.onset, at - WINDOW))]  # The fault is over, and the old rows hold.
        returning = view.inputs.baseline.episode and view.score < 1
        return self.remap(check, views) if at >= self.due and views.steadier(self.name) and not returning else []

    def remap(self, check: Check, views: Views, accepted: bool = False) -> list[Command]:
        view, at = views.by_name[self.name], check.now.at
        span = int(REMAP_RECORDS / max(view.presence.share, 0.1))
        self.due = at + min(max(span, (at - self.onset) // 2), 64 * REMAP_RECORDS)
        # Until a stream with times has shown a week, any change may be a weekend, after which the old form is back.
        keep_old_form = HOUR <= view.inputs.baseline.age(check.now) < FIRST_WEEK and not view.former
        if self.supported_by_labels or (keep_old_form and self.weight == 1):
            return []
        harmed = self.weight < 1 or (self.remaps > 0 and not self.settled)
        since, at_rest = max(at - span, self.onset), bool(accepted or view.inputs.steady or view.former)
        commands = remapping.plan_remap(check.learner, view.key, self.onset, since, harmed, at_rest, keep_old_form)
        if commands:
            self.settled = at_rest and not keep_old_form
            self.onset, self.due, self.remaps = at, at + span, self.remaps + 1
            self.gate, self.counts = None, np.zeros((2, 2))
        elif self.benched and not (self.moved or view.former):
            return [DropRows(view.key, range(self.onset, at))]  # It must still know its old form when that is back.
        return commands

    def _weigh(self, check: Check, views: Views) -> None:
        """Count the latest records' agreement, and set the weight of the atypical ones."""
        key, labels = views.by_name[self.name].key, check.scored.view_labels
        pairs = views.agreement.of(self.name, views.steadier(self.name))
        if key not in labels or not pairs or (self.remaps and not check.learner.up_to_date):
            return
        last, gate = slice(-SAMPLE, None), self.gate or self._fit_gate(check, key)
        own = labels[key][last]
        atypical = (
            gate.suspicion(check.scored.records.views[key].take(last)) > 0.5 if gate else np.zeros(len(own), bool)
        )
        self.counts = self.counts * (1 - len(own) / SAMPLE)
        for pair in pairs:
            peer = labels.get(views.by_name[pair.views[pair.views[0] == self.name]].key, np.array([-1]))[last]
            kept, both = 1 - (pair.usual - (own == peer)) / pair.lead, np.minimum(own, peer) >= 0
            self.counts += np.array([np.bincount(atypical[both], each[both], 2) for each in (both, kept)]).T / len(
                pairs
            )
        if gate:
            records, kept = self.counts[1] + 1  # An upper bound: one more record that agrees, and one standard error.
            error = fmean(np.sqrt(pair.usual * (1 - pair.usual) / records) / pair.lead for pair in pairs)
            trust = float(np.clip((kept / records + error - NO_WEIGHT_AT) / (FULL_WEIGHT_AT - NO_WEIGHT_AT), 0, 1))
            if abs(trust - gate.trust) >= STEP or trust in (0, 1):
                self.gate = structs.replace(gate, trust=trust)

    def _supported_by_labels(self, check: Check, views: Views) -> bool:
        """Whether the labels of its suspect records show a new class, or that its peers are no more accurate.

        Until there are enough, it keeps its weight for as long as labels come, unless the other views prove it broken.
        """
        view, labelled = views.by_name[self.name], check.learner.labelled.take(slice(-SAMPLE, None))
        peers, positions = views.steadier(self.name), labelled.notes["position"]
        suspect = positions >= self.onset + WINDOW
        if suspect.any() and self.gate and not self.benched and view.key in labelled.records.views:
            suspect &= self.gate.suspicion(labelled.records.views[view.key]) > 0.5
        if suspect.any() and np.mean(labelled.notes["label"][suspect] >= self.classes) >= NEW_CLASS:
            return True
        # Views that usually agree only by chance cannot judge each other, and a mild move may be news to the others.
        related = any(pair.related for pair in views.agreement.of(self.name, peers))
        proven = related and (view.score >= GROSS or views.refuted == self.name)
        notes, logits = check.learner.prequential.notes, check.learner.prequential.by_view("logistic")
        rows = np.flatnonzero(np.isin(notes["position"], positions[suspect][-MOST_LABELS:]))
        votes = [logits[peer][rows] for name in peers if (peer := views.by_name[name].key) in logits]
        if len(rows) < FEWEST_LABELS or not votes or view.key not in logits:
            return not proven and _labels_still_come(positions, check.now.at)
        truth = notes["label"][rows]
        own, others = (np.mean(np.nansum(each, 0).argmax(1) == truth) for each in ([logits[view.key][rows]], votes))
        if related:
            return bool(others <= own)
        commonest = np.mean(np.bincount(labelled.notes["label"]).argmax() == truth)
        return bool(others <= max(own, commonest) + 0.5 / np.sqrt(len(rows)))  # by one standard error at most

    def _fit_gate(self, check: Check, key: str) -> Gate | None:
        pool, _ = check.learner.pool()
        if (rows := pool.records.views.get(key)) is not None:
            sound = np.flatnonzero(rows.present & (pool.notes["position"] < self.onset))
            if len(sound) >= SAMPLE:
                self.gate = structs.replace(fit_gate(rows.take(sound)), trust=1.0)
        return self.gate


def _labels_still_come(positions: Array, at: int) -> bool:
    return len(positions) > 0 and bool(at - positions.max() < GAPS * np.ptp(positions) / len(positions))
