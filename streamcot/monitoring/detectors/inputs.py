"""Whether one view's inputs have moved: beyond their usual range, and beyond what known classes and entities explain.

While they are out of range, a figure that jumps away from its own latest values is a further change.
"""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct, field, structs

from streamcot.events.batch import Array, Records, concatenate
from streamcot.monitoring.alarms import NAMED, Finding, Moment, listed
from streamcot.monitoring.baseline import CALM, LAG, PERIOD, Baseline, beyond, fixed, slack, span
from streamcot.monitoring.check import Check
from streamcot.monitoring.detectors.entities import EntityDetector
from streamcot.monitoring.detectors.figures import (
    ASPECTS,
    GAPS,
    LEVEL,
    REPEATS,
    SIZE,
    by_aspect,
    describe,
    record_figures,
)
from streamcot.monitoring.groups import GroupMeans
from streamcot.scoring.typicality import ColumnStatistics, fit_statistics

WINDOW = 128  # records
SAMPLE = 256  # records that set the scale
MOST = 1024  # records of one check that are read, where they have entities
FLOOR = 0.3  # the least move that matters, in standard deviations or as a share of the records
ERRORS = 4.0  # so many standard errors are no move either
APART = 3.0  # a move that is this many times another is a change of its own
LATELY = 11  # checks
TREND = 4.0  # times the slack of their range, so that a steady trend or a wander is no jump
JUMP = 0.6  # log(1 + the step over its noise)


def _no_figures() -> Array:
    return np.zeros(1)


