import json
import logging

from streamcot.telemetry.logs import JsonLines
from streamcot.telemetry.recorder import Recorder
from tests.telemetry.readings import alarm, reading, recorded


def test_readings_are_taken_only_when_due(monkeypatch):
    monkeypatch.setattr("streamcot.telemetry.recorder.FRESH_SECONDS", 1e6)
    recorder = Recorder(history=False)
    for records in range(1, 100):
        recorder.observe(lambda records=records: reading(records), records)
    assert recorder.frame.reading.status.records == 1
    recorder.observe(lambda: reading(100), 100, [alarm(100)])
    assert recorder.frame.reading.status.records == 100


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
