from typing import get_args

import pytest
from msgspec.structs import replace

from streamcot.events.description import ColumnDescription, Description, InputWarning, ViewDescription
from streamcot.monitoring.alarms import Kind
from streamcot.monitoring.status import ViewStatus
from streamcot.telemetry.problems import ALARMS, STALLED, WAITS
from streamcot.telemetry.reading import Cause, Unjoined
from streamcot.telemetry.runbook import runbook
from streamcot.telemetry.status import status
from tests.telemetry.readings import BLANK, alarm, changed, reading, recorded


def problems(recorder):
    return [
        (problem["alert"].removeprefix("Streamcot"), problem["cause"]) for problem in status(recorder, "")["problems"]
    ]


def unlearned(**counts):
    return changed(reading(**counts), "learning", classes=[], labels_learned=0)


def test_every_alarm_wait_and_reason_has_its_advice():
    assert set(ALARMS) == set(get_args(Kind)) and {alert for alert, _, _ in ALARMS.values()} <= set(runbook())
    assert set(WAITS) == set(get_args(Cause)) == set(runbook()[STALLED].causes) - {"none"}
    assert set(get_args(Unjoined)) == set(runbook()["StreamcotLabelsUnjoined"].causes)


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        (reading(), []),
        (reading(waiting="disk"), [("Stalled", "disk")]),
        (reading(rejects={"syntax": 1}, missed=3), [("MessagesMissed", None), ("DeadLetters", None)]),
        (reading(rejects={"tombstone": 9}, labels=20, unjoined={"before_default": 20}), []),
        (reading(labels=40, unjoined={"gone": 11, "no_record": 2}), [("LabelsUnjoined", "gone")]),
        (reading(labels_unmatched=1.0), [("LabelsUnmatched", None)]),
        (reading(classes=["fraud"]), [("OneClass", None)]),
        (reading(disk_needed=2, disk_free=1), [("DiskTooSmall", None)]),
        (reading(snapshot_failures=1, snapshot_fallbacks=1), [("SnapshotDamaged", None), ("SnapshotsFailing", None)]),
        (changed(reading(), "monitoring", views={"a": ViewStatus(1, 0, 0, True)}), [("ViewBenched", None)]),
        (changed(reading(), "learning", skewed=True), [("LabelsSkewed", None)]),
        (unlearned(), [("NoModel", "none")]),
        (unlearned(labels=5, labels_waiting=5), [("NoModel", "unjoined")]),
        (unlearned(labels=5, labels_maturing=5), [("NoModel", "held")]),
    ],
)
def test_what_counts_as_a_problem(now, expected):
    assert problems(recorded(now)) == expected


def test_a_counted_problem_ends_when_its_alert_would(clock):
    recorder, seen = recorded(reading()), []
    for _ in range(60):
        clock.now += 20
        recorder.publish(reading(rejects={"syntax": 1}))
        seen.append(problems(recorder))
    assert all(seen[:44]) and not any(seen[48:])


@pytest.mark.parametrize(
    ("records", "lag", "expected"),
    [(0, 0, []), (0, 1, [("Stalled", "none")]), (10, 100, [("LagGrowing", None)]), (10, -100, [])],
)
def test_idle_stalled_falling_behind_and_catching_up(clock, records, lag, expected):
    recorder = recorded(reading())
    for step in range(40):
        clock.now += 20
        recorder.publish(reading(5000 + step * records, lag={"t": abs(lag) * 50 + step * lag}))
    assert problems(recorder) == expected


def test_a_fall_of_the_estimate_is_a_problem_with_no_alarm_also_hours_later(clock):
    recorder = recorded(reading())
    for _ in range(5):
        clock.now += 4 * 3600
        recorder.publish(reading())
    for step in [600] * 20 + [1] * 200:
        clock.now += step
        recorder.publish(changed(reading(), "monitoring", estimated_accuracy=0.6, estimated_interval=(0.5, 0.7)))
    assert problems(recorder) == [("AccuracyDown", None)]


def test_classes_come_in_the_order_of_the_errors_that_they_cause():
    classes = [f"tiny{number}" for number in range(297)] + ["fine", "common", "unlabelled"]
    confusion = [(number, 297, 1, 1.0) for number in range(297)]
    confusion += [(297, 297, 900, 900.0), (298, 298, 12, 12.0), (298, 297, 300, 300.0), (298, 0, 16, 16.0)]
    rows = status(recorded(changed(reading(classes=classes), "monitoring", confusion=confusion)), "")["classes"]
    assert [row["name"] for row in (rows[0], *rows[-2:])] == ["common", "fine", "unlabelled"] and len(rows) == 300
    assert (rows[0]["labels"], rows[0]["right"], rows[0]["taken_for"]) == (328, 12, [("fine", 300), ("tiny0", 16)])
    assert (rows[0]["errors"], rows[-2]["precision"]) == pytest.approx((316 / 613, 900 / 1497), abs=1e-3)
    assert (rows[1]["recall"], rows[-1]["recall"]) == (0, None)


def test_a_view_is_listed_before_its_first_check_and_a_warning_keeps_only_the_users_backticks():
    views = [ViewDescription("seller", "object", "an object", 1.0, columns=[ColumnDescription("age", "number", 0.25)])]
    warnings = [InputWarning("leak", "a", 'Column "a`\\"`" gives the label away; leave it out of `views`.')]
    shown = status(recorded(replace(BLANK, input=Description(40, views, {}, warnings))), "")
    assert shown["views"][0]["read"][0]["columns"] == [{"name": "age", "read_as": "number", "missing": 0.25}]
    assert shown["problems"][0]["detail"] == 'Column "a`\\"`" gives the label away; leave it out of views.'


def test_an_absent_view_is_called_absent():
    now = reading(standing=[alarm(4000, kind="missing")])
    shown = status(recorded(changed(now, "monitoring", views={"image": ViewStatus(0.0, None, None, False)})), "")
    assert shown["problems"][0]["title"] == 'View "image" is absent from every recent record'
    assert shown["views"][0]["state"] == "absent"
