import random
import re
import signal
import subprocess
import sys
import time

import pytest

from streamcot.state import store
from tests import streams

IN_SMALL_BATCHES = """
import os; os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as main() does, but numpy loads before it here
from streamcot.cli import main
from streamcot_connectors.files import source
source.BATCH_RECORDS = 100
main()
"""


def labels_in(path):
    return [line["label"] for line in streams.read(path)]


def test_stopped_and_killed_at_random_points_it_writes_the_bytes_of_an_unbroken_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    streams.write(tmp_path / "events", streams.events(3_000, share=0.01, delay=500))
    program = [sys.executable, "-c", IN_SMALL_BATCHES]
    unbroken = "replay events --explain --predictions whole --alarms whole-alarms"
    subprocess.run([*program, *unbroken.split()], check=True)
    (tmp_path / "often.yaml").write_text("snapshot_seconds: 0.001")
    line = "replay events --explain --predictions out --alarms alarms --state state --config often.yaml"
    out, draw, length = tmp_path / "out", random.Random(0), 0
    for ending, status in [(signal.SIGKILL, -9), (signal.SIGTERM, 143), (signal.SIGINT, 130)]:
        with subprocess.Popen([*program, *line.split()], stdout=subprocess.DEVNULL) as process:
            while process.poll() is None and (not out.exists() or out.stat().st_size <= length):
                time.sleep(0.002)
            time.sleep(draw.uniform(0, 0.1))
            process.send_signal(ending)
        assert process.returncode == status
        length = out.stat().st_size
    assert b"resumed" in subprocess.check_output([*program, *line.split()])
    assert out.read_bytes() == (tmp_path / "whole").read_bytes()
    assert (tmp_path / "alarms").read_bytes() == (tmp_path / "whole-alarms").read_bytes()


def test_a_file_that_has_grown_goes_on_where_it_ended(tmp_path, cli):
    events = streams.events(300, share=0.08)
    for count in (200, len(events), len(events)):
        streams.write(tmp_path / "events", events[:count])
        cli("replay events --predictions out --state state")
    cli("replay events --predictions whole")
    assert (tmp_path / "out").read_bytes() == (tmp_path / "whole").read_bytes()


def test_another_file_goes_on_from_the_saved_model_and_may_label_the_first(tmp_path, cli):
    events = streams.events(300, share=0.08)
    for name, part in {"monday": events[:200], "tuesday": events[200:], "both": events}.items():
        streams.write(tmp_path / name, part)
    cli("replay monday --predictions out --state state")
    monday = (tmp_path / "out").read_bytes()
    cli("replay tuesday --predictions out --state state")
    cli("replay both --predictions whole")
    assert monday + (tmp_path / "out").read_bytes() == (tmp_path / "whole").read_bytes()


def test_going_back_undoes_a_batch_of_wrong_labels(tmp_path, cli):
    wrong = [
        event | {"label": "oops"} if "label" in event else event for event in streams.events(200, 1, 0.25, first=200)
    ]
    streams.write(tmp_path / "good", streams.events(200, share=0.25))
    streams.write(tmp_path / "bad", wrong)
    streams.write(tmp_path / "next", [*streams.events(50, 2, 0, first=400), {"id": "r210", "label": "ant"}])
    cli("replay good --state state")
    cli("replay bad --state state")
    assert re.search(r"\n +1 .* 200 +\d+ +3 .*\n +2 .* 400 +\d+ +4 ", cli("snapshots --state state")[1])
    assert cli("rollback 1 --state state")[0] == 0
    assert "records   0 " in cli("replay bad --state state")[1]
    assert "labels    1\n" in cli("replay next --predictions out --state state")[1]
    assert set(labels_in(tmp_path / "out")) == set(streams.WORDS)


