import csv
import random
import re
from collections import Counter

import numpy as np
import pytest

from streamcot.learning import windows
from streamcot.runtime.pipeline import State
from streamcot.state import store
from tests import streams
from tests.servers.daemon import Daemon


def rows(count, seed=0, first=0):
    events = streams.events(count, seed, share=1, first=first)
    truth = {event["id"]: event["label"] for event in events if "label" in event}
    return [event | {"label": truth[event["id"]]} for event in events if "views" in event]


def without_labels(events):
    return [event | {"label": None} for event in events]


def weights_by_class(directory):
    learner = store.load(directory, State)[0].engine.learner
    notes = learner.labelled.notes
    return dict(zip(learner.classes.names, np.bincount(notes["label"], notes["weight"]).tolist(), strict=True)), notes


def test_history_sorted_by_class_serves_from_the_first_record_with_no_alarm_and_outlasts_live_labels(tmp_path, cli):
    history = sorted(rows(1200), key=lambda row: row["label"]) + without_labels(rows(300, 1, 1200))
    live = rows(2000, 2, 1500)
    streams.write(tmp_path / "history", history)
    streams.write(tmp_path / "live", without_labels(live[:1000]) + live[1000:1030] + without_labels(live[1030:]))
    status, said = cli("train history --state state")
    assert status == 0 and "3, from 1,200 labels learned" in said
    cli("replay live --state state --predictions out --alarms alarms")
    wrong = [line["label"] != row["label"] for line, row in zip(streams.read(tmp_path / "out"), live, strict=True)]
    assert np.mean(wrong[:100]) < 0.08 and np.mean(wrong[:1000]) < 0.04 and np.mean(wrong[1000:]) < 0.04
    assert float(re.search(r"error +([\d.]+) on 120 labels held out", said)[1]) < 0.06
    assert streams.read(tmp_path / "alarms") == []


def test_labels_may_be_in_another_file_before_or_after_their_records_and_the_last_one_counts(tmp_path, cli):
    history = rows(60)
    labels = [{"id": row["id"], "label": row["label"]} for row in history]
    streams.write(tmp_path / "before", [*labels[:30], {"id": "nobody", "label": "ant"}, labels[40] | {"label": "bee"}])
    streams.write(tmp_path / "records", without_labels(history))
    streams.write(tmp_path / "after", labels[30:])
    status, said = cli("train before records after --state state")
    assert status == 0 and "1 with no record" in said
    assert weights_by_class(tmp_path / "state")[0] == Counter(row["label"] for row in history)


def test_more_labels_than_fit_keep_the_rare_class_and_the_proportions(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(windows, "LABELS", 200)
    draw = random.Random(0)
    with (tmp_path / "history.csv").open("w") as file:
        table = csv.writer(file)
        table.writerow(["x", "label"])
        for number, (label, count) in enumerate({"rare": 10, "common": 9000, "middling": 1000}.items()):
            table.writerows([round(draw.gauss(4 * number, 1), 2), label] for _ in range(count))
    cli("train history.csv --state state")
    weights, notes = weights_by_class(tmp_path / "state")
    assert weights == pytest.approx({"rare": 10, "common": 9000, "middling": 1000})
    assert len(notes) == 200 and (notes["label"] == 0).sum() == 10


def test_silent_rows_get_the_default_label_unless_they_are_too_young(tmp_path, cli):
    history = [
        {"id": n, "time": 1e9 + n, "views": {"v": [int(n % 50 == 0), n % 7]}, "label": None if n % 50 else "fraud"}
        for n in range(8000)
    ]
    streams.write(tmp_path / "history", history)
    (tmp_path / "settings").write_text("labels: {default: fine, default_after: 2010}")
    assert "40 left out as younger" in cli("train history --state state --config settings")[1]
    assert weights_by_class(tmp_path / "state")[0] == {"fraud": 120, "fine": pytest.approx(5868, rel=0.05)}


def test_what_cannot_be_trained_is_said_and_leaves_the_state_alone(tmp_path, cli):
    streams.write(tmp_path / "bare", without_labels(rows(5)))
    streams.write(tmp_path / "ids", [{"id": n, "views": {"v": [n]}, "label": n} for n in range(2001)])
    for file, message in {"bare": 'no row has a label in "label"', "ids": "more than 2000 classes"}.items():
        status, said = cli(f"train {file} --state state")
        assert status == 2 and message in said and not (tmp_path / "state").exists()
    (tmp_path / "one").write_text('{oops\n{"id": 1, "views": {"v": [1]}, "label": "a"}\n')
    status, said = cli("train one --state state")
    assert status == 1 and "one:1: " in said
    assert "already holds a model" in cli("train one --state state")[1] and len(store.listed(tmp_path / "state")) == 1


def test_run_goes_on_from_it_and_learns_the_answers_to_its_queries(tmp_path, cli, broker):
    topic, reviews, live = broker.topic(), broker.topic(), rows(200, 1, 300)
    truth = {row["id"]: row["label"] for row in live}
    streams.write(tmp_path / "history", rows(300))
    cli("train history --state state")
    with Daemon(tmp_path, brokers=broker.address, topic=topic, labels_topic=reviews, labels={"ask_share": 0.1}) as run:
        broker.produce(topic, without_labels(live))
        assert sum(line["label"] == truth[line["id"]] for line in broker.read(f"{topic}.predictions", 200)) > 180
        queries = broker.read(f"{topic}.queries", 19)
        broker.produce(reviews, [query | {"label": truth[query["id"]]} for query in queries])
        run.wait_for("streamcot_labels_learned_total", 19)


@pytest.mark.parametrize("spelling", ["${:.2f}", "{:,}"])
def test_a_column_of_formatted_numbers_costs_no_row_and_gets_one_warning(tmp_path, cli, spelling):
    prices = [spelling.format(price) for price in random.Random(0).sample(range(1500), 60)]
    (tmp_path / "rows.csv").write_text("price,label\n" + "".join(f'"{p}",{n % 2}\n' for n, p in enumerate(prices)))
    status, said = cli("train rows.csv --state state")
    assert status == 0 and "messages  60: 60 with a record" in said
    assert said.count('column "price"') == 1 and "write them as 1234.5" in said


@pytest.mark.parametrize("command", ["train", "replay"])
def test_rows_that_were_refused_bring_no_advice_about_the_label_setting(tmp_path, cli, command):
    (tmp_path / "rows.csv").write_text("x,y,label\n1,2,\n3,4,\n5,6,\n1,2,3,a\n1,2,3,b\n")
    said = cli(f"{command} rows.csv --state state")[1]
    assert "2 were unusable" in said and "`label`" not in said


def test_a_positive_class_gets_its_recall_and_precision(tmp_path, cli):
    streams.write(tmp_path / "history", rows(300))
    (tmp_path / "settings").write_text("output: {positive: ant, threshold: 0.5}")
    said = cli("train history --state state --config settings")[1]
    recall, precision, count = re.search(r"positive  ant: (\S+) recall, (\S+) precision, with (\d+) ", said).groups()
    assert float(recall) > 0.7 and float(precision) > 0.7 and 0 < int(count) < 30
