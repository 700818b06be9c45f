import pytest

from streamcot.learning import classes as module
from streamcot.learning.classes import Classes


@pytest.fixture
def classes(monkeypatch):
    """Full, with two real classes among the junk."""
    monkeypatch.setattr(module, "MAX_CLASSES", 5)
    monkeypatch.setattr(module, "PROBATION", 4)
    classes = Classes()
    for label in "aaa12bbb3":
        assert classes.admit(label) is not None
    return classes


def test_a_full_table_is_left_alone_until_a_class_is_refused(classes):
    assert not classes.crowded
    assert classes.admit("4") is None and classes.crowded


def test_a_class_with_enough_labels_takes_the_place_of_those_with_next_to_none(classes):
    assert [classes.admit("c") for _ in range(3)] == [None, None, 5]
    assert classes.admit("4") is None
    assert classes.retire(100).tolist() == [0, -1, -1, 1, -1, 2]
    assert (classes.names, classes.admit("c"), classes.crowded) == (["a", "b", "c"], 2, False)
    assert [classes.current(3, 99), classes.current(1, 99), classes.current(-1, 99)] == [1, -1, -1]
    assert classes.current(1, 100) == 1


def test_junk_stays_out_until_it_has_stopped(classes):
    classes.admit("4")
    classes.retire(0)
    assert [classes.admit(label) for label in "5a6aaaa7"] == [None, 0, None, 0, 0, 0, 0, 2]


def test_classes_with_enough_labels_never_pass_the_limit(classes):
    for label in "112233":
        classes.admit(label)
    assert [classes.admit("c") for _ in range(4)] == [None] * 4 and not classes.crowded


def test_a_merged_class_is_followed_through_a_retirement(classes):
    classes.rename({"3": "b"})
    classes.retire(100)
    assert (classes.names, classes.current(4, 0)) == (["a", "b"], 1)
