from itertools import pairwise

import pytest

from streamcot.telemetry.history import FILE_POINTS, MAX_PAST, SPAN_SECONDS
from streamcot.telemetry.recorder import Recorder
from streamcot.telemetry.status import status
from tests.telemetry.readings import BLANK, alarm, changed, reading, recorded


def titles(episodes):
    return [episode["title"] for episode in episodes]


def test_a_long_file_is_covered_evenly():
    recorder = Recorder()
    for records in range(0, 1_000_001, 500):
        recorder.observe(lambda records=records: reading(records), records)
    places = [moment.records for moment in recorder.history.moments]
    assert FILE_POINTS <= len(places) <= 2 * FILE_POINTS + 1
    assert places[0] == 0 and max(after - before for before, after in pairwise(places)) <= 2 * 1_000_000 / FILE_POINTS


def test_a_daemon_keeps_a_week_and_its_last_minutes_in_detail(clock):
    recorder, waiting = Recorder(live=True), reading(waiting="broker")
    for step in [3600] * 400 + [1] * 300:
        clock.now += step
        recorder.publish(waiting)
    ages = [clock.now - moment.time for moment in recorder.history.moments]
    assert 0.95 * SPAN_SECONDS < ages[0] <= SPAN_SECONDS and ages[-100:] == list(range(99, -1, -1))
    assert len(ages) == len(recorder.history.views["image"]["drift"]) < 400


def test_only_the_last_alarms_are_kept_but_all_are_counted():
    recorder = recorded(reading(), [alarm(at, ("raised", "cleared")[at % 2]) for at in range(2000)])
    assert len(recorder.history.past) == MAX_PAST and recorder.history.past[-1].end.records == 1999
    assert recorder.frame.raised == {("input", "image"): 1000}


def test_an_episode_has_the_accuracy_before_it_and_at_its_lowest(clock):
    recorder, raised = Recorder(live=True), alarm(3200)
    steps = [(1000, 0.9, []), (2000, 0.9, []), (3100, 0.85, []), (3200, 0.8, [raised]), (4000, 0.5, [])]
    for records, accuracy, changes in [*steps, (6000, 0.88, [alarm(6000, "cleared")])]:
        clock.now += 1
        now = reading(records, standing=[raised] * (3200 <= records < 6000))
        recorder.publish(changed(now, "monitoring", estimated_accuracy=accuracy), changes)
    [episode] = recorder.history.past
    assert (episode.accuracy_before, episode.accuracy_lowest) == pytest.approx((0.9, 0.5))
    assert (episode.end.time - episode.start.time, episode.outcome) == (2, "image is back.")


def test_history_and_an_alarms_start_outlast_a_restart(clock, tmp_path):
    began, broken = clock.now, reading(standing=[alarm(4000)])
    first, second = Recorder(live=True), Recorder(live=True)
    with first.kept_in(tmp_path):
        first.publish(broken, [alarm(4000)])
        clock.now += 20
        first.publish(broken)
    clock.now += 600
    with second.kept_in(tmp_path):
        second.publish(reading(standing=[alarm(4000)], waiting="starting"))
        second.publish(broken)
    shown = status(second, "")
    assert shown["history"]["time"] == [began, began + 20, began + 620]
    assert [episode["start"].time for episode in shown["problems"]] == [began]
    assert [(e["title"], e["end"].time - e["start"].time) for e in shown["past"]] == [("Not running", 600)]


@pytest.mark.parametrize("content", [b"", b'{"live": tr', b"[1]", b"\xff", b'{"live": true, "figures": {"lag": [1]}}'])
def test_a_damaged_history_costs_only_itself(tmp_path, caplog, content):
    (tmp_path / "history.json").write_bytes(content)
    recorder = Recorder(live=True)
    with recorder.kept_in(tmp_path):
        recorder.publish(reading())
    assert "starts anew" in caplog.text and status(recorder, "")["state"] == "serving"


def test_a_start_that_never_served_writes_nothing(tmp_path):
    recorder = Recorder(live=True)
    with recorder.kept_in(tmp_path):
        recorder.publish(reading(waiting="starting"))
    assert not list(tmp_path.iterdir())


def test_outages_and_stalls_are_remembered_by_name_and_a_brief_wait_is_not(clock):
    recorder = recorded(BLANK)
    for seconds, waiting in [(1, "partitions"), (1, None), (1, "broker"), (9, "starting"), (1, None), (100, None)]:
        clock.now += seconds
        recorder.publish(reading(waiting=waiting))
    assert titles(status(recorder, "")["past"]) == ["Stalled", "Waiting for the broker"]
