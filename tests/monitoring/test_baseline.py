"""What becomes usual, and what does not."""

import numpy as np
import pytest

from streamcot.monitoring.alarms import Moment
from streamcot.monitoring.baseline import DAY, Baseline


def episodes(figure, days, seconds=1800, first_day=0.0, harmful=False):
    """The days on which episodes began, and whether one stands at the end. A check spans 128 records."""
    rng, baseline, starts = np.random.default_rng(0), Baseline(), set()
    for number, day in enumerate(np.arange(first_day, first_day + days, seconds / DAY)):
        now, figures = Moment(128 * number, day * DAY), figure(day) + rng.normal(0, 0.09, 1)
        baseline.see(figures, baseline.excess(figures, 0.35, now), now, harmful)
        starts |= {int(baseline.episode.time / DAY - first_day)} if baseline.episode else set()
    return sorted(starts), baseline.episode is not None


def faults(*days):
    return lambda day: 3 * any(0 <= day - start < 0.2 for start in days)


@pytest.mark.parametrize("seconds", [300, 3600])
@pytest.mark.parametrize("first_day", [0, 5.5])
def test_cycles_are_usual_after_a_week_and_a_fault_among_them_is_not(seconds, first_day):
    def figure(day):
        return 2 * np.sin(2 * np.pi * day) + 2 * (day % 7 >= 5) - 3 * (day > first_day + 23)

    starts, _ = episodes(figure, 24, seconds, first_day)
    assert [day for day in starts if day >= 7] == [23]


def test_a_fault_that_came_and_went_in_the_first_week_is_a_fault_the_next_time_too():
    assert episodes(faults(2.3, 5.6, 20.3), 22)[0] == [2, 5, 20]


def test_what_came_on_three_days_is_usual_until_it_stops_coming():
    assert episodes(faults(2.1, 4.5, 7.7, 12.3, 50.3), 52)[0] == [2, 4, 7, 50]


def test_what_comes_every_night_is_usual_from_the_second():
    assert episodes(faults(*np.arange(2.5, 20)), 20)[0] == [2]


@pytest.mark.parametrize("harmful", [False, True])
def test_a_change_that_stays_becomes_usual_unless_it_does_harm(harmful):
    assert episodes(lambda day: 3 * (day > 2.5), 7, harmful=harmful) == ([2], harmful)


def test_a_slow_drift_leaves_the_range_in_the_end():
    assert episodes(lambda day: max(day - 9, 0) / 2, 13)[0]