def test_changed_settings_keep_the_model_and_say_so_and_no_secret_is_saved(tmp_path, cli):
    streams.write(tmp_path / "first", streams.events(100))
    streams.write(tmp_path / "second", streams.events(20, share=0, first=100))
    (tmp_path / "new.yaml").write_text(
        "learning: {tau_pseudo: 0.9}\nkafka: {sasl: {mechanism: PLAIN, username: me, password: hunter2}}"
    )
    cli("replay first --state state")
    _, said = cli("replay second --predictions out --state state --config new.yaml")
    assert "`learning` changed" in said and "hunter2" not in said
    assert None not in labels_in(tmp_path / "out")
    assert b"hunter2" not in store.listed(tmp_path / "state")[-1].path.read_bytes()


def test_hidden_labels_score_the_model_and_delayed_ones_come_late(tmp_path, cli):
    events = streams.events(600, share=1)
    truth = {event["id"]: event["label"] for event in events if "label" in event}
    streams.write(tmp_path / "events", [event | {"label": truth[event["id"]]} for event in events if "views" in event])
    _, said = cli("replay events --label-share 0.1 --label-delay 100 --predictions out")
    error, hidden = re.search(r"error +([\d.]+) on (\d+) hidden labels, [\d.]+ for the labels-only twin", said).groups()
    lines = streams.read(tmp_path / "out")
    assert {line["label"] for line in lines[:101]} == {None} and lines[200]["label"]
    assert 510 < int(hidden) < 570
    assert float(error) == pytest.approx(sum(line["label"] != truth[line["id"]] for line in lines) / 600, abs=0.03)


@pytest.mark.parametrize("later", [False, True])
def test_the_labeller_answers_the_queries_and_shows_no_other_label(tmp_path, cli, later):
    events = streams.events(500, share=1)
    truth = {event["id"]: event["label"] for event in events if "label" in event}
    records = [event | {"label": truth[event["id"]]} for event in events if "views" in event]
    streams.write(tmp_path / "events", events if later else records)
    _, said = cli("replay events --labeller --label-share 0.04 --label-delay 5 --queries asked")
    asked = streams.read(tmp_path / "asked")
    assert len(asked) == 19 and asked[0].keys() == {"id", "predicted", "confidence", "reason", "audit"}
    assert "queries   19, 1 for audit" in said and "from 19 labels learned" in said


def test_a_trial_starts_from_a_state_and_leaves_it_as_it_was(tmp_path, cli):
    streams.write(tmp_path / "first", streams.events(100))
    streams.write(tmp_path / "next", streams.events(100, share=1, first=100))
    cli("replay first --state state")
    before = [stored.path.read_bytes() for stored in store.listed(tmp_path / "state")]
    assert "left as it was" in cli("replay next --state state --label-share 0.1 --predictions out")[1]
    assert None not in labels_in(tmp_path / "out")
    assert [stored.path.read_bytes() for stored in store.listed(tmp_path / "state")] == before


@pytest.mark.parametrize("command", ["replay parts", "train parts --state state"])
def test_the_summary_shows_how_a_folder_was_read(tmp_path, cli, command):
    (tmp_path / "parts").mkdir()
    for part in range(2):
        rows = [f"{n % 7 or ''},{'SML'[n % 3]},{['boots', 'unknown'][n % 2]}" for n in range(70)]
        (tmp_path / f"parts/part-{part}.csv").write_text("\n".join(["price,size,label", *rows]))
    status, said = cli(command)
    assert status == 0 and said.count('the class "unknown" (50% of the labels)') == 1
    for shown in (
        '"price" number 14% missing',
        '"size" category (3 values) 0% missing',
        '"boots" (70), "unknown" (70)',
    ):
        assert shown in " ".join(said.split())


def test_the_summary_names_a_standing_alarm_and_the_view_that_is_benched(tmp_path, cli):
    events = streams.events(2500, share=0.05)
    for event in [event for event in events if "views" in event][2000:]:
        name = next(name for name, view in event["views"].items() if isinstance(view, list))
        event["views"][name] = [7.0] * len(event["views"][name])
    streams.write(tmp_path / "events", events)
    said = cli("replay events")[1]
    assert f'standing: input on "{name}". ' in said and f'repair    "{name}" is benched' in said


