"""Every message that is read has one outcome, and every label one fate."""

import json
import random

import pytest
from streamcot_connectors.files import FileSink, FileSource

from streamcot.runtime.daemon import Daemon
from streamcot.settings.root import Settings
from streamcot.telemetry.recorder import Recorder
from tests import streams

ODD = [None, "", 0, 1.5, True, [], {}, [None], [[1]], {"a": {"b": 1}}, "x" * 20_000, [1, "a"]]
MAPPINGS = [
    {},
    {"id": "sku"},
    {"id": ["id", "shop"]},
    {"label": "outcome"},
    {"views": {"text": "title"}},
    {"views": {"text": "views.text", "size": "views.size"}, "time": "views.text"},
]
FITS_ALL = json.dumps(
    streams.events(1, share=0)[0] | {"sku": 1, "shop": 1, "title": "hat"}
)  # or the file would be refused


def mangled(event, draw):
    event, field = json.loads(json.dumps(event)), draw.choice(["id", "views", "label", "time", "entity"])
    event["shop"] = draw.choice([1, 2, None])
    match draw.randrange(12):
        case 0:
            event[field] = draw.choice(ODD)
        case 1:
            event.pop(field, None)
        case 2:
            event["other"] = event.pop(field, None)
            event.setdefault("label", None)
        case 3:
            event.get("views", {})[draw.choice(["size", "text", "owner"])] = draw.choice(ODD)
        case 4:
            return json.dumps(event)[: draw.randrange(1, 40)]
        case 5:
            return json.dumps(draw.choice([*ODD, {"op": "d", "before": event, "after": None, "source": {}}]))
    return json.dumps(event)


def replay(path, predictions, batch, mapping):
    settings = Settings(**mapping, learning={"iterations": 0}, labels={"wait": 60})
    source = FileSource(str(path), settings, batch)
    return Daemon(settings, source, FileSink(source, settings, str(predictions)), Recorder()).run()


@pytest.mark.parametrize("seed", range(12))
def test_the_counts_add_up_over_valid_mangled_and_mis_mapped_messages(tmp_path, seed):
    draw, path, predictions = random.Random(seed), tmp_path / "events.jsonl", tmp_path / "predictions"
    events = streams.events(150, seed, share=0.12, delay=10)
    lines = [FITS_ALL, *(mangled(event, draw) for event in events + draw.sample(events, 20))]
    path.write_text("\n".join(lines) + "\n")
    reading = replay(path, predictions, draw.choice([7, 50, 1000]), MAPPINGS[seed % len(MAPPINGS)])

    assert len(lines) == reading.messages == sum(reading.outcomes.values())
    assert reading.outcomes.get("answered", 0) == len(streams.read(predictions))
    assert reading.outcomes.get("dead_letter", 0) <= reading.dead_letters
    fates = [reading.labels_repeated, reading.labels_waiting, reading.labels_queued, *reading.unjoined.values()]
    assert reading.labels == reading.status.learning.labels_learned + sum(fates)


def test_each_kind_of_message_has_its_outcome(tmp_path):
    path = tmp_path / "events.jsonl"
    record = {"id": 1, "views": {"size": [1, 2]}}
    odd_view, deletion = {"id": 2, "views": {"size": [1, "a"], "text": "hat"}}, {"id": 1, "label": None}
    streams.write(path, [record, record | {"id": 3, "label": "a"}, odd_view, {"id": 1, "label": "b"}, deletion, {}])
    reading = replay(path, tmp_path / "predictions", 100, {})
    assert reading.outcomes == {"answered": 3, "label": 1, "tombstone": 1, "dead_letter": 1}
