"""The monitor: windowed statistics in, alarms and repairs out."""

from collections.abc import Mapping
from math import isfinite

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array, Records, view_name
from streamcot.learning.learner import Learner, Verdict
from streamcot.monitoring.accuracy import Accuracy, tabled
from streamcot.monitoring.agreement import HARM, Agreement
from streamcot.monitoring.alarms import Alarm, Board, Finding, Moment, listed
from streamcot.monitoring.drift import WINDOW, Drift
from streamcot.monitoring.envelope import CALM, DAY, QUIET_LOOKS
from streamcot.monitoring.errors import Errors
from streamcot.monitoring.healing import soundness
from streamcot.monitoring.mix import WINDOW as MIX_WINDOW
from streamcot.monitoring.mix import Mix
from streamcot.monitoring.status import MonitorStatus, ViewStatus
from streamcot.monitoring.views import View
from streamcot.scoring.scorer import TILE, Digest
from streamcot.settings.fields import MAX_VIEWS
from streamcot.settings.monitoring import MonitoringSettings

LONGEST_STRIDE = 1024  # records
LONGEST_WAIT = 60.0  # seconds of event time that a stride may span
HARMLESS = 3000, 3 * DAY  # a change that does no harm for so many records and seconds is usual; a weekend is shorter
GONE = 100_000, 7 * DAY  # the same for a view that is missing
SURE = 5.0  # log odds


