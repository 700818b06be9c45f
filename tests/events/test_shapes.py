import numpy as np
import pytest

from streamcot.events.shapes import LONGEST_LEAD, MAX_NAMES, UNUSED_AFTER, Shapes
from tests.events.decoded import decode, named_views, reasons, views


def admitted(values, cut=1000):
    """The shape that each record's view is let through in, and the rejects."""
    shapes, events = Shapes(), [{"id": 1, "views": {"v": value, "other": [1]}} for value in values]
    batches = [shapes.admit(decode(events[start : start + cut])) for start in range(0, len(events), cut)]
    rows = [row for batch in batches for row in views(batch.records)]
    assert all(row.pop("1:other") for row in rows)
    return [next(iter(row), None) for row in rows], [reason for batch in batches for _, reason in reasons(batch)]


@pytest.mark.parametrize("odd", [[1], "n/a text", {"error": "timeout"}])
def test_an_odd_first_record_fixes_no_shape(odd):
    keys, rejects = admitted([odd] + [[1, 2]] * 5)
    assert (keys[1:], rejects) == (["2:v"] * 5, [])


def test_an_odd_record_loses_only_that_view():
    keys, rejects = admitted([[1, 2]] * 3 + [[1, 2, 3], [1, 2]])
    assert keys == ["2:v"] * 3 + [None, "2:v"]
    assert rejects == ['view "v" has 3 numbers; earlier records had 2 numbers']


@pytest.mark.parametrize("cut", [1, 7, 1000])
def test_a_lasting_change_is_followed_however_the_stream_is_cut(cut):
    keys, _ = admitted([[1, 2]] * 80 + [[1, 2, 3]] * 80, cut)
    assert keys == ["2:v"] * 80 + [None] * (LONGEST_LEAD - 1) + ["3:v"] * (81 - LONGEST_LEAD)


@pytest.mark.parametrize("cut", [1, 1000])
def test_a_length_that_varies_settles_on_one_shape(cut):
    widths = np.random.default_rng(0).integers(3, 12, 600)
    keys, _ = admitted([[0.5] * width for width in widths], cut)
    assert len(set(keys[10:]) - {None}) == 1


def test_ever_new_view_names_are_refused_until_old_ones_fall_out_of_use():
    shapes = Shapes()
    batch = shapes.admit(decode([{"id": n, "views": {f"v{n}": [1]}} for n in range(33)]))
    assert reasons(batch) == [("shape", 'view "v32" is one more than the limit of 32 views')]
    shapes.records += UNUSED_AFTER
    assert named_views(shapes.admit(decode([{"id": 1, "views": {"new": [1]}}]))) == [{"1:new": [1]}]


def test_the_names_behind_columns_are_kept_for_alarms_and_bounded():
    shapes = Shapes()
    for part in range(4):
        shapes.admit(decode([{"id": 1, "views": {"t": " ".join(f"w{part}x{n}" for n in range(MAX_NAMES // 3))}}]))
    assert len(shapes.names) <= MAX_NAMES and {"w0x0", "w3x0"} <= set(shapes.names.values())