class InputDetector(Struct):
    key: str  # a `view_key`
    latest: Records = field(default_factory=Records)  # the last records that had the view, with that view alone
    served: Array = field(default_factory=lambda: np.empty(0, np.int16))  # their classes
    fresh: int = 0  # how many of them have not been measured
    statistics: ColumnStatistics | None = None
    baseline: Baseline = field(default_factory=Baseline)  # of the window's mean figures
    jumps: Baseline = field(default_factory=Baseline)  # of their steps away from `lately`
    lately: list[Array] = []  # the last checks' mean figures, since the last change
    classes: GroupMeans = field(default_factory=GroupMeans)
    known: int = 0  # how many classes there were when it was last in range
    entities: EntityDetector = field(default_factory=EntityDetector)
    excess: Array = field(default_factory=_no_figures)  # (figures,) of the latest change, where 1 is out of range
    before: Array = field(default_factory=_no_figures)  # (figures,) the means before it
    surprise: float = 0.0  # how far the figures are out of range, as far as that is news
    worst: float = 1.0  # the highest score in the period after the latest change
    explained: bool = False  # the window is out of range but for its classes, or has a class that is new
    steady: bool = False  # the columns that moved have come to rest
    noise: Array = field(default_factory=_no_figures)  # (figures,) their spread within a window, lately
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
        if not self.baseline.episode or self.baseline.learned is None or not self.lately:
            return False
        now, usual = (by_aspect(each)[REPEATS].min() for each in (self.lately[-1], self.baseline.learned[1]))
        return bool(usual < 1 - 2 * FLOOR < 1 - FLOOR < now)

    @property
    def ending(self) -> str:
        """Why it no longer counts as moved."""
        if self.explained:
            return "is explained by a known class or entity"
        learned = self.baseline.learned
        if self.lately and learned is not None and beyond(self.lately[-1], learned).max() > 2 * FLOOR:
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
        # Out of range, only a class that labels have named since can be learned: it is the news that moved the view.
        learned = (classes < len(check.learner.classes)) & (calm | (classes >= self.known))
        if not self.classes.full(classes):
            self.classes.learn(np.where(learned, self.classes.admit(classes, figures.shape[1]), -1), figures)
        if entities.any() and self.baseline.learned is not None:
            usual = self.baseline.learned.mean(0)
            given_class = (figures - self.classes.of(classes, usual) + usual)[entities > 0]
            self.entities.see(entities[entities > 0], given_class, check.now, check.names, harmful)
            new = self.entities.moved.keys() - moved
            if new and not self.baseline.episode and (not moved or len(self.lately) >= LATELY):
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
        """`figures` is (WINDOW, figures)."""
        baseline, weights = self.baseline, np.full(len(figures), 1 / len(figures), np.float32)
        means = weights @ figures
        # Shares never vary enough to raise their floor, and the distance is there to show records unlike the rest.
        scores, spreads = slice(GAPS * (len(means) // len(ASPECTS))), np.zeros_like(means)
        deviations = figures[:, scores] - means[scores]
        spreads[scores] = np.sqrt(weights @ np.square(deviations, out=deviations))
        floor = np.maximum(ERRORS / len(figures) ** 0.5 * spreads, FLOOR)
        raw = self.excess = baseline.excess(means, floor, now)
        self.before = means if baseline.learned is None else (baseline.learned[0] + baseline.learned[1]) / 2
        score = float(raw.max())
        if not (calm := score < CALM):  # Known entities may explain it, or they and known classes.
            margin = np.array([-floor, floor]) / 2
            by_entity = self.entities.usual.of(entities, self.before).mean(0) + margin
            by_class = span(by_entity, self.classes.of(classes, self.before).mean(0) + margin)
            raw, self.excess = (baseline.excess(means, floor, now, also) for also in (by_entity, by_class))
            drift = np.abs(means - (self.lately or [means])[-2 * LAG :][0]) / floor
            drift = by_aspect(drift)[LEVEL, by_aspect(self.excess)[LEVEL] >= 1]
            self.steady = not len(drift) or bool(np.median(drift) < CALM)
        earlier = self.lately[: 1 - LAG]
        steps = self._steps(means, spreads, floor, earlier)
        news = raw if calm else np.minimum(raw, self.jumps.excess(steps, JUMP, now))

        # What a class brings about, new or known, is no part of the view's own range.
        new = np.count_nonzero(classes.astype(np.int16) >= self.known) / len(classes)
        harmful, self.explained = harmful or bool(new > FLOOR), bool(new or score >= 1 > self.excess.max())
        began, surprise = baseline.episode, float(news.max())
        jumped = surprise >= (1 if self.surprise >= 1 else 2 if began else np.inf)
        grown = now.at - self.changed_at > PERIOD[0] and score > APART * self.worst
        own = means if calm else np.where((raw >= 1) & (self.excess < 1), self.before, means)
        baseline.see(own, self.excess, now, harmful)
        self.jumps.see(steps, news, now, harmful)
        self.lately, self.surprise = [*self.lately[1 - LATELY :], means], surprise
        if jumped and baseline.score < 1 and self._mix_changed():
            self.explained_at, self.lately = now.at, [means]
        elif jumped and (began or baseline.score < 1):
            baseline.episode, baseline.run = began or now, 0
            self._changed(news, np.mean(earlier, 0), now)
        elif baseline.score >= 1 and baseline.episode and (not began or grown):
            self._changed(self.excess, self.before, now)
        if now.at - self.changed_at <= PERIOD[0]:
            self.worst = max(self.worst, score)

    def _steps(self, means: Array, spreads: Array, floor: Array, earlier: list[Array]) -> Array:
        """How far each figure is from its earlier values. A level is held against its noise, not its usual range."""
        self.jumps = self.jumps if self.jumps.armed else fixed(1, len(means))
        unit = floor.copy()
        self.noise = self.noise + (spreads - self.noise) / min(len(self.lately) + 1, LATELY)
        if len(earlier) < LAG:
            return np.zeros_like(means)
        level = by_aspect(unit)[LEVEL]
        np.minimum(np.maximum(by_aspect(self.noise)[LEVEL], FLOOR / 100), level, out=level)
        lately = span(np.array(earlier))
        caution = (LATELY + 1 - LAG) / len(earlier)  # Few values understate their range.
        wander = slack(lately, unit)
        by_aspect(wander)[SIZE] += by_aspect(wander)[LEVEL]  # A level that drifts takes the size along.
        return np.log1p(beyond(means, lately) / (caution * (unit + TREND * wander)))

    def _mix_changed(self) -> bool:
        """Whether the window's predicted classes are not those of the one before it."""
        size = int(self.served.max()) + 2
        before, after = (np.bincount(part + 1, None, size) for part in np.array_split(self.served[-SAMPLE:], 2))
        return bool(np.abs(after - before).sum() / SAMPLE > FLOOR)

    def _changed(self, excess: Array, before: Array, now: Moment) -> None:
        self.excess, self.before, self.lately = excess, before, self.lately[-1:]
        self.changed_at, self.worst = now.at, 1.0
