"""Has a release write the fixtures in `format_1/`, from generated events. They are kept for good, and never rewritten.

    python -m tests.state.write_format_1 PYTHON [CASE ...]

PYTHON has commit 921d153 installed. Each archive holds a state, the events before and after it, and what that commit
made of them.
"""

import json
import random
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from tests import streams
from tests.servers.daemon import Daemon
from tests.servers.kafka import kafka
from tests.state.fixtures import FOLDER, produce, topic_ids

START = 1_700_000_000

REPLAY = """
import json, sys, msgspec
from streamcot.daemon import Daemon
from streamcot.settings.root import Settings
from streamcot.state import index
from streamcot.telemetry.recorder import Recorder
from streamcot_connectors.files import FileSink, FileSource

class Source(FileSource):
    def marks(self):  # with no path of this machine
        return [msgspec.structs.replace(mark, name=self.path) for mark in super().marks()]

index.TAIL = 512  # A segment of the usual size would take a megabyte.
settings = Settings(**json.loads(sys.argv[1]))
source = Source("events.jsonl", settings, 256)
reading = Daemon(settings, source, FileSink(source, settings, sys.argv[2] or None, None), Recorder()).run()
print(json.dumps(msgspec.to_builtins(reading, enc_hook=float)))
"""


def numbers(draw, label, lift=2.0, width=4):
    return [round(draw.gauss(lift * (column == label), 1), 1) for column in range(width)]


def fault():
    """One of three views moves by 5 σ, and labels stop. The state is saved while that view is benched."""
    draw, events, truth = random.Random(1), [], {}
    for n in range(5600):
        truth[f"r{n}"] = label = draw.randrange(3)
        views = {name: numbers(draw, label) for name in ("current", "sound", "vibration")}
        if n >= 3300:
            views["sound"] = [round(x + 5 * (-1) ** column, 1) for column, x in enumerate(views["sound"])]
        events.append({"id": f"r{n}", "views": views} | ({"label": label} if n < 3300 and n % 12 == 0 else {}))
    return {}, events[:3600], events[3600:], truth


def joins():
    """Records in an index segment and in its tail, labels that wait for their records, and open label queries."""
    draw, records, truth = random.Random(2), [], {}
    for n in range(1300):
        truth[f"r{n}"] = label = draw.randrange(3)
        records.append({"id": f"r{n}", "views": {"a": numbers(draw, label), "b": numbers(draw, label)}})

    def labels(ns):
        return [{"id": f"r{n}", "label": truth[f"r{n}"]} for n in ns]

    before = [record | (labels([n])[0] if n % 10 == 0 else {}) for n, record in enumerate(records[:900])]
    before += labels(range(1001, 1021))
    late, repeated = labels(range(5, 900, 10)), labels(range(0, 900, 100))
    return {"labels": {"ask_share": 0.02}}, before, [*records[900:1100], *late, *repeated, *records[1100:]], truth


def defaults():
    """Only positives are labelled, 100 records late. They are held until the default labels of their time are due."""
    draw, timed, truth = random.Random(3), [], {}
    for n in range(2400):
        fraud = draw.random() < 0.12
        truth[f"r{n}"] = "fraud" if fraud else "fine"
        views = {"payment": numbers(draw, int(fraud), 2.5, 3), "device": numbers(draw, int(fraud), 2.5, 3)}
        timed.append((n, {"id": f"r{n}", "time": START + 60 * n, "views": views}))
        if fraud:
            timed.append((n + 100.5, {"id": f"r{n}", "label": "fraud"}))
    timed.sort(key=lambda pair: pair[0])
    settings = {
        "labels": {"default": "fine", "default_after": 30_000},
        "output": {"positive": "fraud", "threshold": 0.3},
    }
    return settings, [e for at, e in timed if at < 1500], [e for at, e in timed if at >= 1500], truth


def text():
    """Text, objects and numbers; some records lack a view, and two classes were merged."""
    events = streams.events(1500, share=1.0, delay=20)
    truth = {event["id"]: event["label"] for event in events if "label" in event}
    draw, kept = random.Random(4), []
    for event in events:
        n = int(event["id"][1:])
        if n % 5:
            event.pop("label", None)
        elif event.get("label") == "cat" and n % 2:
            event["label"] = "kitten"
        if "views" in event and draw.random() < 0.1:
            del event["views"][draw.choice(list(event["views"]))]
        kept += [event] if len(event) > 1 else []
    cut = next(row for row, event in enumerate(kept) if event["id"] == "r1000" and "views" in event)
    return {"learning": {"rename": {"kitten": "cat"}}}, kept[:cut], kept[cut:], truth


