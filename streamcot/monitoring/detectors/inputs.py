"""Whether one view's inputs have left their usual range, by more than known classes and entities explain."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct, field, structs

from streamcot.events.batch import Array, Records, concatenate
from streamcot.monitoring.alarms import NAMED, Finding, Moment, listed
from streamcot.monitoring.baseline import CALM, LAG, PERIOD, Baseline, beyond, span
from streamcot.monitoring.check import Check
from streamcot.monitoring.detectors.entities import EntityDetector
from streamcot.monitoring.detectors.figures import FLOOR, LEVEL, REPEATS, by_aspect, describe, moments, record_figures
from streamcot.monitoring.detectors.jumps import RECENT, JumpDetector
from streamcot.monitoring.groups import GroupMeans
from streamcot.scoring.typicality import ColumnStatistics, fit_statistics

WINDOW = 128  # records
SAMPLE = 256  # records that set the scale
MOST = 1024  # records of one check that are read, where they have entities
ERRORS = 4.0  # so many standard errors are no move, however far beyond FLOOR
APART = 3.0  # a move that is this many times another is a change of its own


def _no_figures() -> Array:
    return np.zeros(1)


class InputDetector(Struct):
    key: str  # a `view_key`
    latest: Records = field(default_factory=Records)  # the last records that had the view, with that view alone
    served: Array = field(default_factory=lambda: np.empty(0, np.int16))  # their classes
    fresh: int = 0  # how many of them have not been measured
    statistics: ColumnStatistics | None = None
    baseline: Baseline = field(default_factory=Baseline)  # of the window's mean figures
    jumps: JumpDetector = field(default_factory=JumpDetector)
    classes: GroupMeans = field(default_factory=GroupMeans)
    known: int = 0  # how many classes there were when it was last in range
    entities: EntityDetector = field(default_factory=EntityDetector)
    excess: Array = field(default_factory=_no_figures)  # (figures,) of the latest change, where 1 is out of range
    before: Array = field(default_factory=_no_figures)  # (figures,) the means before it
    worst: float = 1.0  # the highest score in the period after the latest change
    explained: bool = False  # the window is out of range but for its classes, or has a class that is new
    steady: bool = False  # the columns that moved have come to rest
    explained_at: int = 0  # the check that found the latest jump which a change of classes explains
    changed_at: int = 0  # the check that found the latest change
    distances: Array = field(default_factory=lambda: np.empty(0, np.float32))  # of the records last measured

    @property
    def moved(self) -> bool:
        return self.baseline.episode is not None or bool(self.entities.moved)

    @property
    def onset(self) -> int:
        """A position before the present episode."""
        entities = (moved.since.at - MOST for moved in self.entities.moved.values())
        return min([self.baseline.calm_at, *entities]) - WINDOW

    @property
    def stuck(self) -> bool:
        """Whether the whole view repeats itself, as it usually does not."""
        if not self.baseline.episode or self.baseline.learned is None or not self.jumps.recent:
            return False
        now, usual = (by_aspect(each)[REPEATS].min() for each in (self.jumps.recent[-1], self.baseline.learned[1]))
        return bool(usual < 1 - 2 * FLOOR < 1 - FLOOR < now)

    @property
    def ending(self) -> str:
        """Why it no longer counts as moved."""
        if self.explained:
            return "is explained by a known class or entity"
        learned = self.baseline.learned
        if self.jumps.recent and learned is not None and beyond(self.jumps.recent[-1], learned).max() > 2 * FLOOR:
            return "has been like this so long, or so often, that it is now usual"
        return "is back in its usual range"

    def renewed(self) -> "InputDetector":
        """One that takes the view as it is now for usual."""
        return InputDetector(self.key, self.latest, self.served, known=self.known)

    def forget_classes(self) -> None:
        self.classes, self.served, self.known = GroupMeans(), np.full_like(self.served, -1), 0

    def see(self, check: Check) -> None:
        self._take(check)
        if self.fresh < WINDOW // 4 or len(self.latest) < (WINDOW if self.statistics else SAMPLE):
            return
        fresh, self.fresh = min(self.fresh, len(self.latest)), 0
        self.statistics = self.statistics or fit_statistics(self.latest.views[self.key])
        rows = slice(-max(fresh if self.latest.entities.any() else 0, WINDOW), None)
        entities, classes = self.latest.entities[rows], self.served[rows].astype(np.uint64)
        figures = record_figures(self.statistics, self.latest.views[self.key].take(rows), entities)
        harmful, moved = check.excluded(self.key), set(self.entities.moved)
        self._judge(figures[-WINDOW:], classes[-WINDOW:], entities[-WINDOW:], check.now, harmful)

        figures, classes, entities = figures[-fresh:], classes[-fresh:], entities[-fresh:]
        self.distances = figures[:, -1].copy()
        if (calm := self.baseline.score < 1 and not self.baseline.episode) and not self.entities.moved:
            self.known = len(check.learner.classes)
        # Out of range, only a class that labels have named since can be learned: it is what moved the view.
        learned = (classes < len(check.learner.classes)) & (calm | (classes >= self.known))
        if not self.classes.full(classes):
            self.classes.learn(np.where(learned, self.classes.admit(classes, figures.shape[1]), -1), figures)
        if entities.any() and self.baseline.learned is not None:
            usual = self.baseline.learned.mean(0)
            given_class = (figures - self.classes.of(classes, usual) + usual)[entities > 0]
            self.entities.see(entities[entities > 0], given_class, check.now, check.names, harmful)
            new = self.entities.moved.keys() - moved
            if new and not self.baseline.episode and (not moved or len(self.jumps.recent) >= RECENT):
                self._changed(self.excess, self.before, check.now)

    def finding(self, subject: str, names: Mapping[int, str]) -> Finding:
        assert self.statistics is not None
        entities = sorted(self.entities.moved.items(), key=lambda item: (-item[1].since.at, item[0]))
        if entities and (not self.baseline.episode or entities[0][1].since.at > self.changed_at - SAMPLE):
            excess, before, after = self.entities.change(entities[0][0])
        else:  # The window may straddle the change, but its latest half does not.
            half = self.latest.take(slice(-WINDOW // 2, None))
            excess, before = self.excess, self.before
            after = record_figures(self.statistics, half.views[self.key], half.entities).mean(0)
        rows = self.latest.views[self.key].take(slice(-WINDOW, None))
        found = describe(self.statistics, rows, names, excess, before, after)
        named, more = [moved.name for _, moved in entities[:NAMED]], len(entities) - NAMED
        where = f" This is in {listed(named + [f'{more} more'] * (more > 0))}." if named else ""
        return structs.replace(found, message=f"{subject} {found.message}.{where}", entities=named)

    def _take(self, check: Check) -> None:
        records = check.scored.records
        rows, size = records.views[self.key], MOST if records.entities.any() else SAMPLE
        last = slice(-size, None) if rows.present.all() else np.flatnonzero(rows.present)[-size:]
        new = structs.replace(records, views={self.key: rows}).take(last)
        old = slice(max(len(self.latest) + len(new) - SAMPLE, 0), None)
        self.latest = new if len(new) >= SAMPLE else concatenate([self.latest.take(old), new])
        self.served = np.concatenate([self.served[old], check.scored.served["label"][last]])
        self.fresh, self.distances = self.fresh + len(new), self.distances[:0]

    def _judge(self, figures: Array, classes: Array, entities: Array, now: Moment, harmful: bool) -> None:
        """Test the window's means, and note a change. `figures` is (WINDOW, figures)."""
        baseline, jumps, (means, spreads) = self.baseline, self.jumps, moments(figures)
        floor = np.maximum(ERRORS / len(figures) ** 0.5 * spreads, FLOOR)
        raw = self.excess = baseline.excess(means, floor, now)
        self.before = means if baseline.learned is None else (baseline.learned[0] + baseline.learned[1]) / 2
        own = means  # without what the classes explain
        if raw.max() >= CALM:
            raw, self.excess = self._unexplained(means, floor, classes, entities, now)
            own = np.where((raw >= 1) & (self.excess < 1), self.before, means)
            drift = np.abs(means - (jumps.recent or [means])[-2 * LAG :][0]) / floor
            drift = by_aspect(drift)[LEVEL, by_aspect(self.excess)[LEVEL] >= 1]
            self.steady = not len(drift) or bool(np.median(drift) < CALM)

        # What a class brings about, new or known, is no part of the view's own range.
        score, new = float(raw.max()), np.count_nonzero(classes.astype(np.int16) >= self.known) / len(classes)
        harmful, self.explained = harmful or bool(new > FLOOR), bool(new or score >= 1 > self.excess.max())
        began, earlier = baseline.episode, jumps.earlier
        # A jump must show at two checks in a row, or be twice as large during an episode.
        least = 1 if jumps.score >= 1 else 2 if began else np.inf
        steps = jumps.see(means, spreads, floor, raw, now, harmful)
        baseline.see(own, self.excess, now, harmful)
        grown = now.at - self.changed_at > PERIOD[0] and score > APART * self.worst
        if jumps.score >= least and baseline.score < 1 and self._mix_changed():
            self.explained_at = now.at
            jumps.restart()
        elif jumps.score >= least and (began or baseline.score < 1):
            baseline.episode, baseline.run = began or now, 0
            self._changed(steps, np.mean(earlier, 0), now)
        elif baseline.score >= 1 and baseline.episode and (not began or grown):
            self._changed(self.excess, self.before, now)
        if now.at - self.changed_at <= PERIOD[0]:
            self.worst = max(self.worst, score)

    def _unexplained(self, means: Array, floor: Array, classes: Array, entities: Array, now: Moment) -> list[Array]:
        """The excess that is left given the window's entities, and given its entities and classes."""
        margin = np.array([-floor, floor]) / 2
        by_entity = self.entities.usual.of(entities, self.before).mean(0) + margin
        by_class = span(by_entity, self.classes.of(classes, self.before).mean(0) + margin)
        return [self.baseline.excess(means, floor, now, also) for also in (by_entity, by_class)]

    def _mix_changed(self) -> bool:
        """Whether the window's predicted classes are not those of the one before it."""
        size = int(self.served.max()) + 2
        before, after = (np.bincount(part + 1, None, size) for part in np.array_split(self.served[-SAMPLE:], 2))
        return bool(np.abs(after - before).sum() / SAMPLE > FLOOR)

    def _changed(self, excess: Array, before: Array, now: Moment) -> None:
        self.excess, self.before, self.changed_at, self.worst = excess, before, now.at, 1.0
        self.jumps.restart()
