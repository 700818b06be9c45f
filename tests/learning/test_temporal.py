import numpy as np
from msgspec import structs

from streamcot.learning.methods.temporal import propagated_in_time
from streamcot.learning.windows import NOTE, Window
from tests.learning.blobs import records_of

N, PRIORS = 6000, np.full(3, 1 / 3)


def propagated(y, entities):
    """How many records get a class from 150 labels, and the share of those that is right."""
    notes, labelled = np.zeros(N, NOTE), np.random.default_rng(1).random(N) < 0.025
    notes["position"] = np.arange(N)
    window = Window(structs.replace(records_of(a=np.zeros((N, 1))), entities=entities.astype(np.uint64)), notes)
    parts = (window.take(np.flatnonzero(rows)) for rows in (labelled, ~labelled))
    rows, classes = propagated_in_time(next(parts), y[labelled], next(parts), PRIORS)
    return len(rows), (classes == y[~labelled][rows]).sum() / max(len(rows), 1)


def test_labels_spread_along_each_entity_s_runs():
    rng = np.random.default_rng(0)
    entities = rng.integers(4, size=N)
    count, right = propagated(rng.integers(3, size=(4, 6))[entities, np.arange(N) // 1000], entities)
    assert count > N / 2 and right > 0.95


def test_nothing_spreads_where_records_are_independent():
    assert propagated(np.random.default_rng(0).integers(3, size=N), np.zeros(N))[0] == 0
