"""The views together: which of them moved, which is to blame, and which sit out."""

from collections.abc import Collection
from statistics import fmean

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import view_name
from streamcot.learning.commands import EARLIEST
from streamcot.monitoring.agreement import WINDOW, Agreement
from streamcot.monitoring.alarms import Finding, Moment
from streamcot.monitoring.blame import soundness
from streamcot.monitoring.check import Check
from streamcot.monitoring.drift import Drift
from streamcot.monitoring.envelope import FIRST_WEEK, FOR_GOOD, LASTING, Envelope
from streamcot.monitoring.status import ViewStatus
from streamcot.monitoring.view import GROSS, View
from streamcot.settings.fields import MAX_VIEWS

HARM = 0.6  # a view that moved is harmed once its agreement has made this much of the fall that raises an alarm
STIRRED = 0.6  # a score that a view at rest seldom reaches
PATIENCE, WANDERING_PATIENCE = 3, 8  # looks that a disagreement must last; a stream that wanders has brief ones
SURE = 2.5  # log odds


class Views(Struct):
    by_name: dict[str, View] = {}
    agreement: Agreement = field(default_factory=Agreement)
    discord: Envelope = field(default_factory=lambda: Envelope(learns=False))  # of the worst fall
    broken: dict[str, int] = {}  # those found to be so at the last check, and since when
    swayed: bool = False  # all views have moved together before
    troubled_at: int = 0  # the last look at which a view's trouble may have swayed the predictions

    @property
    def serving(self) -> list[str]:
        return [name for name, view in self.by_name.items() if not view.benched and view.presence.share]

    @property
    def missing(self) -> list[str]:
        return [name for name, view in self.by_name.items() if view.presence.missing]

    @property
    def wander(self) -> bool:
        return any(view.drift.wanders for view in self.by_name.values())

    @property
    def restless(self) -> bool:
        """Whether an episode may be about to start or end."""
        views = self.by_name.values()
        return bool(self.discord.run) or any(view.presence.envelope.run or view.drift.envelope.run for view in views)

    def watch(self, check: Check, mended: Collection[str]) -> None:
        self.broken = {}
        self._meet(check)
        missing, wander, said = self.missing, self.wander, check.scored.view_labels
        for view in self.by_name.values():
            view.watch(check, wander)
        if missing != self.missing:
            self.troubled_at = check.now.at
        troubled = [name for name, view in self.by_name.items() if view.benched or (view.score >= 1 and not wander)]
        self.agreement.see({name: said[v.key] for name, v in self.by_name.items() if v.key in said}, troubled)
        if check.board.standing or any(view.moved for view in self.by_name.values()):
            self._watch_inputs(check, mended)
        self._watch_agreement(check)

    def one_is_broken(self, check: Check) -> bool:
        """Whether the views disagree, and labels bear out one of them."""
        return self.discord.episode is not None and max(self._soundness(check).values(), default=0) > 0

    def status(self) -> dict[str, ViewStatus]:
        serving, statuses = self.serving, {}
        for name, view in self.by_name.items():
            pairs = self.agreement.of(name, serving) if view.presence.share else []
            disagreement = fmean(1 - pair.level for pair in pairs) if pairs else None
            drift = view.score if view.drift.armed else None
            statuses[name] = ViewStatus(view.presence.share, disagreement, drift, view.benched)
        return statuses

    def _meet(self, check: Check) -> None:
        """Begin to watch the views that are new, or new in shape."""
        views, watched = check.scored.records.views, {view.key for view in self.by_name.values()}
        if watched.issuperset(views):
            return
        by_last_record = sorted(views, key=lambda key: (-views[key].present[::-1].argmax(), key))
        for name, key in {view_name(key): key for key in by_last_record}.items():
            if key not in watched:
                self._replace(View(name, Drift(key), seen_at=check.now.at), check)
        self.by_name = dict(sorted(self.by_name.items()))
        for name in sorted(self.by_name, key=lambda name: -self.by_name[name].seen_at)[MAX_VIEWS:]:
            del self.by_name[name]
            self.agreement.forget([name])
            for alarm in check.board.standing:
                check.board.clear(alarm.kind, name, f'View "{name}" is no longer watched.')

    def _replace(self, view: View, check: Check) -> None:
        known, self.by_name[view.name] = self.by_name.get(view.name), view
        if known is None or not (known.drift.ruler or known.reshaped):
            return
        if known.reshaped and view.key in check.learner.labelled.records.views:
            check.board.clear("input", view.name, f'View "{view.name}" has its old shape again.')
            return
        before, after = (key.partition(":")[0] for key in (known.key, view.key))
        message = f'View "{view.name}" changed shape from {before} to {after}, and is learned anew.'
        check.board.sound("input", view.name, Finding(1, message))
        self.troubled_at, view.reshaped = check.now.at, True
        if check.repair and len(self.serving) > 1:
            view.benched, self.broken[view.name] = True, EARLIEST

    def _watch_inputs(self, check: Check, mended: Collection[str]) -> None:
        now, board, serving = check.now, check.board, [self.by_name[name] for name in self.serving]
        together = self._together()
        for view in serving:
            why = "is learned in its new shape" if view.reshaped else "is back in its usual range"
            if view.drift.envelope.lasted(now, *LASTING):
                view.settle(now, widen=self.wander or self.swayed, mended=view.name in mended)
                why = "has stayed where it moved to, which is now usual"
            if not view.moved:
                view.reshaped &= not view.drift.armed
                if not view.reshaped:
                    board.clear("input", view.name, f'View "{view.name}" {why}.')
            elif together:
                self.swayed = view.along = True
                if not any(board.find("input", name) for name in [None, *self.serving]):
                    finding = view.drift.finding(f'All views moved together. "{view.name}"', now, check.names)
                    board.sound("input", None, finding)
            else:
                harmed = self._harmed(view, now)
                if (harmed or not board.find("input")) and not board.find("input", view.name):
                    board.sound("input", view.name, view.drift.finding(f'View "{view.name}"', now, check.names))
                if harmed:
                    self._bench(view, view.drift.envelope.calm_at, check)
        if not any(view.moved for view in serving):
            board.clear("input", None, "The views have settled.")

    def _together(self) -> bool:
        """Whether the world moved, not a view: all views did, or most did and none of them far."""
        scores = sorted(self.by_name[name].score for name in self.serving)
        if len(scores) < 2:
            return False
        most = scores[(len(scores) - 1) // 2] >= 1 and scores[-1] < GROSS
        return most or scores[0] >= max(STIRRED, min(1, scores[-1] / 3))

    def steady(self) -> list[str]:
        return [name for name in self.serving if self.by_name[name].score < 1]

    def _harmed(self, view: View, now: Moment) -> bool:
        """Whether a view that moved has also fallen out with those that did not."""
        pairs = self.agreement.of(view.name, self.steady())
        if view.score < 1 or view.along or not pairs:
            return False
        fall = fmean(pair.fall for pair in pairs)
        if self.wander or self.swayed:  # Here the view that moved may be the only one with the news.
            plain = view.score >= GROSS or view.drift.envelope.age(now) >= FIRST_WEEK  # no cycle explains it
            return fall >= 1 and plain and all(pair.related for pair in pairs)
        return fall >= HARM or all(pair.parted for pair in pairs)

    def _watch_agreement(self, check: Check) -> None:
        now, board, serving, discord = check.now, check.board, self.serving, self.discord
        fall = max((self.agreement.fall(name, serving) for name in serving), default=0.0)
        discord.patience = WANDERING_PATIENCE if self.wander and discord.age(now) < FIRST_WEEK else PATIENCE
        discord.see(np.array([max(fall, 0.0)]), 1.0, now, self.wander or self.swayed)
        # A milder fall may come of a shift toward classes that are hard to tell apart.
        if discord.score >= 1 and min(pair.recovery for pair in self.agreement.among(serving)) < 0.4:
            self.troubled_at = now.at
        why = "The views in service agree again."
        if discord.lasted(now, *FOR_GOOD):
            discord.end(usual=False)
            self.agreement.forget(serving)
            why = "The views have differed for so long that this is now usual."
        standing = [alarm.view for alarm in board.standing if alarm.kind == "agreement"]
        if discord.episode is None:
            for name in standing:
                if name is None or not self.by_name[name].benched:
                    board.clear("agreement", name, why)
        elif discord.score >= 1:
            blamed = None if self._together() else self._blame(check)
            if blamed is not None:
                board.clear("agreement", None, f'The disagreement is traced to view "{blamed}".')
                board.sound("agreement", blamed, self.agreement.finding(serving, blamed))
                self._bench(self.by_name[blamed], discord.calm_at, check)
            elif not any(name in serving for name in standing):
                board.sound("agreement", None, self.agreement.finding(serving, None))

    def _blame(self, check: Check) -> str | None:
        """Of views that disagree, the one that its inputs, the other views or the labels speak against."""
        serving = self.serving
        if harmed := [name for name in serving if self._harmed(self.by_name[name], check.now)]:
            return harmed[0]
        if len(serving) > 2 and (odd := self.agreement.odd_one(serving)):
            return odd
        odds = self._soundness(check)
        worst = min(odds, key=odds.__getitem__)
        return view_name(worst) if odds[worst] < -SURE and max(odds.values()) > SURE else None

    def _soundness(self, check: Check) -> dict[str, float]:
        keys = [self.by_name[name].key for name in self.serving]
        return soundness(check.learner.prequential, keys, self.discord.calm_at)

    def _bench(self, view: View, calm_at: int, check: Check) -> None:
        if check.repair:
            view.benched, self.broken[view.name] = True, calm_at - WINDOW
            self.discord.end(usual=False)