def test_a_bad_line_is_reported_and_tells_in_the_exit_status(tmp_path, cli):
    lines = streams.write(tmp_path / "events", streams.events(5, share=0)).read_text().splitlines(keepends=True)
    (tmp_path / "events").write_text("".join([*lines[:2], "{oops\n", *lines[2:]]))
    status, said = cli("replay events --predictions out")
    assert status == 1 and "events:3: " in said and "messages  6: 5 answered, 1 unusable" in said
    assert len(labels_in(tmp_path / "out")) == 5


def test_the_daemons_state_is_left_alone_unless_the_flag_names_it(tmp_path, cli, monkeypatch):
    monkeypatch.setenv("STREAMCOT_STATE", "live")
    streams.write(tmp_path / "events", streams.events(5))
    assert cli("replay events")[0] == 0
    assert not (tmp_path / "live").exists()


def test_the_report_is_written(tmp_path, cli):
    streams.write(tmp_path / "events", streams.events(300, share=0.08))
    assert cli("replay events --report page.html")[0] == 0
    assert "events" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("replay absent", "cannot read absent"),
        ("replay events --config absent", "cannot read the settings in absent"),
        ("replay events --report events", "would overwrite the input"),
        ("replay events --predictions out --alarms out", "would overwrite --predictions"),
        ("replay events --report absent/page.html", "a directory that exists"),
        ("replay events --state events", "cannot keep state in events"),
        ("replay events --state state --label-share 0.1", "there is no state in state for the trial"),
        ("replay events --queries asked", "need a budget"),
        ("replay events --labeller", "need a budget"),
        ("train absent --state state", "cannot read absent"),
        ("snapshots --state absent", "there are no snapshots in absent"),
        ("run --port 0", "brokers"),
        ("run --port 70000", "--port: port: input should be less than"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, cli, line, message):
    streams.write(tmp_path / "events", streams.events(5))
    status, said = cli(line)
    assert status == 2 and message in said and said.count("\n") == 1


def test_help_imports_nothing_heavy(cli):
    code = "import sys, streamcot.cli; print(sorted({'numpy', 'pydantic', 'rich'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
    assert re.fullmatch(r"streamcot \d+\.\d+\.\d+\n", cli("--version")[1])


def test_misspelt_fields_are_named_but_not_for_a_file_of_labels(tmp_path, cli):
    streams.write(tmp_path / "events", [{"id": n, "at": n, "t": {"title": "a b"}, "kind": "x"} for n in range(5)])
    streams.write(tmp_path / "labels", [{"id": 1, "knd": "x"}])
    (tmp_path / "typos").write_text("{label: knd, time: att, views: {text: [t.title, t.bdy], image: img}}")
    _, said = cli("replay events --config typos --report page.html")
    unmet = re.findall(r'no record has had "(.+)", which `(.+)` names', said)
    assert unmet == [("t.bdy", "views.text"), ("img", "views.image"), ("att", "time")]
    assert 'none under "knd"' in said and "No label has been learned" in (tmp_path / "page.html").read_text()
    assert "WARNING" not in cli("replay labels --config typos")[1]


def test_a_file_that_was_replayed_without_its_mapping_is_not_counted_as_read(tmp_path, cli):
    streams.write(tmp_path / "events", [{"id": n, "title": "a b"} for n in range(5)])
    (tmp_path / "mapping").write_text("views: {text: title}")
    status, said = cli("replay events --state state")
    assert status == 2 and "no line of events fits the field mapping" in said
    assert "records   5 " in cli("replay events --state state --config mapping")[1]


def test_the_positive_class_has_its_figures_and_a_misspelt_one_a_warning(tmp_path, cli):
    streams.write(tmp_path / "events", streams.events(200, share=0.5))
    (tmp_path / "right").write_text("output: {positive: ant, threshold: 0.2}")
    (tmp_path / "wrong").write_text("output: {positive: Ant, threshold: 0.2}")
    right, wrong = cli("replay events --config right")[1], cli("replay events --config wrong")[1]
    assert re.search(r"positive  ant: [\d.]+ recall, [\d.]+ precision", right) and "WARNING" not in right
    assert re.search(r"accuracy  [\d.]+ on [1-9]\d* recent labels", right)
    assert wrong.count('output.positive is "Ant", but the classes so far are') == 1
