"""Learning from history: a bounded sample of it, shuffled, so that the order of its rows means nothing."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from streamcot.errors import UserError
from streamcot.events.batch import Array, JoinedLabel, Label, Records, records_of
from streamcot.events.clock import Clock
from streamcot.events.identity import canonical
from streamcot.labelling.defaults import DEFAULTS_PER_LABEL
from streamcot.labelling.sample import Sample, noted, with_views
from streamcot.learning import windows
from streamcot.learning.classes import MAX_CLASSES
from streamcot.learning.draws import Purpose, draws
from streamcot.learning.learner import Learner
from streamcot.learning.pool import HISTORY, POOL_BYTES, RECENT
from streamcot.learning.windows import NOTE, Window, balanced, joined
from streamcot.scoring.scorer import score
from streamcot.settings.labels import LabelSettings
from streamcot.settings.learning import LearningSettings

POOL = HISTORY + RECENT
HELD_OUT = 0.2, 1000  # the share of the labels that test the members before they are learned, and the most
WORTH_A_REFIT = 0.05  # fewer held-out labels than this share wait in the window for the stream's next refit
UPDATES = 16  # in which they do, since the stack weights move a step at a time


class Taught(Struct, frozen=True):
    labels: int  # that were learned
    defaulted: int  # of those, the default ones
    too_young: int  # labels left out, since the wait of the records around them is not over
    held_out: int
    error: float  # the share of those that the model got wrong before it learned them
    outcomes: list[tuple[str, str, float]] = []  # of those: the label, the prediction (canonical) and the weight


class History:
    """Call `see` for each batch, and then `teach`."""

    def __init__(self, learner: Learner, settings: LabelSettings) -> None:
        self._learner, self._settings, self._clock = learner, settings, Clock()
        self._latest = -np.inf
        self._records, self._answered = Sample(), np.empty(0, np.int64)
        self._labelled = Window()
        self._new: list[Window] = []
        self._dropped = np.zeros(MAX_CLASSES)  # by class: the weight of the labels that there was no room for

    def see(self, position: int, records: Records, joined_labels: Sequence[JoinedLabel]) -> None:
        """Take records from this position on, and labels of these or earlier ones."""
        self._latest = np.fmax.reduce(self._clock.read(records.times), initial=self._latest)
        positions = position + np.arange(len(records))
        room = POOL, POOL_BYTES
        if self._settings.default is not None:  # The sample then gives the default labels too.
            room = windows.LABELS // 2, windows.LABEL_BYTES
        self._records = self._records.offered(records, noted(positions, draws(positions, Purpose.POOL)), *room)
        if not joined_labels:
            return
        notes = np.zeros(len(joined_labels), NOTE)
        notes["position"], notes["weight"] = [e.position for e in joined_labels], [e.weight for e in joined_labels]
        notes["label"] = [self._number(label.label) for label in joined_labels]
        self._answered = np.intersect1d(np.r_[self._answered, notes["position"]], self._records.positions)
        self._new.append(new := Window(records_of(joined_labels), notes))
        if sum(map(len, self._new)) > new.room(windows.LABELS, windows.LABEL_BYTES) // 2:
            self._settle()

    @property
    def sampled(self) -> Window:
        """The records that may be given the default label."""
        return self._records.members

    def teach(self, settings: LearningSettings, at: int) -> Taught:
        """Fill the windows and run the refits. The history is put before the first of the `at` records of a stream."""
        self._settle()
        too_young, defaults = self._add_defaults()
        learner, window, self._labelled = self._learner, self._labelled, Window()
        if not len(window):
            return Taught(0, 0, too_young, 0, 0)
        labels, weights = window.notes["label"], window.notes["weight"]
        weights = weights * (1 + self._dropped[labels] / np.bincount(labels, weights)[labels])
        shuffle = np.random.default_rng(0).permutation
        pool = self._records.thinned(POOL).members.records
        pool, self._records = pool.take(shuffle(len(pool))), Sample()
        if not at:
            learner.pool.start = -len(pool)
            learner.pool.add(pool, -len(pool))

        order = shuffle(len(window))
        spare = np.delete(order, np.unique(labels[order], return_index=True)[1])  # No class is held out whole.
        held_out = spare[len(spare) - min(int(HELD_OUT[0] * len(spare)), HELD_OUT[1]) :]
        first, later = order[~np.isin(order, held_out)], window.records.take(held_out)
        defaulted = int(np.isin(window.notes["position"], defaults).sum())
        self._learn(window.records, first, labels[first], weights[first], at - len(order), at)
        del window
        learner.adopt(learner.refit(at, settings)())

        labels, weights = labels[held_out], weights[held_out]
        served = np.zeros(len(later), int)
        learner.latest = score(learner.model, pool.take(slice(-64, None))).probabilities
        for rows in filter(len, np.array_split(np.arange(len(later)), UPDATES)):
            served[rows] = score(learner.model, later.take(rows)).served["label"]
            self._learn(later, rows, labels[rows], weights[rows], at - len(later) + rows[0], at)
        if len(later) > WORTH_A_REFIT * len(order):
            learner.adopt(learner.refit(at, settings)())
        # Or the stream would begin with a run of costly refits.
        learner.schedule.calm_since, learner.schedule.labels = at - len(order), 0
        settled = slice(len(later) // 2, None)  # The first half met stack weights that were still far off.
        labels, served, weights = labels[settled], served[settled], weights[settled]
        names = ["" if name is None else canonical(name) for name in learner.classes.names]
        error = float(np.average(served != labels, weights=weights)) if len(later) else 0
        outcomes = [(names[a], names[b], float(weight)) for a, b, weight in zip(labels, served, weights, strict=True)]
        return Taught(len(order), defaulted, too_young, len(outcomes), error, outcomes)

    def _learn(self, records: Records, rows: Array, labels: Array, weights: Array, position: int, at: int) -> None:
        names = self._learner.classes.names
        self._learner.receive(
            [
                JoinedLabel(records, row, names[label], 0, int(position) + n, weight=weight)
                for n, (row, label, weight) in enumerate(zip(rows.tolist(), labels, weights.tolist(), strict=True))
            ],
            at,
        )
        self._learner.update(at, frozen=False)

    def _number(self, label: Label) -> int:
        if (number := self._learner.classes.number(label)) is None:
            raise UserError(f"the labels have more than {MAX_CLASSES} classes; does `label` name a field of ids?")
        return number

    def _settle(self) -> None:
        """Keep each record's last label, and no more labels than fit: a random choice, thinning the commonest."""
        window, self._labelled, self._new = joined([self._labelled, *self._new]), Window(), []
        positions, labels = window.notes["position"], window.notes["label"]
        rows = len(window) - 1 - np.unique(positions[::-1], return_index=True)[1]
        rows = rows[with_views(window.records)[rows]]
        rows = rows[np.argsort(draws(positions[rows], Purpose.HISTORY))]
        kept = balanced(labels[rows], window.room(windows.LABELS, windows.LABEL_BYTES))
        dropped = np.delete(rows, kept)
        self._dropped += np.bincount(labels[dropped], window.notes["weight"][dropped], MAX_CLASSES)
        self._labelled = window.take(rows[kept])

    def _add_defaults(self) -> tuple[int, Array]:
        """Give silent records the default label. Returns the count of labels too young, and the positions given."""
        default, wait = self._settings.default, self._settings.default_after
        if default is None or wait is None:
            return 0, np.empty(0, int)
        sample = self._records.thinned(max(POOL, DEFAULTS_PER_LABEL * len(self._labelled)))
        silent = ~np.isin(sample.positions, self._answered)

        def young(records: Records) -> Array:
            return records.times > self._latest - wait.total_seconds()

        left_out = young(self._labelled.records) & (silent & young(sample.members.records)).any()
        if left_out.any():
            labels = self._labelled.notes["label"]
            self._dropped *= np.bincount(labels[~left_out], minlength=MAX_CLASSES)
            self._dropped /= np.maximum(np.bincount(labels, minlength=MAX_CLASSES), 1)
        rows = np.flatnonzero(silent & ~young(sample.members.records))
        notes = np.zeros(len(rows), NOTE)
        notes["position"], notes["weight"] = sample.members.notes["position"][rows], sample.weights[rows]
        notes["label"] = self._number(default)
        self._new = [Window(sample.members.records.take(rows), notes)]
        self._labelled = self._labelled.take(np.flatnonzero(~left_out))
        self._settle()
        return int(left_out.sum()), notes["position"]
