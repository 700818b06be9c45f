"""The loop over real files, with faults put in at the connectors."""

import errno
import os
import random
import threading
import time

import pytest
from streamcot_connectors.files import FileSink, FileSource

from streamcot.errors import Unavailable
from streamcot.joins import recent
from streamcot.joins.reread import NOTHING
from streamcot.runtime.connector import Aborted, Start
from streamcot.runtime.daemon import Daemon
from streamcot.runtime.pipeline import State
from streamcot.settings.root import Settings
from streamcot.state import index, store
from streamcot.telemetry.recorder import Recorder
from tests import streams

RECORDS = 600
EVENTS = streams.events(RECORDS, share=0.06)
IDS = [f"r{n}" for n in range(RECORDS)]
LABELLED = len({event["id"] for event in EVENTS if "label" in event})


class Crash(BaseException):
    pass


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    """So that short streams fill segments, and late labels need their records read again."""
    monkeypatch.setattr(index, "TAIL", 32)
    monkeypatch.setattr(recent, "BUDGET", 1)
    monkeypatch.setattr("streamcot.runtime.retry.RETRY_SECONDS", 0.001)
    monkeypatch.setattr("streamcot.joins.reread.RETRY_SECONDS", 0.001)


def daemon_in(directory, batch=50, live=False, **settings):
    directory.mkdir(exist_ok=True)
    settings = Settings(**{"state": directory / "state", "output": {"explain": True}} | settings)
    source = FileSource(str(streams.write(directory / "events.jsonl", EVENTS)), settings, batch)
    sink = FileSink(source, settings, str(directory / "predictions"), str(directory / "alarms"))
    return Daemon(settings, source, sink, Recorder(), live)


def before(end, method, hook):
    """Call `hook(n)` before the n-th call of a connector's method."""
    original, calls = getattr(end, method), iter(range(10**9))
    setattr(end, method, lambda *arguments: (hook(next(calls)), original(*arguments))[1])


def raising(error, *when):
    def hook(n):
        if n in when:
            raise error

    return hook


def output(directory):
    return (directory / "predictions").read_bytes(), (directory / "alarms").read_bytes()


def answered(directory):
    return [line["id"] for line in streams.read(directory / "predictions")]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """In one batch, with every record in memory and no snapshot."""
    directory = tmp_path_factory.mktemp("unbroken")
    reading = daemon_in(directory, batch=10_000, state=None).run()
    assert answered(directory) == IDS
    assert (reading.status.learning.labels_learned, reading.labels_waiting) == (LABELLED, 0)
    return output(directory)


@pytest.mark.parametrize("batch", [1, 37])
def test_neither_the_cut_into_batches_nor_saving_changes_a_byte(tmp_path, unbroken, batch):
    daemon_in(tmp_path, batch, snapshot_seconds=0.2).run()
    assert output(tmp_path) == unbroken


def test_crashes_at_random_points_change_no_byte(tmp_path, unbroken):
    draw, crashes = random.Random(0), 0
    while True:
        daemon = daemon_in(tmp_path, draw.randint(10, 60), snapshot_seconds=1e-9)
        end, method = draw.choice([(daemon.source, "poll"), (daemon.source, "reread"), (daemon.sink, "commit")])
        before(end, method, raising(Crash(), draw.randint(0, 3)))
        try:
            reading = daemon.run()
            break
        except Crash:
            crashes += 1
    assert crashes > 5
    assert output(tmp_path) == unbroken
    assert reading.status.learning.labels_learned == LABELLED


def test_a_corrupt_snapshot_costs_only_time(tmp_path, unbroken):
    daemon = daemon_in(tmp_path, snapshot_seconds=1e-9)
    before(daemon.source, "poll", lambda n: n == 8 and daemon.stop())
    daemon.run()
    store.listed(tmp_path / "state")[-1].path.write_bytes(b"\0" * 100)
    assert daemon_in(tmp_path).run().snapshot_fallbacks == 1
    assert output(tmp_path) == unbroken


def test_nothing_is_saved_before_it_is_committed(tmp_path):
    daemon = daemon_in(tmp_path, snapshot_seconds=1e-9)
    before(daemon.sink, "commit", raising(Crash(), 2))
    with pytest.raises(Crash):
        daemon.run()
    saved, _ = store.load(tmp_path / "state", State)
    assert saved.engine.records == sum("views" in event for event in EVENTS[:100])


def test_withdrawn_output_is_made_again_from_the_snapshot(tmp_path, unbroken, caplog):
    daemon = daemon_in(tmp_path, snapshot_seconds=1e-9)
    before(daemon.sink, "commit", raising(Aborted("the transaction was aborted"), 3, 7))
    daemon.run()
    assert output(tmp_path) == unbroken
    assert "the transaction was aborted" in caplog.text


