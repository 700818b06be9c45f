"""A snapshot from an earlier day must still open, so that an upgrade never costs a model.

When the state's layout has to change, raise `snapshot.FORMAT` and store a new one:

    python -m tests.state.test_stored
"""

import gzip
import tempfile
from pathlib import Path

from msgspec.structs import replace
from streamcot_connectors.files import FileSink, FileSource

from streamcot.runtime.daemon import Daemon
from streamcot.runtime.pipeline import State
from streamcot.settings.root import Settings
from streamcot.state import snapshot, store
from streamcot.telemetry.recorder import Recorder
from tests import streams

STORED = Path(__file__).with_name("stored.snapshot.gz")
EVENTS = streams.events(260, share=0.4)
SAVED_AFTER = 200


def replay(directory, events):
    settings = Settings(state=directory)
    source = FileSource(str(streams.write(directory / "events", events)), settings)
    return Daemon(settings, source, FileSink(source, settings, str(directory / "out"), None), Recorder()).run()


def unpacked(directory):
    path = directory / "000001-20270101T000000Z.snapshot"
    path.write_bytes(gzip.decompress(STORED.read_bytes()))
    return path


def test_it_serves_and_joins_labels_to_the_records_before_it(tmp_path):
    unpacked(tmp_path)
    reading = replay(tmp_path, EVENTS)
    truth = {event["id"]: event["label"] for event in EVENTS if "label" in event}
    lines = streams.read(tmp_path / "out")
    assert len(lines) == sum("views" in event for event in EVENTS[SAVED_AFTER:])
    assert reading.status.learning.labels_learned == len(truth)
    right = [line["label"] == truth[line["id"]] for line in lines if line["id"] in truth]
    assert sum(right) > 0.8 * len(right)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        replay(Path(name), EVENTS[:SAVED_AFTER])
        state = snapshot.read(path := store.listed(Path(name))[-1].path, State)
        state.marks, state.written = [replace(mark, name="events") for mark in state.marks], {}  # no local paths
        snapshot.write(path, snapshot.pack(state))
        STORED.write_bytes(gzip.compress(path.read_bytes(), mtime=0))
