import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamcot.learning import windows
from streamcot.learning.pool import HISTORY, RECENT, Pool
from streamcot.learning.windows import NOTE, Window, balanced, corrected, trimmed
from tests.learning.blobs import records_of


def window(labels):
    notes = np.zeros(len(labels), NOTE)
    notes["position"], notes["label"], notes["weight"] = np.arange(len(labels)), labels, 1
    return Window(records_of(a=np.zeros((len(labels), 2))), notes)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 5), min_size=1, max_size=60), st.integers(1, 70))
def test_a_class_gives_up_a_label_only_if_none_keeps_more(labels, count):
    labels = np.array(labels)
    rows = balanced(labels, count)
    had, kept = np.bincount(labels), np.bincount(labels[rows], minlength=labels.max() + 1)
    assert len(rows) == min(count, len(labels)) and (kept[kept < had] >= kept.max() - 1).all()
    assert all(set(np.flatnonzero(labels == c)[had[c] - kept[c] :]) <= set(rows) for c in set(labels))


def test_a_full_window_keeps_its_rare_class_and_its_class_mix(monkeypatch):
    monkeypatch.setattr(windows, "LABELS", 100)
    notes = trimmed(window([1] * 10 + [0] * 990)).notes
    assert np.bincount(notes["label"]).tolist() == [90, 10]
    assert np.average(notes["label"], weights=notes["weight"]) == pytest.approx(0.01)


def test_a_correction_replaces_the_label_before_it():
    labelled = window([0, 1, 2])
    labelled.records.keys[2], labelled.notes["corrects"][2] = 0, True
    assert corrected(labelled).notes["label"].tolist() == [1, 2]


def test_the_pool_is_bounded_and_covers_the_whole_stream_evenly():
    pool, records = Pool(), records_of(a=np.zeros((500, 2)))
    for position in range(0, 200_000, 500):
        pool.add(records, position)
        assert len(pool) < 2 * (HISTORY + RECENT)
    held, even = pool.frozen()
    counts = np.bincount(held.notes["position"][even] // 20_000)
    assert counts.min() > 0.9 * counts.max()


def test_the_window_counts_the_bytes_that_its_numbers_take():
    assert window([0] * 10).room(1000, 1600) == 100