def test_an_outage_is_shown_and_waited_out(tmp_path, unbroken, caplog):
    daemon, shown = daemon_in(tmp_path), []
    for end, method in [(daemon.source, "poll"), (daemon.source, "reread"), (daemon.sink, "predictions")]:
        before(end, method, raising(Unavailable("no broker answers"), 2, 3))
    before(daemon.sink, "predictions", lambda n: shown.append(daemon.recorder.frame.reading.waiting))
    assert daemon.run().waiting is None
    assert shown[2:6] == [None, "broker", "broker", None]
    assert output(tmp_path) == unbroken
    assert "waiting: no broker answers" in caplog.text


def test_a_stop_during_an_outage_gives_up_and_keeps_the_last_snapshot(tmp_path, unbroken, monkeypatch):
    monkeypatch.setattr("streamcot.runtime.retry.GRACE_SECONDS", 0.01)
    daemon = daemon_in(tmp_path, snapshot_seconds=1e-9)
    before(daemon.sink, "commit", raising(Unavailable("no broker answers"), *range(4, 10_000)))
    before(daemon.sink, "commit", lambda n: n == 6 and daemon.stop())
    assert daemon.run().waiting == "broker"
    daemon_in(tmp_path).run()
    assert output(tmp_path) == unbroken


@pytest.mark.parametrize("live", [False, True])
def test_a_full_disk_is_shown_and_waited_out(tmp_path, monkeypatch, caplog, live):
    daemon, shown = daemon_in(tmp_path, live=live, snapshot_seconds=1e-9), []

    def full_until_shown(descriptor):
        if len(shown) < 3 and store.listed(tmp_path / "state"):
            shown.extend(filter(None, [daemon.recorder.frame.reading.waiting]))
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("streamcot.state.files.sync", lambda path: path.is_file() and full_until_shown(path))
    reading = daemon.run()
    assert shown == ["disk"] * 3 and "the disk is full" in caplog.text
    assert reading.waiting is None and reading.snapshot_failures >= 3
    assert answered(tmp_path) == IDS
    assert store.load(tmp_path / "state", State)[0].engine.records == RECORDS


def stopped_halfway(directory):
    daemon = daemon_in(directory)
    before(daemon.source, "poll", lambda n: n == 6 and daemon.stop())
    return daemon.run().status.records, store.load(directory / "state", State)[0].marks[0].offset


def offset_of(directory, id_):
    return (directory / "events.jsonl").read_bytes().index(b'{"id": "%s", "views"' % id_.encode())


def test_records_between_the_snapshot_and_a_later_commit_are_learned_from_but_not_answered(tmp_path, unbroken):
    done, _ = stopped_halfway(tmp_path)
    daemon = daemon_in(tmp_path)
    start = daemon.source.start
    daemon.source.start = lambda marks: start(marks) and Start(answered={0: offset_of(tmp_path, IDS[done + 70])})
    daemon.run()
    assert output(tmp_path)[0].splitlines() == unbroken[0].splitlines()[done + 70 :]


def test_records_between_an_earlier_commit_and_the_snapshot_are_answered_but_not_learned_from(tmp_path, unbroken):
    done, offset = stopped_halfway(tmp_path)
    daemon = daemon_in(tmp_path, batch=64)
    start = daemon.source.start
    daemon.source.start = lambda marks: start([]) and Start(learned={0: offset})
    daemon.run()
    assert answered(tmp_path) == IDS
    assert output(tmp_path)[0].splitlines()[done:] == unbroken[0].splitlines()[done:]


def test_live_answers_never_wait_for_a_second_read_and_a_stop_loses_none_of_its_labels(tmp_path):
    daemon, released, threads = daemon_in(tmp_path, live=True), threading.Event(), set()

    def slow_and_failing(n):
        threads.add(threading.current_thread())
        assert released.wait(30)
        raise Unavailable("no broker answers")

    before(daemon.source, "reread", slow_and_failing)
    before(daemon.sink, "predictions", lambda n: n == 11 and released.set())
    assert daemon.run().status.learning.labels_learned < LABELLED
    assert answered(tmp_path) == IDS and threads and threading.current_thread() not in threads

    daemon, deadline = daemon_in(tmp_path, live=True), time.monotonic() + 30

    def idle_until_learned(timeout, labels_wanted):
        time.sleep(timeout)
        learned = daemon.recorder.frame.reading.status.learning.labels_learned
        return NOTHING if learned < LABELLED and time.monotonic() < deadline else None

    daemon.source.poll = idle_until_learned
    assert daemon.run().status.learning.labels_learned == LABELLED


def test_live_answers_never_wait_for_a_snapshot(tmp_path, monkeypatch):
    daemon, released = daemon_in(tmp_path, live=True, snapshot_seconds=1e-9), threading.Event()

    def slow_disk(path):
        assert daemon.recorder.frame.reading.waiting == "starting" or released.wait(30)

    monkeypatch.setattr("streamcot.state.files.sync", slow_disk)
    before(daemon.sink, "predictions", lambda n: n == 11 and released.set())
    daemon.run()
    assert answered(tmp_path) == IDS
    assert store.load(tmp_path / "state", State)[0].engine.records == RECORDS
