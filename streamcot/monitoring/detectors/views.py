"""The views together: which of them are missing, have moved or disagree, and which an alarm can name."""

from statistics import fmean

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import view_name
from streamcot.monitoring import blame
from streamcot.monitoring.alarms import AlarmSet, Finding
from streamcot.monitoring.baseline import CALM, FOR_GOOD, LASTING, PERIOD, Baseline
from streamcot.monitoring.check import Check
from streamcot.monitoring.detectors.agreement import AgreementDetector
from streamcot.monitoring.detectors.inputs import APART, SAMPLE, InputDetector
from streamcot.monitoring.detectors.presence import PresenceDetector
from streamcot.monitoring.status import ViewStatus
from streamcot.settings.fields import MAX_VIEWS


class View(Struct):
    inputs: InputDetector
    presence: PresenceDetector = field(default_factory=PresenceDetector)
    former: InputDetector | None = None  # of the shape that it had, until the new one is usual
    seen_at: int = 0
    joint_shift: bool = False  # its latest change came with one in every other view
    weight: float = 1.0  # its mean weight
    benched_records: float = 0.0

    @property
    def key(self) -> str:
        return self.inputs.key

    @property
    def score(self) -> float:
        return self.inputs.baseline.score

    def recent_score(self, at: int) -> float:
        """How far it has moved just now."""
        episode = self.inputs.baseline.episode
        return self.score if not episode or at - episode.at < SAMPLE else self.inputs.jumps.score


