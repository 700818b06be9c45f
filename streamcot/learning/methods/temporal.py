"""Labels propagated in time: a forest on the labelled records and on the pool records next to them in the stream.

An entity's class is taken for a sticky Markov chain. After g records it is the same with probability ρ = exp(−g / τ),
and otherwise drawn anew from the priors. τ is fitted to consecutive labels of the same entity. Where records are
independent there is no such τ, and the method rests.
"""

import numpy as np

from streamcot.events.batch import Array, concatenate
from streamcot.learning.methods import forest, trees
from streamcot.learning.methods.protocol import Fit, Method, Needed
from streamcot.learning.training_set import TrainingSet
from streamcot.learning.windows import Window
from streamcot.scoring.model import one_hot

TREES = 24
TIMES = 2.0 ** np.arange(1, 14)  # the values of τ that are tried, in records
SURE = 0.98  # the most that ρ can be
DOUBT = 0.2
EVIDENCE = 3.0  # the log likelihood ratio against independence that τ needs


def fit(training: TrainingSet, _: Needed) -> Fit:
    labelled, pool, labels = training.inputs.labelled, training.inputs.pool, training.all_labels.labels
    if len(labelled) > len(pool) / 6:  # The labels alone then tell a forest as much.
        return Fit()
    rows, given = propagated_in_time(labelled, labels, pool, training.priors)
    if not len(rows):
        return Fit()
    records, labels = concatenate([labelled.records, pool.records.take(rows)]), np.r_[labels, given]
    views = trees.readable(records, training.serving, share=0.5)
    table = trees.tabled(records, views, labels, np.ones(len(labels), np.float32))
    return Fit(trees=forest.packed(training, table, TREES) if table else None)


def propagated_in_time(labelled: Window, labels: Array, pool: Window, priors: Array) -> tuple[Array, Array]:
    """The pool records whose class is all but given by the labels before and after them, and those classes."""
    positions = np.r_[labelled.notes["position"], pool.notes["position"]]
    entities, n = np.r_[labelled.records.entities, pool.records.entities], len(labelled)
    order = np.lexsort((positions, entities))
    known = order[order < n]
    if (tau := _fit_time(positions[known], entities[known], labels[known], priors)) is None:
        return np.empty(0, int), np.empty(0, int)
    earlier = np.empty(len(order), int)
    earlier[order] = np.cumsum(order < n)
    lifts = np.ones((len(pool), len(priors)))  # each class's posterior over its prior
    for near in (earlier[n:] - 1, earlier[n:]):
        rows = known[near.clip(0, n - 1)]
        rho = SURE * np.exp(-np.abs(positions[rows] - positions[n:]) / tau)
        rho = (rho * (near >= 0) * (near < n) * (entities[rows] == entities[n:]))[:, None]
        lifts *= 1 - rho + rho * one_hot(labels[rows], len(priors)) / (priors + 1e-6)
    lifts /= (lifts @ priors)[:, None]
    posterior = lifts * priors
    given = np.flatnonzero((lifts.min(1) < DOUBT) & (posterior.max(1) > 1 - DOUBT))  # and not by the priors alone
    return given, posterior[given].argmax(1)


def _fit_time(positions: Array, entities: Array, labels: Array, priors: Array) -> float | None:
    pairs = entities[1:] == entities[:-1]
    rho = SURE * np.exp(-np.diff(positions)[pairs] / TIMES[:, None])
    lifts = ((labels[1:] == labels[:-1]) / (priors[labels[1:]] + 1e-6))[pairs]
    evidence = np.log(1 - rho + rho * lifts).sum(1)
    return float(TIMES[evidence.argmax()]) if evidence.max() > EVIDENCE else None


METHOD = Method("temporal", prior_weight=0.6, fit=fit, uses_pool=True)
