"""Logistic regression on all views together and their kernel features, from all the labels that fit in memory."""

import numpy as np

from streamcot.features.spaces import having
from streamcot.learning.heads import fitted_head
from streamcot.learning.methods import logistic
from streamcot.learning.methods.protocol import Fit, Method, Needed, best_guess
from streamcot.learning.training_set import Guess, TrainingSet

BYTES = 48 << 20


def fit(training: TrainingSet, needed: Needed) -> Fit:
    if not (views := training.usual_views(labelled=True)):
        return Fit()
    labels, basis = training.all_labels, training.joint_basis(views)
    rows, weights = labels.some(BYTES // 4 // (basis.x.shape[1] + 4 * labels.classes))
    usable = having(labels.features, views)[rows]
    x, targets = basis.embed(labels.features, rows[usable]), labels.targets(rows[usable], weights[usable])
    start = np.zeros((x.shape[1], labels.classes), np.float32)
    weights = logistic.fit(basis, x, logistic.cross_entropy(targets), float(targets.sum()), start, steps=25)
    head, guess = fitted_head(training, basis, weights), best_guess(training, needed)
    return Fit(joint=head, guess=Guess(np.where(basis.present[:, None], head.logits, guess.logits), guess.known))


METHOD = Method("joint", prior_weight=0.15, fit=fit, needs=("logistic",), calibrated=True)
