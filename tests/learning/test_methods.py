"""The contract that every method keeps."""

import logging
from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from streamcot.events.decoder import Decoder
from streamcot.learning import refit
from streamcot.learning.ensemble.members import member_logits
from streamcot.learning.learner import Learner
from streamcot.learning.methods import METHODS
from streamcot.learning.training_set import Labels, training_set
from streamcot.scoring.model import featurise
from streamcot.settings.fields import Fields
from tests.learning.blobs import blobs, inputs_of

LABELLED, RIVER = 150, {"a": {"classifier": "naive_bayes.GaussianNB"}}
VIEWS, Y = blobs(1100, apart=0.9)
TEXTS = [f"w{y}{n % 5} v{n % 7}" for n, y in enumerate(Y)]
RECORDS = Decoder(Fields()).records([{"a": a, "b": b, "t": t} for a, b, t in zip(*VIEWS.values(), TEXTS, strict=True)])
every_method = pytest.mark.parametrize("name", METHODS)


def fitted(name, inputs, monkeypatch):
    """The logits of a method's members for all records, fitted with no other methods than those it needs."""
    monkeypatch.setattr(refit, "METHODS", {other: METHODS[other] for other in (*METHODS[name].needs, name)})
    learner = Learner(known=3, labelled=inputs.labelled)
    learner.classes.names = [0, 1, 2]
    learner.adopt(refit.RefitJob(inputs, 0, learner.stack.ensemble, learner.stack.prequential)())
    assert not learner.failures
    logits = member_logits(learner.stack.groups, featurise(learner.stack.ensemble.maps, RECORDS), 3)
    logits |= {method: member.trees(RECORDS) for method, member in learner.stack.ensemble.trees.items()}
    return {member: own for member, own in logits.items() if member.partition("/")[0] == name}


@every_method
def test_it_comes_after_those_that_it_needs(name):
    assert {*METHODS[name].needs} <= {*list(METHODS)[: list(METHODS).index(name)]} and METHODS[name].prior_weight > 0


@every_method
def test_it_learns_and_gives_the_same_heads_again(name, monkeypatch):
    inputs = inputs_of(RECORDS, Y, LABELLED, river=RIVER)
    first, second = fitted(name, inputs, monkeypatch), fitted(name, inputs, monkeypatch)
    assert first and all((logits.argmax(1) != Y)[LABELLED:].mean() < 0.15 for logits in first.values())
    assert all(np.array_equal(first[member], second[member]) for member in first)


@every_method
def test_it_never_reads_a_label_of_the_pool(name, monkeypatch):
    inputs = inputs_of(RECORDS, Y, LABELLED, river=RIVER)
    blind = inputs.pool.notes.copy()
    blind["label"] = 0
    first = fitted(name, inputs, monkeypatch)
    second = fitted(name, replace(inputs, pool=structs.replace(inputs.pool, notes=blind)), monkeypatch)
    assert all(np.array_equal(first[member], second[member]) for member in first)


@every_method
def test_it_does_without_those_that_it_needs_and_changes_nothing(name):
    training = training_set(inputs_of(RECORDS, Y, LABELLED, benched=["12:b"]))
    for array in (training.targets, training.weights, *(basis.x for basis in training.bases.values())):
        array.flags.writeable = False
    fit = METHODS[name].fit(training, {})
    assert all(np.isfinite(head.logits).all() for _, head in fit.all_heads)
    assert fit.trees is None or "12:b" not in fit.trees.views
    assert fit.joint is None or "12:b" not in fit.joint.basis.space.views


def test_a_bug_in_a_method_is_logged_with_its_traceback(monkeypatch, caplog, logged_bugs):
    monkeypatch.setitem(METHODS, "joint", replace(METHODS["joint"], fit=lambda *_: [][0]))
    ensemble = refit.fit_ensemble(training_set(inputs_of(RECORDS, Y, LABELLED)))
    assert ensemble.failed == ["joint"] and ensemble.groups
    assert logged_bugs.pop().levelno == logging.ERROR and "IndexError" in caplog.text


def test_a_sample_of_labels_may_leave_out_classes():
    labels = np.arange(2000)[::-1] % 1900
    rows, weights = Labels({}, labels, np.ones(2000, np.float32), 1900).some(1500)
    assert len(rows) == 1500 and weights.mean() == pytest.approx(1)
