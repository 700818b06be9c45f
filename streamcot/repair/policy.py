"""The only place that turns what the monitor finds into commands for the learner."""

from msgspec import Struct, field

from streamcot.learning.commands import EARLIEST, Command, DropRows, ExcludeViews, Refit, RemapRows, among
from streamcot.monitoring.check import Check
from streamcot.monitoring.detectors.inputs import WINDOW
from streamcot.monitoring.monitor import Monitor
from streamcot.repair.concept_change import Forgetting
from streamcot.repair.recovery import REMAP_RECORDS, Recovery


class Outdated(Struct):
    """The positions at which a view's rows were last dropped or remapped. A late label must not bring one back."""

    start: int
    stop: int
    late: list[int] = []  # the positions of such labels


class Repair(Struct):
    recoveries: dict[str, Recovery] = {}  # by view key
    outdated: dict[str, Outdated] = {}
    missing: list[str] = []
    merged: int = 0  # how many classes were merged into others
    forgetting: Forgetting = field(default_factory=Forgetting)

    def respond(self, check: Check, monitor: Monitor) -> list[Command]:
        views, commands = monitor.views, list[Command]()
        if self.missing != views.missing:
            self.missing = views.missing
            commands.append(Refit())
        if (merged := check.learner.classes.count(None)) != self.merged:  # The labels set aside have old numbers.
            self.merged, self.forgetting = merged, Forgetting()
        keys = {view.key for view in views.by_name.values()}
        self.recoveries = {key: each for key, each in self.recoveries.items() if key in keys}
        self.outdated = {key: each for key, each in self.outdated.items() if key in keys}
        for name in views.by_name:
            commands += self._record_edited_ranges(self._step_recovery(check, monitor, name))
        if commands := commands + self._exclusions(check, monitor):
            monitor.model_repaired()
            self.forgetting = Forgetting()  # The labels that it has set aside would not be remapped.
        return (commands or self._answer_errors(check, monitor)) + self._drop_late_rows(check)

    def accept(self, check: Check, monitor: Monitor, name: str) -> list[Command]:
        """A person says that a view is meant to be as it is: remap its old rows if that helps, and let it serve."""
        recovery = self.recoveries.pop(monitor.views.by_name[name].key, None)
        commands = self._record_edited_ranges(recovery.remap(check, monitor.views, accepted=True)) if recovery else []
        self.forgetting = Forgetting() if commands else self.forgetting
        return commands + self._exclusions(check, monitor)

    def cease(self, check: Check, monitor: Monitor) -> list[Command]:
        """With self-repair turned off, every view has its full weight."""
        self.recoveries = {}
        return self._exclusions(check, monitor)

    def _step_recovery(self, check: Check, monitor: Monitor, name: str) -> list[Command]:
        views, alarms, at = monitor.views, monitor.alarms, check.now.at
        view, recovery = views.by_name[name], self.recoveries.get(views.by_name[name].key)
        accused = alarms.find("agreement", name) or (alarms.find("input", name) and (view.inputs.moved or view.former))
        if accused and recovery is None:
            onset = view.inputs.onset if view.inputs.moved else views.agreement.baseline.calm_at - WINDOW
            recovery = Recovery(name, EARLIEST if view.former else onset, at + REMAP_RECORDS, view.inputs.known)
        elif recovery and view.inputs.changed_at == at and not check.excluded(view.key):
            # The first change did no harm, so the rows since then are sound.
            recovery = Recovery(
                name, max(at - 2 * WINDOW, recovery.onset), at + REMAP_RECORDS, len(check.learner.classes)
            )
        if recovery is None:
            return []
        self.recoveries[view.key] = recovery
        commands = recovery.step(check, views)
        if recovery.benched and name in views.serving:
            views.serving.remove(name)
        for kind in ("input", "agreement"):
            alarms.update(kind, name, action=recovery.action)
        if recovery.recovered:
            views.accept(name, alarms, f'View "{name}" is learned in its new form, and agrees with the others.')
        if recovery.recovered or not (accused or recovery.benched):
            del self.recoveries[view.key]
        return commands

    def _exclusions(self, check: Check, monitor: Monitor) -> list[Command]:
        """Bring the learner's benched and gated views into line with the recoveries."""
        for view in monitor.views.by_name.values():
            view.weight = self.recoveries[view.key].weight if view.key in self.recoveries else 1.0
        benched = sorted(key for key, each in self.recoveries.items() if each.benched)
        gates = {key: each.gate for key, each in self.recoveries.items() if each.gate and each.gated}
        new, old = ({key: gate.trust for key, gate in each.items()} for each in (gates, check.learner.model.gates))
        return [] if (benched, new) == (check.learner.benched, old) else [ExcludeViews(benched, gates)]

    def _record_edited_ranges(self, commands: list[Command]) -> list[Command]:
        edits = [each for each in commands if isinstance(each, DropRows | RemapRows)]
        for view in {edit.view for edit in edits}:
            ranges = [e.positions for e in edits if e.view == view and isinstance(e.positions, range)]
            if whole := [each for each in ranges if each.step == 1]:
                self.outdated[view] = Outdated(min(each.start for each in whole), max(each.stop for each in whole))
        return commands

    def _drop_late_rows(self, check: Check) -> list[Command]:
        commands, positions = list[Command](), check.outcomes["position"]
        for view, outdated in self.outdated.items() if len(positions) else ():
            outdated.late += positions[among(positions, range(outdated.start, outdated.stop))].tolist()
            if len(outdated.late) > len(check.learner.labelled) // 64:
                commands.append(DropRows(view, outdated.late, urgent=False))
                outdated.late = []
        return commands

    def _answer_errors(self, check: Check, monitor: Monitor) -> list[Command]:
        """Forget the labels that the latest ones contradict, and take back those that still hold."""
        views, errors = monitor.views, monitor.errors
        commands = self.forgetting.review(check.learner)
        action = "The old labels are back, under the names that their classes have now."
        if commands and not self.forgetting.renamed:  # So the labels were complaints, and no change of concept.
            errors.accept()
            monitor.alarms.clear("error", None, "The old labels still hold, and are back. These errors are now usual.")
        if not commands and errors.risen and len(check.outcomes):
            if views.agreement.baseline.episode and max(views.log_odds(check).values(), default=0) > 0:
                return []  # Labels confirm one view: a view fault, not concept drift.
            if commands := self.forgetting.forget(check.learner, errors.held):
                views.agreement.forget(views.by_name)
            action = "The labels that the latest ones contradict are forgotten."
        if commands:
            monitor.alarms.update("error", None, action=action)
            monitor.model_repaired()
        return commands
