import errno
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from streamcot.errors import UserError
from streamcot.state import store
from streamcot.state.snapshot import pack


def test_a_torn_snapshot_falls_back_to_the_one_before_and_says_so(tmp_path, caplog):
    for value in (1, 2):
        store.save(tmp_path, pack([value]))
    newest = store.listed(tmp_path)[-1].path
    newest.write_bytes(newest.read_bytes()[:-9])
    assert store.load(tmp_path, list[int]) == ([1], 1)
    assert f"{newest} is torn or corrupt" in caplog.text
    assert store.load(tmp_path, list[int]) == ([1], 0)


def test_with_every_snapshot_damaged_it_refuses_each_time_rather_than_start_empty(tmp_path):
    store.save(tmp_path, pack([1]))
    store.listed(tmp_path)[0].path.write_bytes(b"")
    for _ in range(2):
        with pytest.raises(UserError, match="every snapshot"):
            store.load(tmp_path, list[int])


def test_a_full_disk_leaves_the_snapshots_as_they_were(tmp_path):
    store.save(tmp_path, pack([1]))
    (tmp_path / "snapshot.draft").symlink_to("/dev/full")
    with pytest.raises(OSError) as raised:
        store.save(tmp_path, pack([np.ones(100_000)]))
    assert raised.value.errno == errno.ENOSPC
    assert [path.suffix for path in tmp_path.iterdir()] == [".snapshot"]
    assert store.load(tmp_path, list[int]) == ([1], 0)


def test_older_snapshots_are_thinned_by_age(tmp_path, monkeypatch):
    monkeypatch.setattr("streamcot.state.files.sync", lambda path: None)
    end = datetime(2030, 1, 10, 12, 30, tzinfo=UTC)
    for minutes in range(9 * 24 * 60, -1, -30):
        store.save(tmp_path, pack([]), end - timedelta(minutes=minutes))
    ages = [(end - stored.time) / timedelta(hours=1) for stored in store.listed(tmp_path)]
    assert ages == [156.5, 132.5, 108.5, 84.5, 60.5, 36.5, 12.5, 5.5, 4.5, 3.5, 2.5, 2, 1.5, 1, 0.5, 0]


def test_two_cannot_share_a_directory(tmp_path):
    with store.locked(tmp_path), pytest.raises(UserError, match="another streamcot"), store.locked(tmp_path):
        pass
    with store.locked(tmp_path):
        assert (tmp_path / "lock").exists()


def test_a_directory_that_was_made_for_nothing_is_removed_and_no_other(tmp_path):
    with pytest.raises(UserError), store.locked(tmp_path / "states" / "events"):
        raise UserError
    with store.locked(tmp_path / "used"):
        store.save(tmp_path / "used", pack([1]))
    with store.locked(tmp_path):
        pass
    assert [path.name for path in tmp_path.iterdir() if path.is_dir()] == ["used"]


def test_only_the_latest_pins_hold(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "PINS_KEPT", 3)
    for numbers in [(1, 2), (3, 1), (4, 4)]:
        store.pin(tmp_path, *numbers)
    assert store.pinned(tmp_path) == [3, 1, 4]