class Monitor(Struct):
    now: Moment = field(default_factory=Moment)
    pace: float = 0.0  # seconds a record
    stirred_at: int = 0  # the last look at which something seemed odd
    troubled_at: int = 0  # and at which a view's trouble may have swayed the predictions
    views: dict[str, View] = {}  # by name
    agreement: Agreement = field(default_factory=Agreement)
    agreed_at: int = 0  # the last look at which the serving views agreed as usual
    discord: int = 0  # looks in a row at which they did not; if negative, at which they did
    mix: Mix = field(default_factory=Mix)
    accuracy: Accuracy = field(default_factory=Accuracy)
    errors: Errors = field(default_factory=Errors)
    board: Board = field(default_factory=Board)
    classes: list[str] = []

    @property
    def estimated_accuracy(self) -> float | None:
        return self.accuracy.estimate

    def stride(self, at: int) -> int:
        """How many records may pass before the next look: more on a stream that is long, quick and calm."""
        records = min(LONGEST_STRIDE, at // 128, (at - self.stirred_at) // 2, LONGEST_WAIT / max(self.pace, 1e-9))
        return max(1, int(records) // TILE) * TILE

    def observe(
        self,
        at: int,
        digest: Digest,
        verdicts: list[Verdict],
        learner: Learner,
        names: Mapping[int, str],
        settings: MonitoringSettings,
    ) -> list[Alarm]:
        """Take in the records, and the labels, that came since the last look; `at` records have been read."""
        labels, repair = tabled(verdicts), settings.self_repair
        self._tick(at, digest.records.times)
        self.classes += [str(name) for name in learner.classes.names[len(self.classes) :]]
        self._meet(digest.records, repair)
        self._watch_presence(digest.records, learner, repair)
        self._watch_agreement(digest, learner, repair)
        self._watch_inputs(names, repair)
        self._tend(labels["position"], learner, repair)
        self._watch_mix(digest, learner)
        self._watch_errors(digest, labels, learner, repair)
        envelopes = [self.mix.envelope, *(e for v in self.views.values() for e in (v.presence, v.drift.envelope))]
        if self.discord > 0 or self.board.changes or any(envelope.run for envelope in envelopes):
            self.stirred_at = at
        return self.board.news()

    def status(self) -> MonitorStatus:
        accuracy, estimate, serving = self.accuracy, self.accuracy.estimate, self._serving()
        precision, recall = (
            {self.classes[c]: share for c, share in accuracy.by_class(side).items()} for side in ("served", "label")
        )
        views = {
            name: ViewStatus(
                view.share,
                self.agreement.disagreement(name, serving) if view.share else None,
                view.drift.envelope.score if view.drift.envelope.looks else None,
                view.bench is not None,
            )
            for name, view in self.views.items()
        }
        interval = None if estimate is None else (max(estimate - accuracy.margin, 0), min(estimate + accuracy.margin, 1))
        return MonitorStatus(
            views=views,
            alarms=self.board.standing,
            accuracy=accuracy.share_right("served"),
            twin_accuracy=accuracy.share_right("twin"),
            estimated_accuracy=estimate,
            estimated_interval=interval,
            balanced_accuracy=sum(recall.values()) / len(recall) if recall else None,
            precision=precision,
            recall=recall,
            only_class=self.classes[0] if len(self.classes) == 1 else None,
        )

    def _tick(self, at: int, times: Array) -> None:
        latest = sorted(filter(isfinite, times[-5:].tolist()))  # their median, since any one clock may be wrong
        now = Moment(at, latest[len(latest) // 2] if latest else None)
        self.now, self.pace = now, max(now.seconds_since(self.now) or 0.0, 0.0) / (at - self.now.at)

    def _serving(self) -> list[str]:
        return [name for name, view in self.views.items() if view.bench is None and view.share]

    def _meet(self, records: Records, repair: bool) -> None:
        """Begin to watch the views that are new, or new in shape."""
        last = {key: len(records) - rows.present[::-1].argmax() for key, rows in records.views.items()}
        for name, key in {view_name(key): key for key in sorted(last, key=lambda key: (last[key], key))}.items():
            known = self.views.get(name)
            if known is not None and known.key == key:
                continue
            view = self.views[name] = View(Drift(key), share=1.0, seen_at=self.now.at)
            if known is None or known.drift.ruler is None and known.bench is None:
                continue
            before, after = (shape.partition(":")[0] for shape in (known.key, key))
            message = f'View "{name}" changed shape from {before} to {after}, and is learned anew.'
            self.board.sound(self.now, "input", name, Finding(1, message))
            self.troubled_at = view.reshaped_at = self.now.at
            if repair and len(self._serving()) > 1:
                view.sit_out(0, self.now.at, moved=True)
        self.views = dict(sorted(self.views.items()))
        while len(self.views) > MAX_VIEWS:
            idlest = min(self.views, key=lambda name: self.views[name].seen_at)
            del self.views[idlest]
            self.agreement.forget([idlest])
            for alarm in self.board.standing:
                self.board.clear(self.now, alarm.kind, idlest, f'View "{idlest}" is no longer watched.')

    def _watch_presence(self, records: Records, learner: Learner, repair: bool) -> None:
        for name, view in self.views.items():
            was_missing, why = view.missing, "is back"
            view.see(records, self.now)
            if view.presence.lasted(self.now, *GONE):
                view.presence.end(usual=True)
                why = "has been missing for so long that this is now usual"
            if view.missing != was_missing:
                self.troubled_at = self.now.at
                learner.shaken |= repair
                self.board.clear(self.now, "missing", name, f'View "{name}" {why}.')
                if view.missing:
                    self.board.sound(self.now, "missing", name, view.absence(name))

    def _watch_agreement(self, digest: Digest, learner: Learner, repair: bool) -> None:
        now, serving = self.now, self._serving()
        labels = {name: digest.view_labels[v.key] for name, v in self.views.items() if v.key in digest.view_labels}
        troubled = [name for name, view in self.views.items() if view.bench or view.drift.envelope.score >= 1]
        self.agreement.see(labels, now.at, troubled)
        fall = max((self.agreement.fall(name, serving) for name in serving), default=0.0)
        if fall < CALM:
            self.agreed_at, self.discord = now.at, min(self.discord, 0) - 1
        elif fall >= 1:
            self.troubled_at, self.discord = now.at, max(self.discord, 0) + 1
        elif self.discord < 2:
            self.discord = 0
        standing = [alarm for alarm in self.board.standing if alarm.kind == "agreement"]
        for alarm in standing:
            if self.discord <= -QUIET_LOOKS and not any(v.bench and not v.moved for v in self.views.values()):
                self.board.clear(now, "agreement", alarm.view, "The views agree again.")
            elif self.discord > 0 and now.outlasts(Moment(alarm.at, alarm.time), *GONE):
                self.board.clear(now, "agreement", alarm.view, "The views have differed for so long that this is now usual.")
                self.agreement.forget(serving)
                self.discord = 0
        moved = [name for name in serving if self.views[name].drift.envelope.score >= 1]
        if self.discord < 3 or fall < 1 or (repair and 0 < len(moved) < len(serving) and self.discord < 6):
            return  # Where inputs moved, they tell more.
        blamed = None if len(moved) == len(serving) else self._blame(serving, learner)
        if not any(alarm.view in (None, blamed) or blamed is None for alarm in standing):
            self.board.sound(now, "agreement", blamed, self._discord(serving, blamed))
        if blamed is not None and repair:
            self.views[blamed].sit_out(self.agreed_at - WINDOW - len(digest.served), now.at, moved=False)
            self.discord = 0

    def _blame(self, serving: list[str], learner: Learner) -> str | None:
        """Of views that disagree, the one that the others or the labels speak against."""
        if len(serving) > 2:
            return self.agreement.odd_one(serving)
        odds = soundness(learner, [self.views[name].key for name in serving], self.agreed_at)
        worst, best = sorted(odds, key=odds.__getitem__)
        return view_name(worst) if odds[worst] < -SURE / 2 and odds[best] > SURE / 2 else None

    def _discord(self, serving: list[str], blamed: str | None) -> Finding:
        """Its effect is the fall in the share of records on which the views agree."""
        pair = max(self.agreement.of(blamed, serving) if blamed else self.agreement.among(serving), key=lambda p: p.fall)
        views = listed([f'"{name}"' for name in pair.views])
        message = f"Views {views} agree on {pair.level:.0%} of the latest records; they usually do on {pair.usual:.0%}."
        return Finding(pair.usual - pair.level, message, list(pair.views))

    def _watch_inputs(self, names: Mapping[int, str], repair: bool) -> None:
        now, serving = self.now, self._serving()
        scores = {name: self.views[name].drift.envelope.score for name in serving}
        together = len(serving) > 1 and min(scores.values()) >= min(1, max(scores.values()) / 3) and min(scores.values()) >= CALM
        for name in serving:
            view, why = self.views[name], "is back in its usual range"
            harmed = self.agreement.fall(name, serving) >= HARM
            if view.drift.envelope.lasted(now, *HARMLESS):
                view.drift.envelope.end(usual=True)
                why = "has stayed where it moved to, which is now usual"
            if not view.moved:
                if view.reshaped_at is None or view.drift.envelope.looks > QUIET_LOOKS:
                    self.board.clear(now, "input", name, f'View "{name}" {"is learned" if view.reshaped_at else why}.')
                    view.reshaped_at = None
                continue
            if together:
                if not any(alarm.kind == "input" and alarm.view in (None, *serving) for alarm in self.board.standing):
                    self.board.sound(now, "input", None, view.drift.finding(f'All views moved together. "{name}"', now, names))
                continue
            steady = [peer for peer in self._serving() if scores[peer] < 1]
            harmed = harmed and scores[name] >= 1 and self.agreement.fall(name, steady) >= HARM
            if (harmed or not self.board.find("input", None)) and not self.board.find("input", name):
                self.board.sound(now, "input", name, view.drift.finding(f'View "{name}"', now, names))
            if harmed and repair:
                view.sit_out(view.calm_at - WINDOW, now.at, moved=True)
                self.discord = 0
        if not any(self.views[name].moved for name in self._serving()):
            self.board.clear(now, "input", None, "The views have settled.")

    def _tend(self, positions: Array, learner: Learner, repair: bool) -> None:
        """Teach the benched views, and let back those that have learned or that cannot be spared."""
        for name, view in self.views.items():
            if repair and view.outdated[1]:
                view.screen(positions, learner)
            if view.bench is None:
                continue
            serving = self._serving()
            if not repair or (view.share and not serving):
                view.bench = None
            elif view.share and view.key in learner.benched:
                if view.heal(self.now.at, learner, self.agreement.recovery(name, serving)):
                    self._readmit(name, view)
        benched = sorted(view.key for view in self.views.values() if view.bench)
        if benched != learner.benched:
            learner.bench(benched)
            self.errors.mended(self.now.at)
            self.troubled_at = self.now.at

    def _readmit(self, name: str, view: View) -> None:
        if view.bench and view.bench.changed:
            view.drift, view.reshaped_at = Drift(view.key), None
            self.agreement.forget([name])
        view.bench = None
        for kind in ("input", "agreement"):
            self.board.clear(self.now, kind, name, f'View "{name}" agrees with the others again, and is back in service.')

    def _watch_mix(self, digest: Digest, learner: Learner) -> None:
        now, mix, why = self.now, self.mix, "The mix of classes is as it was."
        if self.troubled_at and now.at - self.troubled_at < MIX_WINDOW + WINDOW:
            mix.round = -1
            mix.envelope.run = 0
            return
        mix.see(digest.served["label"], now, learner, [name for name, view in self.views.items() if view.missing])
        if mix.envelope.lasted(now, *HARMLESS):
            mix.restart(now.at - HARMLESS[0] // 2)
            why = "The mix of classes has stayed as it is, which is now usual."
        if mix.envelope.episode is None:
            self.board.clear(now, "prior", None, why)
        elif not self.board.find("prior", None):
            self.board.sound(now, "prior", None, mix.finding(self.classes))

    def _watch_errors(self, digest: Digest, labels: Array, learner: Learner, repair: bool) -> None:
        now, errors = self.now, self.errors
        self.accuracy.see(digest.served, labels, now.at)
        if not len(labels):
            return
        errors.see(labels[labels["audit"]] if self.accuracy.audited else labels)
        if errors.onset is None or not len(errors.suspect):
            return
        if not self.board.find("error", None):
            self.board.sound(now, "error", None, errors.finding(self.classes))
        if why := errors.ending():
            self.board.clear(now, "error", None, why)
            errors.end()
        elif repair and self.troubled_at < errors.onset and errors.outdated(len(self.classes)):
            learner.forget(errors.onset)
            errors.mended(now.at)
            self.agreement.forget(self.views)
            self.troubled_at = now.at
