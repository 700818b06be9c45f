"""How a view that is benched, or that drifts, is taught again."""

from msgspec import Struct

from streamcot.events.batch import Array
from streamcot.learning.commands import EARLIEST, Command, DropRows, among
from streamcot.learning.summary import LearnerSummary
from streamcot.monitoring.check import Check
from streamcot.monitoring.drift import WINDOW
from streamcot.monitoring.view import View
from streamcot.repair import remapping

LESSON = 512  # records in its new form that a view is taught from
TRIAL = 192  # records that it is then judged on
RECOVERED, GOOD_ENOUGH = 0.8, 0.5  # of its usual lead over chance: at first, and after several lessons


class Bench(Struct):
    onset: int  # before this position, the learner's windows hold the view in one sound form
    since: int  # it has been as it is now from this one
    due: int  # when it is next taught
    lessons: int = 0


class Recovery(Struct):
    bench: Bench | None = None
    mended_at: int | None = None  # while it may still be drifting: the windows hold the form that it had then
    follow_at: int = 0
    outdated: tuple[int, int] = (0, 0)  # the positions at which its rows are no use, should a label bring one back
    stragglers: list[int] = []  # the positions of such labels

    def sit_out(self, view: View, onset: int, at: int) -> None:
        self.bench = Bench(max(onset, self.mended_at or onset), at, at + _span(view, LESSON))

    def heal(self, view: View, commands: list[Command], check: Check, recovery: float) -> bool:
        """Take the next step in teaching the view again. `recovery` is its agreement now. True once it may return."""
        bench, at = self.bench, check.now.at
        assert bench is not None
        if bench.lessons:
            bar = RECOVERED if bench.lessons < 3 else GOOD_ENOUGH
            if at - bench.onset >= _span(view, TRIAL) and recovery >= bar:
                return True
        elif not (view.moved or view.reshaped) and at - bench.since >= _span(view, TRIAL) and recovery >= RECOVERED:
            self._discard(view, commands, bench.onset, at - WINDOW)  # The fault is over.
            return True
        ending = view.moved and view.score < 1
        if at >= bench.due and not ending:
            self._teach(view, commands, bench, check)
        return False

    def follow(self, view: View, commands: list[Command], check: Check) -> None:
        """Keep the windows up with a view that drifts, for which it need not sit out."""
        at, span = check.now.at, _span(view, LESSON)
        if not view.moved and (self.mended_at is None or at - self.mended_at > 8 * span):
            self.mended_at = None
            return
        onset = view.drift.envelope.calm_at - WINDOW if self.mended_at is None else self.mended_at
        if at >= max(self.follow_at, onset + span + WINDOW) and not view.drift.may_cycle(check.now):
            if found := remapping.follow(check.learner, view.key, onset, at - span):
                commands += found
                onset = self.mended_at = at
                self.outdated = (EARLIEST, at - span)
            self.follow_at = at + max(span, (at - onset) // 2)

    def screen(self, view: View, commands: list[Command], positions: Array, learner: LearnerSummary) -> None:
        """Keep late labels from bringing back rows of the kind that was taken out."""
        self.stragglers += positions[among(positions, range(*self.outdated))].tolist()
        if len(self.stragglers) > len(learner.labelled) // 64:
            commands.append(DropRows(view.key, self.stragglers, urgent=False))
            self.stragglers = []

    def _teach(self, view: View, commands: list[Command], bench: Bench, check: Check) -> None:
        at, both = check.now.at, view.drift.may_cycle(check.now)
        since = max(bench.since, at - _span(view, LESSON))
        bench.due = at + min(max(_span(view, LESSON), (at - bench.since) // 2), 64 * LESSON)
        if found := remapping.mend(check.learner, view.key, bench.onset, since, both):
            commands += found
            bench.onset = self.mended_at = at
            bench.lessons, self.outdated = bench.lessons + 1, (0, 0) if both else (EARLIEST, since)
        elif not view.reshaped:
            self._discard(view, commands, bench.onset, at)  # so that it still knows its old form, should that come back

    def _discard(self, view: View, commands: list[Command], start: int, stop: int) -> None:
        commands.append(DropRows(view.key, range(start, stop)))
        self.outdated = (start, stop)


def _span(view: View, records: int) -> int:
    """How many records of the stream hold this many of the view's."""
    return int(records / max(view.presence.share, 0.1))
