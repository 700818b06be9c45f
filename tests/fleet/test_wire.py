import math
import pickle

import numpy as np
import pytest
from msgspec import Struct

from streamcot.events.batch import SERVED, Array, Label
from streamcot.fleet import wire
from streamcot.state import codec


class Sample(Struct):
    arrays: list[Array]
    labels: list[Label] = []


def test_arrays_and_labels_come_back_as_they_were():
    arrays = [np.arange(6.0).reshape(2, 3).T, np.empty((0, 4), np.float32), np.ones(3, bool), np.ones(2, SERVED)]
    labels = ["a\nb", "\ud800", 2**70, True, -math.inf]
    back = wire.loads(wire.dumps(Sample(arrays, labels)), Sample)
    assert repr(back.labels) == repr(labels)
    for before, after in zip(arrays, back.arrays, strict=True):
        assert after.dtype == before.dtype and np.array_equal(after, before)


def test_no_object_is_ever_unpickled():
    objects = wire.dumps(Sample([np.zeros(1, np.int64)])).replace(b'"<i8"', b'"|O"')
    for data in (objects, pickle.dumps(Sample([]))):
        with pytest.raises(wire.Unreadable):
            wire.loads(data, Sample)


def test_a_message_that_is_cut_short_anywhere_is_unreadable():
    data = wire.dumps(Sample([np.arange(3)]))
    for length in range(len(data)):
        with pytest.raises(wire.Unreadable):
            wire.loads(data[:length], Sample)


def test_a_newer_format_is_named(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(codec, "FORMAT", 99)
        data = wire.dumps(Sample([]))
    with pytest.raises(wire.OtherFormat, match="it is in format 99"):
        wire.loads(data, Sample)


@pytest.mark.parametrize("shape", [b"[1000000000000]", b'["a",1000000000000]', b"[-1]", b"[-1,-3]", b"3", b"[null]"])
def test_a_wrong_shape_is_refused_before_memory_is_taken(shape):
    with pytest.raises(wire.Unreadable, match="damaged"):
        wire.loads(wire.dumps(Sample([np.arange(3)])).replace(b"[3]", shape), Sample)


def test_any_plain_dtype_comes_back():
    nested = np.dtype([("served", SERVED), ("vector", "f4", (2, 3)), ("word", "S5")], align=True)
    arrays = [np.ones(2, nested), np.array(["né"]), np.array([b"ab"]), np.ones(2, ">i2"), np.ones(2, "f2")]
    for before, after in zip(arrays, wire.loads(wire.dumps(Sample(arrays)), Sample).arrays, strict=True):
        assert after.dtype.descr == before.dtype.descr and np.array_equal(after, before)


def test_a_field_that_this_version_lacks_is_named():
    data = wire.dumps(Sample([])).replace(b'"labels"', b'"tags"')
    with pytest.raises(wire.OtherFormat, match=r"the field \$\.tags"):
        wire.loads(data, Sample)