def write_replay(python, directory, case):
    settings, before, after, truth = case()

    def replay(state, events, out="", **more):
        streams.write(directory / "events.jsonl", events)
        command = [python, "-c", REPLAY, json.dumps(settings | more | {"state": state}), out]
        reading = json.loads(subprocess.run(command, cwd=directory, check=True, stdout=subprocess.PIPE).stdout)
        (directory / "events.jsonl").unlink()
        return reading

    def go_on(events, **more):
        shutil.copytree(directory / "state", directory / "copy")
        reading, predictions = replay("copy", before + events, "out", **more), streams.read(directory / "out")
        shutil.rmtree(directory / "copy")
        (directory / "out").unlink()
        return reading, predictions

    if "learning" in settings:  # so that there is a class to merge
        replay("state", before[: len(before) // 2], learning={})
    saved = replay("state", before)
    probe = [{key: event[key] for key in event.keys() - {"label"}} for event in after if "views" in event][:100]
    frozen = {"learning": settings.get("learning", {}) | {"frozen": True}}
    frozen["output"] = settings.get("output", {}) | {"probabilities": True}
    ended, predictions = go_on(after)
    return {
        "settings": settings,
        "before": before,
        "after": after,
        "truth": truth,
        "saved": saved,
        "ended": ended,
        "predictions": [line["label"] for line in predictions],
        "probe": {"settings": frozen, "events": probe, "predictions": go_on(probe, **frozen)[1]},
    }


def released(python, directory, broker, **settings):
    wrapper = ["sh", "-c", 'cd /; shift; exec "$0" "$@"', python]
    return Daemon(directory, wrapper, brokers=broker.address, **settings)


def messages(events, first=0):
    return [[str(event["id"]), json.dumps(event), 1000 * (START + first + n)] for n, event in enumerate(events)]


def views(python, directory, broker):
    """Only the view on the other topic tells the classes apart, and no record has a label yet."""
    draw = random.Random(5)
    leading = [{"id": n, "values": numbers(draw, -1)} for n in range(400)]
    other = [{"id": n, "values": numbers(draw, n % 3, lift=6)} for n in range(400)]
    for first in range(0, 400, 4):  # so that the offsets on the two topics differ
        other[first : first + 4] = reversed(other[first : first + 4])
    topics = {"old-records": messages(leading[:300]), "old-current": messages(other[:300])}
    for topic, written in topics.items():
        produce(broker, broker.topic(name=topic, config={"retention.ms": -1}), written)
    mapping = {"vibration": "values", "current": {"fields": "values", "topic": "old-current"}}
    with released(python, directory / "run", broker, topic="old-records", views=mapping) as daemon:
        daemon.wait_for("streamcot_predictions_total", 300)
        assert daemon.stop() == 0
    daemon.state.rename(directory / "state")
    after = {"old-records": messages(leading[300:], 1000), "old-current": messages(other[300:], 1000)}
    return {"topics": topics, "topic_ids": topic_ids(broker, topics), "views": mapping, "after": after}


def fleet(python, directory, broker):
    """The learner stops after 400 records. The scorer reports 200 more, which the learner has yet to read."""
    events = streams.events(600, share=0.3, delay=20)
    cut = next(row for row, event in enumerate(events) if event["id"] == "r400" and "views" in event)
    topic, records = broker.topic(name="old-events", config={"retention.ms": -1}), messages(events)
    settings = {"topic": topic, "models_topic": "old-models", "digests_topic": "old-digests"}
    settings["output"] = {"probabilities": True}
    with (
        released(python, directory / "run" / "learner", broker, role="learner", **settings) as learner,
        released(python, directory / "run" / "scorer", broker, role="scorer", **settings) as scorer,
    ):
        produce(broker, topic, records[:cut])
        learner.wait_for("streamcot_position_records", 400)
        learner.wait_for("streamcot_rounds_total", 2)
        assert learner.stop() == 0
        models = broker.messages("old-models")
        scorer.wait_for("streamcot_model_version", int.from_bytes(models[-1].value()[:8]))
        produce(broker, topic, records[cut:])
        predictions = broker.read(f"{topic}.predictions", 600)[400:]
        assert scorer.stop() == 0
    learner.state.rename(directory / "state")
    topics = {topic: records}
    for name, found in ("old-models", models[-1:]), ("old-digests", broker.messages("old-digests")):
        topics[name] = [[m.key().decode(), m.value().decode("latin-1"), m.timestamp()[1]] for m in found]
    labels = len({event["id"] for event in events if "label" in event})
    return {"topics": topics, "topic_ids": topic_ids(broker, topics), "predictions": predictions, "labels": labels}


def archive(name, write):
    def anonymous(member):
        if Path(member.name).name not in ("lock", "run"):
            return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)
        return None

    with tempfile.TemporaryDirectory() as folder:
        directory = Path(folder)
        (directory / "case.json").write_text(json.dumps(write(directory)))
        for older in sorted(directory.glob("state/*.snapshot"))[:-1]:
            older.unlink()
        with tarfile.open(FOLDER / f"{name}.tar.xz", "w:xz") as tar:
            for path in sorted(directory.iterdir()):
                tar.add(path, path.name, filter=anonymous)


if __name__ == "__main__":
    python, *names = sys.argv[1:]
    for case in (fault, joins, defaults, text):
        if case.__name__ in names or not names:
            archive(case.__name__, lambda directory, case=case: write_replay(python, directory, case))
    if cases := [case for case in (views, fleet) if case.__name__ in names or not names]:
        with kafka() as broker:
            for case in cases:
                archive(case.__name__, lambda directory, case=case: case(python, directory, broker))
