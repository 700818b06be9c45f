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
