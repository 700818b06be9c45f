import re

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from streamcot.telemetry.catalogue import SECTIONS
from streamcot.telemetry.metrics import MAX_LABEL_LENGTH, MAX_SERIES, Frames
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
    for name in ("records_total", "dead_letters_total", "labels_unjoined_total", "alarms_raised_total", "alarm"):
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


def test_a_lone_class_is_named():
    assert [sample.labels for sample in samples(recorded(reading(classes=["fraud"])), "only_class")] == [
        {"class": "fraud"}
    ]
    assert not samples(recorded(reading()), "only_class")
