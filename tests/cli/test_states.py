"""What a state directory keeps for its user."""

import subprocess
import sys
from pathlib import Path

from streamcot.state import store
from streamcot.state.snapshot import pack
from tests import streams


def test_both_ends_of_a_rollback_outlast_any_thinning(cli):
    for part in range(3):
        streams.write(Path("events.jsonl"), streams.events(40, first=40 * part))
        cli("replay events.jsonl --state state")
    assert "To undo this, go back to snapshot 3" in cli("rollback 2 --state state")[1]
    assert cli("snapshots --state state")[1].count("pinned") == 2
    newest = store.listed(Path("state"))[-1].path.read_bytes()
    for _ in range(10):
        store.save(Path("state"), pack([]))
    store.listed(Path("state"))[-1].path.write_bytes(newest)
    numbers = {stored.number for stored in store.listed(Path("state"))}
    assert {2, 3} <= numbers and len(numbers) < 10
    assert cli("rollback 3 --state state")[0] == 0


def test_a_replay_whose_config_is_forgotten_reads_as_the_state_did(cli):
    events = [e for e in streams.events(600, share=1) if "views" in e and "label" in e]
    rows = [{"id": e["id"], "class": e["label"], "label": "noise", "size": e["views"]["size"]} for e in events]
    streams.write(Path("old.jsonl"), rows[:60])
    streams.write(Path("new.jsonl"), rows[60:])
    Path("settings.yaml").write_text("label: class\nviews: {size: size}\nlearning: {rename: {ant: insect}}")
    assert cli("replay old.jsonl --state state --config settings.yaml")[0] == 0
    assert cli("replay new.jsonl --state state --predictions out.jsonl")[0] == 0
    assert {prediction["label"] for prediction in streams.read(Path("out.jsonl"))} == {"insect", "bee", "cat"}
    assert store.settings(Path("state"))["label"] == "class"


def test_neither_the_classifier_nor_replay_needs_a_module_that_only_unix_has(tmp_path):
    program = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["fcntl", "resource", "termios", "pwd", "grp"]))
        from streamcot import Classifier
        from streamcot.cli import main
        model = Classifier()
        model.learn_one({"text": "red shoes"}, "footwear")
        model.save("state")
        sys.argv[1:] = ["replay", "events.jsonl", "--state", "state"]
        main()
    """
    streams.write(tmp_path / "events.jsonl", streams.events(20))
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
