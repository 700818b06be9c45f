import gc
import re
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from streamcot.events.batch import SERVED
from streamcot.scoring.predictions import Predictions
from streamcot.telemetry.catalogue import MAX_LABEL_LENGTH, MAX_SERIES, SECTIONS, WORKING
from streamcot.telemetry.metrics import Frames
from tests.servers.prometheus import promtool
from tests.stored import ROOT, assert_stored
from tests.telemetry.readings import BLANK, alarm, reading, recorded

ODD = 'a "b"\\ \n} 1\n# 靴 {{x}}'


def scrape(recorder):
    return generate_latest(Frames(recorder)).decode()


def samples(recorder, name):
    families = text_string_to_metric_families(scrape(recorder))
    return [sample for family in families for sample in family.samples if sample.name == f"streamcot_{name}"]


@pytest.fixture
def full(monkeypatch):
    monkeypatch.setattr("streamcot.telemetry.recorder.time.time", lambda: 1_700_000_100.0)
    counts = {"predictions": 4990, "labels": 100, "labels_waiting": 3, "labels_repeated": 2, "missed": 11}
    counts |= {
        "unjoined": {"no_record": 5},
        "rejects": {"syntax": 4, "id": 2, "tombstone": 9},
        "lag": {"events": 40},
        "waiting": "disk",
    }
    counts |= {"snapshot_time": 1_700_000_050.0, "snapshot_seconds": 0.02, "snapshot_failures": 1}
    counts |= {"queries": {"doubt": 8}, "labels_defaulted": 30, "labels_maturing": 6}
    counts |= {"messages": 5105, "outcomes": {"answered": 4990, "label": 100, "dead_letter": 6, "tombstone": 9}}
    counts |= {"labels_unmatched": 0.05, "disk_needed": 2_000_000, "disk_free": 9_000_000}
    return recorded(reading(standing=[alarm(4000)], **counts), [alarm(4000)], seconds=0.03)


def test_stored_scrape_is_up_to_date(full):
    assert_stored("tests/telemetry/scrape.txt", scrape(full))


def test_reference_is_up_to_date():
    head, mark, _ = (ROOT / "docs/metrics.md").read_text(encoding="utf-8").partition("from the catalogue. -->\n")
    lines = []
    for question, metrics in SECTIONS.items():
        lines += ["", f"## {question}", "", "| metric | type | labels | meaning |", "| --- | --- | --- | --- |"]
        lines += [f"| `streamcot_{m.name}` | {m.type} | {', '.join(m.labels)} | {m.help} |" for m in metrics]
    assert_stored("docs/metrics.md", head + mark + "\n".join(lines) + "\n")


def test_promtool_finds_no_fault(full):
    for recorder in (full, recorded(BLANK), recorded(reading(view=ODD, classes=[ODD, True]))):
        promtool("check", "metrics", text=scrape(recorder))


def test_counters_start_at_zero_and_unknown_figures_are_absent():
    blank = recorded(BLANK)
    for name in (
        "records_total",
        "dead_letters_total",
        "labels_unjoined_total",
        "queries_total",
        "alarms_raised_total",
    ):
        assert {sample.value for sample in samples(blank, name)} == {0}
    assert not re.search("^streamcot_(accuracy|estimated|risk|gamma|snapshot_timestamp)", scrape(blank), re.MULTILINE)


def test_names_stay_text():
    recorder = recorded(reading(view=ODD, classes=[ODD, True, 1.5]))
    assert [sample.labels["view"] for sample in samples(recorder, "view_drift")] == ["title", ODD]
    assert [sample.labels["class"] for sample in samples(recorder, "class_prior_ratio")] == [ODD, "true", "1.5"]


def test_series_are_bounded_in_number_and_length():
    assert len(samples(recorded(reading(classes=range(5000))), "recall_ratio")) == MAX_SERIES
    [only] = samples(recorded(reading(classes=["x" * 999 + "a", "x" * 999 + "b"])), "recall_ratio")
    assert len(only.labels["class"]) == MAX_LABEL_LENGTH


def test_what_is_served_adds_up_and_no_class_loses_its_series():
    recorder, classes, seen = recorded(BLANK), list(range(2000)), []
    for labels in ([-1, -1, 1999, 1999, 1999, 3], range(2000)):
        served = np.zeros(len(labels), SERVED)
        served["label"] = labels
        recorder.count_served(Predictions(classes, served, np.zeros(len(labels), np.int64)))
        recorder.publish(reading(classes=classes))
        seen.append({sample.labels["class"]: sample.value for sample in samples(recorder, "served_total")})
    assert [(len(series), sum(series.values())) for series in seen] == [(MAX_SERIES, 6), (MAX_SERIES, 2006)]
    assert [(series[""], series["1999"], series["0"]) for series in seen] == [(2, 3, 0), (2, 4, 1)]


def test_a_lone_class_is_named_and_a_merged_one_is_not():
    recorder = recorded(reading(classes=[None, "fraud"]))
    for name in ("only_class", "class_prior_ratio"):
        assert [sample.labels for sample in samples(recorder, name)] == [{"class": "fraud"}]
    assert not samples(recorded(reading()), "only_class")


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.text(max_size=20), min_size=1, max_size=5, unique=True))
def test_any_names_of_classes_come_back_from_a_scrape(classes):
    assert [sample.labels["class"] for sample in samples(recorded(reading(classes=classes)), "recall_ratio")] == classes


def test_an_alarm_that_came_and_went_is_still_counted():
    recorder = recorded(reading(), [alarm(100), alarm(200, "cleared")])
    assert not any(sample.value for sample in samples(recorder, "alarm"))
    raised = [sample.labels for sample in samples(recorder, "alarms_raised_total") if sample.value]
    assert raised == [{"kind": "input", "view": "image"}]


def test_a_scorer_says_nothing_of_what_only_its_learner_knows():
    recorder = recorded(replace(BLANK, role="scorer"))
    assert [sample.labels for sample in samples(recorder, "role")] == [{"role": "scorer"}]
    assert set(re.findall(r"# TYPE streamcot_(\w+)", scrape(recorder))) == {metric.name for metric in SECTIONS[WORKING]}


def test_a_scrape_shows_one_moment_though_the_loop_goes_on():
    recorder, families = recorded(reading(1000, labels=1000, predictions=1000)), {}
    for step, family in enumerate(Frames(recorder).collect(), 2000):
        recorder.publish(reading(step, labels=step, predictions=step))
        families[family.name] = family
    assert {families[f"streamcot_{name}"].samples[0].value for name in ("records", "predictions", "labels")} == {1000}


def test_scrapes_leave_nothing_behind(full):
    def held_after(scrapes):
        for _ in range(scrapes):
            scrape(full)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before, after = held_after(20), held_after(60)
    finally:
        tracemalloc.stop()
    assert after - before < len(scrape(full))
