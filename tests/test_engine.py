"""Streams of every odd make-up: the engine must answer them all, the same however they are cut, and after a restore."""

import random

import numpy as np
import pytest

from streamcot.engine import EngineState
from streamcot.events.batch import JoinedLabel
from streamcot.events.decoder import Decoder
from streamcot.settings.fields import Fields
from streamcot.state import snapshot
from tests.learning.blobs import engine

RECORDS = 700
KINDS = {
    "array": lambda draw, y: [draw.gauss(y, 1) for _ in range(5)],
    "number": lambda draw, y: [draw.gauss(y, 1)],
    "constant": lambda draw, y: [3.0, 3.0],
    "gappy": lambda draw, y: [None, draw.choice([None, y, 1e200])],
    "text": lambda draw, y: f"w{y} w{draw.randrange(9)}",
    "unique": lambda draw, y: f"w{draw.getrandbits(40)}",
    "same": lambda draw, y: "hello",
    "object": lambda draw, y: {"n": draw.gauss(y, 1), "c": f"c{draw.randrange(y + 1)}"},
    "open": lambda draw, y: {f"k{draw.randrange(2000)}": 1, f"y{y}": draw.gauss(0, 1)},
}
WHEN = [
    lambda draw, n: True,
    lambda draw, n: True,
    lambda draw, n: draw.random() < 0.5,
    lambda draw, n: draw.random() < 0.02,
    lambda draw, n: n < 200,
    lambda draw, n: n > 400,
]


def stream(seed):
    draw = random.Random(seed)
    views = {kind: draw.choice(WHEN) for kind in draw.sample(sorted(KINDS), draw.randint(1, 3))}
    classes, share = draw.choice([2, 3, 40]), draw.choice([0.01, 0.04])
    y = [draw.randrange(classes) for _ in range(RECORDS)]
    rows = [{kind: KINDS[kind](draw, y[n]) for kind, when in views.items() if when(draw, n)} for n in range(RECORDS)]
    return Decoder(Fields()).records(rows), [(n, y[n]) for n in range(RECORDS) if draw.random() < share]


def answers(learner, records, labels, start, stop):
    examples = [JoinedLabel(records, n, label, n + 1 - start, n) for n, label in labels if start <= n < stop]
    return learner.process(records.take(slice(start, stop)), examples, {}).predictions.served


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(24))
def test_an_odd_stream_is_answered_the_same_across_a_restore(seed, tmp_path):
    (records, labels), cut = stream(seed), random.Random(seed).randrange(1, RECORDS)
    whole, first = engine(), engine()
    served = answers(whole, records, labels, 0, RECORDS)
    assert ((served["confidence"] >= 0) & (served["confidence"] <= 1)).all()
    assert not whole.status().learning.failures

    before = answers(first, records, labels, 0, cut)
    snapshot.write(path := tmp_path / "snapshot", snapshot.pack(first.state))
    after = answers(engine(snapshot.read(path, EngineState)), records, labels, cut, RECORDS)
    assert np.array_equal(np.concatenate([before, after]), served)
