"""The page's memory: a bounded series of each figure that it draws, and each problem from its start to its end."""

from collections.abc import Iterable, Sequence
from itertools import compress

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from streamcot.monitoring.alarms import Alarm
from streamcot.telemetry.frame import Frame
from streamcot.telemetry.problems import STALL_SECONDS, STALLED, Problem, of_alarm, standing
from streamcot.telemetry.runbook import runbook

DAY_SECONDS = 86_400
SPAN_SECONDS = 7 * DAY_SECONDS
AGE_PER_GAP = 100  # A live daemon's points are a hundredth of their age apart: under 1,200 for the whole span.
FILE_POINTS = 500  # A file's are evenly spaced.
MAX_PAST = 500  # episodes
BRIEF_SECONDS = 2  # A shorter wait is not remembered.
ESTIMATE_RECORDS = 1000  # that the estimated accuracy is of

Series = dict[str, list[float | None]]  # by figure: one value for each point


class Moment(Struct, frozen=True):
    time: float | None  # by the clock for a live daemon, and the event time for a file
    records: int


class Episode(Struct, frozen=True):
    problem: Problem
    start: Moment
    end: Moment | None = None
    outcome: str = ""  # why it ended
    accuracy_before: float | None = None
    accuracy_lowest: float | None = None


class History(Struct, frozen=True):
    """Never changed in place, so any thread may read it. Lists run from the oldest to the newest."""

    live: bool = False
    moments: list[Moment] = []
    figures: Series = {}
    views: dict[str, Series] = {}
    standing: list[Episode] = []
    past: list[Episode] = []

    @classmethod
    def decode(cls, stored: bytes) -> "History":
        """Raises ValueError for one that is damaged, or that names alerts which this version lacks."""
        history = msgspec.json.decode(stored, type=cls)
        lengths = {len(values) for series in (history.figures, *history.views.values()) for values in series.values()}
        if not history.live or lengths != {len(history.moments)} or "estimated" not in history.figures:
            raise ValueError("its series do not fit together")
        if unknown := {episode.problem.alert for episode in history.standing + history.past} - set(runbook()):
            raise ValueError(f"there is no alert {min(unknown)}")
        return history

    def due(self, records: int) -> bool:
        """Whether a file has gone far enough for another point."""
        if not self.moments:
            return True
        return records - self.moments[-1].records > (records - self.moments[0].records) // FILE_POINTS

    def usual_accuracy(self) -> float | None:
        """The estimate's median over the last day, or over a file. Each point stands for the way to the next."""
        places, estimates = np.array(self._places(self.moments)), np.array(self.figures.get("estimated", []), float)
        weights = np.diff(places.clip(places[-1] - DAY_SECONDS) if self.live and len(places) else places)
        if not (known := ~np.isnan(estimates[:-1]) & (weights > 0)).any():
            return None
        return float(np.quantile(estimates[:-1][known], 0.5, weights=weights[known], method="inverted_cdf"))

    def with_point(self, frame: Frame) -> "History":
        reading, monitoring = frame.reading, frame.reading.status.monitoring
        if reading.waiting == "starting" and self.live:
            return self
        moments = [*self.moments, self._moment(frame)]
        keep = self._thin(moments)

        def extended(series: Series, **values: float | None) -> Series:
            unknown: list[float | None] = [None] * len(self.moments)
            return {
                name: list(compress([*series.get(name, unknown), value and round(float(value), 3)], keep))
                for name, value in values.items()
            }

        lower, upper = monitoring.estimated_interval or (None, None)
        figures = extended(
            self.figures,
            estimated=monitoring.estimated_accuracy,
            lower=lower,
            upper=upper,
            labelled=monitoring.accuracy,
            twin=monitoring.twin_accuracy,
            lag=sum(reading.lag.values()) if self.live else None,
        )
        views = {
            name: extended(
                self.views.get(name, {}),
                drift=view.drift,
                disagreement=view.disagreement,
                present=view.present,
                benched=int(view.benched),
            )
            for name, view in monitoring.views.items()
        }
        return replace(self, moments=list(compress(moments, keep)), figures=figures, views=views)

    def with_problems(self, frame: Frame, now: float, changes: Sequence[Alarm] = ()) -> "History":
        """Begin and end episodes: first by the alarms that changed, which may have come and gone within a batch."""
        episodes = {_key(episode.problem): episode for episode in self.standing}
        moment, ended = self._moment(frame), []
        for alarm in changes:
            problem, at = of_alarm(alarm), Moment(frame.time if self.live else alarm.time, alarm.at)
            if earlier := episodes.pop(_key(problem), None):
                outcome = alarm.message if alarm.state == "cleared" else "It was raised again."
                ended.append(replace(earlier, end=at, outcome=outcome))
            if alarm.state == "raised":
                episodes[_key(problem)] = self._begin(problem, at)
        problems = {_key(problem): problem for problem in standing(frame, now, self.usual_accuracy())}
        ended += [replace(episodes.pop(key), end=moment) for key in list(episodes) if key not in problems]
        estimate = frame.reading.status.monitoring.estimated_accuracy
        for key, problem in problems.items():
            episode = episodes.get(key) or self._begin(problem, _start(problem, moment))
            lowest = min((value for value in (episode.accuracy_lowest, estimate) if value is not None), default=None)
            # Starting again is the last step of an outage, which keeps its name.
            named = episode.problem if problem.cause == "starting" else problem
            episodes[key] = replace(episode, problem=named, accuracy_lowest=lowest)
        return replace(self._with_past(ended), standing=list(episodes.values()))

    def with_gap(self, frame: Frame, restarted: bool) -> "History":
        """Account for the time since the last point, if the loop recorded nothing in it."""
        if not self.moments or (last := self.moments[-1]).time is None:
            return self
        if restarted:
            stopped = Episode(Problem("StreamcotDown", "Not running"), last, self._moment(frame), "It was started.")
            waits = [replace(episode, end=last) for episode in self.standing if episode.problem.alert == STALLED]
            others = [episode for episode in self.standing if episode.problem.alert != STALLED]
            return replace(self._with_past([*waits, stopped]), standing=others)
        if frame.time - last.time > STALL_SECONDS and all(e.problem.alert != STALLED for e in self.standing):
            return self._with_past([Episode(Problem(STALLED, "Stalled", cause="none"), last, self._moment(frame))])
        return self

    def _moment(self, frame: Frame) -> Moment:
        status = frame.reading.status
        return Moment(round(frame.time, 2) if self.live else status.monitoring.time, status.records)

    def _places(self, moments: list[Moment]) -> list[float]:
        """Along the chart's axis."""
        return [(moment.time or 0) if self.live else moment.records for moment in moments]

    def _thin(self, moments: list[Moment]) -> list[bool]:
        """Which points to keep."""
        places = self._places(moments)
        keep, kept = [], -float("inf")
        for place in places[:-1]:
            age = places[-1] - place
            gap = age / AGE_PER_GAP if self.live else (places[-1] - places[0]) / FILE_POINTS / 2
            keep.append(place - kept >= gap and 0 < age < (SPAN_SECONDS if self.live else float("inf")))
            kept = place if keep[-1] else kept
        return [*keep, True]

    def _begin(self, problem: Problem, start: Moment) -> Episode:
        """An alarm comes some way into its fault, so "before" is the best of now, a window earlier, and usually."""
        estimates = self.figures.get("estimated", [])
        points = zip(self.moments, estimates, strict=True)
        earlier = [value for moment, value in points if moment.records <= start.records - ESTIMATE_RECORDS]
        known = [value for value in (*estimates[-1:], *earlier[-1:], self.usual_accuracy()) if value is not None]
        return Episode(problem, start, accuracy_before=max(known, default=None))

    def _with_past(self, ended: Iterable[Episode]) -> "History":
        return replace(self, past=[*self.past, *filter(_memorable, ended)][-MAX_PAST:])


def _key(problem: Problem) -> tuple[str, str | None, str | None]:
    return problem.alert, problem.view, problem.alarm.kind if problem.alarm else None


def _start(problem: Problem, noticed: Moment) -> Moment:
    """An alarm that was not seen being raised came with a snapshot."""
    if problem.alarm:
        return Moment(problem.alarm.time, problem.alarm.at)
    return Moment(problem.since or noticed.time, noticed.records)


def _memorable(episode: Episode) -> bool:
    """Alarms and outages are. The other problems come and go with a threshold, and would crowd them out."""
    if episode.problem.alert != STALLED:
        return bool(episode.problem.alarm) or episode.problem.alert == "StreamcotDown"
    start, end = episode.start.time, episode.end.time if episode.end else None
    return start is not None and end is not None and end - start >= BRIEF_SECONDS