class Views(Struct):
    by_name: dict[str, View] = {}
    agreement: AgreementDetector = field(default_factory=AgreementDetector)
    serving: list[str] = []  # those that come and are not benched
    refuted: str | None = None  # the one that the last check blamed for a disagreement

    @property
    def missing(self) -> list[str]:
        return [name for name, view in self.by_name.items() if view.presence.missing]

    @property
    def unsettled(self) -> bool:
        """Whether an episode may be about to start or end."""
        views = self.by_name.values()
        each = (
            view.presence.baseline.run or view.inputs.baseline.run or view.inputs.jumps.score >= 1 for view in views
        )
        return bool(self.agreement.baseline.run) or any(each)

    def steadier(self, name: str) -> list[str]:
        """The views in service that have moved far less than this one, or not at all."""
        limit = max(self.by_name[name].score / APART, 1)
        return [other for other in self.serving if other != name and self.by_name[other].score < limit]

    def see(self, check: Check, alarms: AlarmSet) -> None:
        self._watch_new(check, alarms)
        records, labels = check.scored.records, check.scored.view_labels
        for name, view in self.by_name.items():
            had = [rows.present for key, rows in records.views.items() if view_name(key) == name]
            view.presence.see(name, np.logical_or.reduce(had) if had else np.zeros(len(records), bool), alarms)
            if view.key in records.views:
                view.seen_at = check.now.at
                view.benched_records += (1 - view.weight) * len(records)
                view.inputs.see(check)
        views = self.by_name.items()
        self.serving = [name for name, view in views if view.presence.share and view.key not in check.learner.benched]
        suspect = [name for name, view in views if check.excluded(view.key) or view.recent_score(check.now.at) >= 1]
        self.agreement.see({name: labels[view.key] for name, view in views if view.key in labels}, suspect)
        self._alarm_inputs(check, alarms)
        self._alarm_agreement(check, alarms)

    def accept(self, name: str, alarms: AlarmSet, why: str) -> None:
        """Take a view as it is now for usual."""
        view = self.by_name[name]
        view.inputs, view.former, view.joint_shift = view.inputs.renewed(), None, False
        if view.presence.missing:
            view.presence.baseline = Baseline()
        for alarm in alarms.standing:
            alarms.clear(alarm.kind, name, why)

    def status(self) -> dict[str, ViewStatus]:
        statuses = {}
        for name, view in self.by_name.items():
            pairs = self.agreement.of(name, self.serving) if view.presence.share else []
            disagreement = fmean(1 - pair.level for pair in pairs) if pairs else None
            drift = view.score if view.inputs.baseline.armed else None
            statuses[name] = ViewStatus(
                view.presence.share, disagreement, drift, view.weight == 0, view.weight, round(view.benched_records)
            )
        return statuses

    def _watch_new(self, check: Check, alarms: AlarmSet) -> None:
        """Begin to watch the views that are new, or that now come only in another shape."""
        keys = check.scored.records.views
        for key in sorted(keys.keys() - {view.key for view in self.by_name.values()}):
            name = view_name(key)
            view = self.by_name.setdefault(name, View(InputDetector(key), seen_at=check.now.at))
            if view.key in keys:
                continue
            if view.former and view.former.key == key:
                view.inputs, view.former = view.former, None
                alarms.clear("input", name, f'View "{name}" has its old shape again.')
                continue
            before, after = (each.partition(":")[0] for each in (view.key, key))
            view.inputs, view.former = (
                InputDetector(key),
                view.former or (view.inputs if view.inputs.statistics else None),
            )
            if view.former:
                alarms.raise_("input", name, Finding(1, f'View "{name}" changed shape from {before} to {after}.'))
        self.by_name = dict(sorted(self.by_name.items()))
        for name in sorted(self.by_name, key=lambda name: -self.by_name[name].seen_at)[MAX_VIEWS:]:
            self.accept(name, alarms, f'View "{name}" is no longer watched.')
            self.agreement.forget([name])
            del self.by_name[name]

    def _alarm_inputs(self, check: Check, alarms: AlarmSet) -> None:
        """A view is named if another stayed still. If all moved at once, one alarm without a view stands for all."""
        at = check.now.at
        for name, view in sorted(self.by_name.items(), key=lambda item: -item[1].recent_score(at)):
            inputs, peers = view.inputs, [self.by_name[other] for other in self.serving if other != name]
            changed, named = inputs.changed_at == at, alarms.find("input", name)
            if changed:
                own, *others = (
                    each.recent_score(at) if view.recent_score(at) >= 1 else each.score for each in (view, *peers)
                )
                view.joint_shift = bool(inputs.baseline.episode) and min(others, default=0) >= max(own / APART, CALM)
            elif view.joint_shift and inputs.jumps.recent and not named:  # It may since have moved far more than they.
                changed = view.score >= APART * max(min([peer.score for peer in peers] or [0]), 1)
                view.joint_shift = not changed
            view.joint_shift &= inputs.moved
            unreported = (changed and view.recent_score(at) >= 1) or not alarms.find("input")
            if view.joint_shift and inputs.jumps.recent and unreported and alarms.may_repeat:
                alarms.raise_("input", None, inputs.finding(f'All views moved together. "{name}"', check.names))
            elif changed and not view.joint_shift:
                alarms.raise_("input", name, inputs.finding(f'View "{name}"', check.names))
            elif named and named.entities and inputs.entities.moved and at - named.at < PERIOD[0]:
                alarms.refresh(named, inputs.finding("", check.names))  # An entity's moving mean takes a while.
            elif view.former and inputs.baseline.armed and not check.excluded(view.key):
                self.accept(name, alarms, f'View "{name}" is learned in its new shape.')
            elif not (inputs.moved or view.former or check.excluded(view.key)):
                alarms.clear("input", name, f'View "{name}" {inputs.ending}.')
        if not any(view.joint_shift for view in self.by_name.values()):
            alarms.clear("input", None, "The views no longer stand out together.")

    def _alarm_agreement(self, check: Check, alarms: AlarmSet) -> None:
        agreement, why, self.refuted = self.agreement, "The views in service agree again.", None
        views = [name for name in self.serving if not check.excluded(self.by_name[name].key)]
        agreement.judge(views, check.now)
        if agreement.baseline.lasted(check.now, *FOR_GOOD):
            agreement.forget(views)
            why = "The views have differed for so long that this is now usual."
        standing = [alarm.view for alarm in alarms.standing if alarm.kind == "agreement"]
        if agreement.baseline.episode is None:
            for name in standing:
                if name is None or not check.excluded(self.by_name[name].key):
                    alarms.clear("agreement", name, why)
        elif agreement.baseline.score >= 1 and not any(name in views for name in standing):
            if blamed := self._blame(views, check, alarms):
                alarms.clear("agreement", None, f'The disagreement is traced to view "{blamed}".')
            self.refuted = blamed
            # One cause gets one alarm.
            if not alarms.find("input", blamed) and (blamed or None not in standing):
                alarms.raise_("agreement", blamed, agreement.finding(views, blamed))

    def _blame(self, views: list[str], check: Check, alarms: AlarmSet) -> str | None:
        """Of views that disagree, the one that its inputs, the other views or the labels speak against."""
        for name in views:
            recent = check.now.at - self.by_name[name].inputs.changed_at < LASTING[0]
            if recent and alarms.find("input", name) and self.steadier(name):
                return name
        if odd := blame.odd_view(self.agreement, views):
            return odd
        worst = blame.refuted(self.log_odds(check))
        return worst and view_name(worst)

    def log_odds(self, check: Check) -> dict[str, float]:
        """That each view in service is still right, from the labels since they began to disagree."""
        keys = [self.by_name[name].key for name in self.serving]
        return blame.log_odds(check.learner.prequential, keys, self.agreement.baseline.calm_at)
