"""The only place that turns what the monitor finds into commands for the learner."""

from statistics import fmean

from msgspec import Struct, field

from streamcot.events.batch import Array
from streamcot.learning.commands import Command, ExcludeViews, Refit
from streamcot.monitoring.check import Check
from streamcot.monitoring.monitor import Monitor
from streamcot.repair.concept_change import Forgetting
from streamcot.repair.recovery import Recovery


class Repair(Struct):
    views: dict[str, Recovery] = {}  # by view key
    missing: list[str] = []
    forgetting: Forgetting = field(default_factory=Forgetting)

    @property
    def mended(self) -> list[str]:
        return [key.partition(":")[2] for key, recovery in self.views.items() if recovery.mended_at is not None]

    def for_views(self, check: Check, monitor: Monitor, labelled: Array) -> list[Command]:
        """Teach the benched views, and let back those that have learned or that cannot be spared."""
        views, commands = monitor.views, list[Command]()
        self.views = {view.key: self.views.get(view.key) or Recovery() for view in views.by_name.values()}
        if check.repair and self.missing != views.missing:
            commands.append(Refit())
        self.missing = views.missing
        for name, view in views.by_name.items():
            recovery, teachers = self.views[view.key], views.steady()
            if check.repair and recovery.outdated != (0, 0):
                recovery.screen(view, commands, labelled, check.learner)
            if name in views.broken:
                recovery.sit_out(view, views.broken[name], check.now.at)
            if recovery.bench is None:
                drifting = check.repair and (view.moved or recovery.mended_at) and not (views.wander or views.swayed)
                if drifting and set(teachers) - {name}:
                    recovery.follow(view, commands, check)
            elif not check.repair or (view.presence.share and not views.serving):
                recovery.bench, view.benched = None, False
            elif view.presence.share and teachers and view.key in check.learner.benched:
                agreement = fmean([pair.recovery for pair in views.agreement.of(name, teachers)] or [1.0])
                if recovery.heal(view, commands, check, agreement if view.key in check.scored.view_labels else 0.0):
                    if recovery.bench.lessons:
                        view.settle(check.now, widen=False, mended=recovery.mended_at is not None)
                    recovery.bench, view.benched, view.reshaped = None, False, False
                    message = f'View "{name}" agrees with the others again, and is back in service.'
                    check.board.clear("input", name, message)
                    check.board.clear("agreement", name, message)
        benched = sorted(view.key for view in views.by_name.values() if view.benched)
        if benched != check.learner.benched:
            commands.append(ExcludeViews(benched))
            views.troubled_at, self.forgetting = check.now.at, Forgetting()
            monitor.errors.mended(check.now.at)
        elif check.repair and not commands and (commands := self.forgetting.review(check.learner)):
            monitor.errors.mended(check.now.at)
        return commands

    def for_errors(self, check: Check, monitor: Monitor) -> list[Command]:
        """Forget the labels that the latest ones contradict."""
        views = monitor.views
        if not check.repair or not monitor.errors.risen or views.one_is_broken(check):
            return []
        familiar = not (views.wander or any(view.moved for view in views.by_name.values()))
        if commands := self.forgetting.forget(check.learner, monitor.errors.held, familiar):
            monitor.errors.mended(check.now.at)
            views.agreement.forget(views.by_name)
            views.troubled_at = check.now.at
        return commands
