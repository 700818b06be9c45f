"""When refits and updates come."""

from concurrent.futures import Future

import numpy as np
import pytest
from msgspec import structs

from streamcot.learning.schedule import Schedule
from streamcot.runtime.threads import Inline
from tests.learning.blobs import blobs, engine, feed


def refits(records, every, burst=1, **start):
    """Where they fall on a calm stream, with so many labels at each of so many records."""
    schedule, found = Schedule(**start), []
    for at in range(0, records, 100):
        if not at % every:
            schedule.labels, schedule.last_label_at = schedule.labels + burst, at
        if schedule.due(at, classes=2):
            schedule = schedule.after_refit(at, schedule.held + schedule.labels, urgent=False)
            found.append(at)
    return np.array(found)


def test_refits_come_ever_more_seldom_on_a_calm_stream():
    found = refits(2_000_000, every=100)
    assert len(found) < 30 and (found > 200_000).sum() <= 4 and (found < 10_000).sum() > 10


def test_the_pauses_between_bursts_of_labels_do_not_each_refit_a_large_model():
    assert len(refits(400_000, every=4000, burst=500, held=30_000, calm_since=-(10**6))) <= 2


def test_the_last_labels_are_fitted_soon_after_labels_stop():
    taught = engine()
    feed(taught, *blobs(400), np.arange(400) < 150)
    assert taught.learner.fitted_labels >= 147


@pytest.fixture
def grown():
    taught = engine()
    feed(taught, *blobs(260), np.ones(260, bool))
    return taught


def test_a_live_batch_waits_for_one_update_and_the_next_takes_up_the_rest(grown):
    class Busy:
        def submit(self, job):
            return Future()

    grown.worker, updates, learner = Busy(), [], grown.learner
    for seed in range(1, 4):
        before = len(learner.labelled)
        feed(grown, *blobs(50, seed=seed), np.ones(50, bool))
        updates.append(len(learner.labelled) - before)
    assert updates[0] < 10 and min(updates[1:]) > 40


def test_refits_go_on_where_every_live_batch_has_a_check(grown):
    grown.worker, before = Inline(), grown.learner.refits
    for seed in range(1, 9):
        feed(grown, *blobs(64, seed=seed), np.ones(64, bool))
    assert grown.learner.refits >= before + 2


def test_a_member_with_next_to_no_weight_is_neither_served_nor_updated(grown):
    stack, learner = grown.learner.stack, grown.learner
    for whose in ("served", "twin"):
        weights = getattr(stack.stacker, whose)
        setattr(stack.stacker, whose, structs.replace(weights, weights=weights.weights | {"kernel": 1e-3}))
    (resting,) = stack.updated
    stack.update(learner.labelled, learner.known)
    model = stack.fold(learner.model, learner.labelled, 0, False)
    assert stack.updated[0] is resting and all(block.space is not resting.space for block in model.blocks)
    stack.update(learner.labelled, learner.known + 1)
    assert stack.updated[0] is not resting
