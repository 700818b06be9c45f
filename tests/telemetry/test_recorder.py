import json
import logging
from itertools import pairwise

from streamcot.telemetry.logs import JsonLines
from streamcot.telemetry.recorder import MAX_ALARMS, Recorder
from streamcot.telemetry.timeline import MAX_POINTS, SPAN_SECONDS, Timeline
from tests.telemetry.readings import alarm, reading, recorded


def filled(batches, seconds_each):
    timeline, added = Timeline(), 0
    for batch in range(batches):
        if timeline.due(batch * 10):
            timeline.add(reading(batch * 10).status, batch * seconds_each)
            added += 1
    return timeline.points, added


def test_the_timeline_covers_a_long_stream_evenly_from_few_readings():
    points, added = filled(200_000, 0.001)
    gaps = [after.records - before.records for before, after in pairwise(points)]
    assert MAX_POINTS / 2 <= len(points) <= MAX_POINTS and added < 6 * MAX_POINTS
    assert points[0].records == 0 and points[-1].records > 1_990_000
    assert max(gaps) <= 2 * min(gaps)


def test_a_daemon_that_runs_for_weeks_keeps_its_last_days():
    points, _ = filled(30_000, 60)
    assert len(points) <= MAX_POINTS
    assert SPAN_SECONDS / 2 < points[-1].time - points[0].time < 2.1 * SPAN_SECONDS


def test_readings_are_taken_only_when_due(monkeypatch):
    monkeypatch.setattr("streamcot.telemetry.recorder.FRESH_SECONDS", 1e6)
    recorder = Recorder(history=False)
    for records in range(1, 100):
        recorder.observe(lambda records=records: reading(records), records)
    assert recorder.frame.reading.status.records == 1
    recorder.observe(lambda: reading(100), 100, [alarm(100)])
    assert recorder.frame.reading.status.records == 100


def test_only_the_last_alarms_are_kept_but_all_are_counted():
    recorder = recorded(reading(), [alarm(at, ("raised", "cleared")[at % 2]) for at in range(1000)])
    assert len(recorder.alarms) == MAX_ALARMS and recorder.alarms[-1].at == 999
    assert recorder.frame.raised == {("input", "image"): 500}


def test_an_alarm_is_logged_as_one_json_line(caplog):
    with caplog.at_level(logging.INFO):
        recorded(reading(), [alarm(40, view="two\nlines")])
    [line] = JsonLines().format(caplog.records[0]).splitlines()
    logged = json.loads(line)
    assert (logged["level"], logged["alarm"]["at"], logged["alarm"]["view"]) == ("warning", 40, "two\nlines")


def test_counts_start_at_zero_after_a_restore_and_never_go_back():
    recorder, seen = Recorder(), []
    for records in (9000, 9500, 9200, 9300):
        recorder.publish(reading(records))
        seen.append(recorder.frame.done["records", ""])
    assert seen == [0, 500, 500, 600]
