import errno
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from streamcot.runtime.threads import Inline
from streamcot.state import index as module
from streamcot.state.index import ENTRY, Index, IndexState


@pytest.fixture(autouse=True)
def small_segments(monkeypatch):
    monkeypatch.setattr(module, "TAIL", 16)
    monkeypatch.setattr(module, "SLICE", 50)


def add(index, keys, first, horizon=10**6):
    entries = np.zeros(len(keys), ENTRY)
    entries["position"] = np.arange(first, first + len(keys))
    index.append(np.array(keys, np.uint64), entries)
    index.tidy(first + len(keys) - horizon, horizon)


def positions(index, keys):
    return {key: entry[0] for key, entry in index.find(keys).items()}


@pytest.mark.parametrize("make_worker", [Inline, lambda: ThreadPoolExecutor(1)], ids=["inline", "thread"])
def test_the_newest_entry_is_found_through_merges_and_restarts(tmp_path, make_worker):
    draw, expected = np.random.default_rng(0), {}
    known = [0, 2**64 - 1, *draw.integers(2**64, size=600, dtype=np.uint64).tolist()]
    state, position = IndexState(), 0
    for _ in range(4):
        with make_worker() as worker:
            index = Index(tmp_path, state, worker)
            for _ in range(60):
                keys = [known[n] for n in draw.integers(len(known), size=draw.integers(20))]
                add(index, keys, position)
                expected |= {key: position + n for n, key in enumerate(keys)}
                position += len(keys)
                index.prune(())
                if draw.random() < 0.3:
                    worker.submit(int).result()
            assert positions(index, known) == expected
            state = index.state
    assert len(state.segments) < position / 16 / 3


def test_the_horizon_bounds_the_disk(tmp_path):
    index = Index(tmp_path, IndexState(), Inline())
    for first in range(0, 10_000, 20):
        add(index, range(first, first + 20), first, horizon=1000)
        index.prune(())
    assert len(positions(index, range(9000, 10_000))) == 1000
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 1250 * 44


def test_segments_that_a_snapshot_names_outlive_their_merge(tmp_path):
    index = Index(tmp_path, IndexState(), Inline())
    add(index, range(20), 0)
    saved = index.state
    for first in range(20, 400, 20):
        add(index, range(first, first + 20), first)
    index.prune(saved.segments)
    assert positions(Index(tmp_path, saved, Inline()), [5, 25]) == {5: 5}


def test_a_lost_segment_is_reported_and_the_rest_is_used(tmp_path, caplog):
    index = Index(tmp_path, IndexState(), Inline())
    for first in (0, 20):
        add(index, range(first, first + 20), first)
    (tmp_path / "000001.segment").write_bytes(b"torn")
    assert positions(Index(tmp_path, index.state, Inline()), [5, 25]) == {25: 25}
    assert "labels for up to 20 records cannot be joined" in caplog.text


def test_a_full_disk_loses_no_entry(tmp_path):
    index = Index(tmp_path, IndexState(), Inline())
    (tmp_path / "000001.segment").symlink_to("/dev/full")
    with pytest.raises(OSError) as raised:
        add(index, range(20), 0)
    assert raised.value.errno == errno.ENOSPC
    index.tidy(0, 1000)
    assert len(index.state.segments) == 1
    assert positions(index, range(20)) == {n: n for n in range(20)}
