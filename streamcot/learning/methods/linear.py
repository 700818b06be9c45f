"""A plain logistic regression on all views and their terms. With many labels, or many classes, it is hard to beat."""

import numpy as np

from streamcot.events.batch import Array
from streamcot.features.spaces import having, side_by_side
from streamcot.features.terms import Terms
from streamcot.learning.basis import Basis
from streamcot.learning.heads import fitted_head
from streamcot.learning.lbfgs import minimise
from streamcot.learning.methods.protocol import Fit, Method, Needed
from streamcot.learning.training_set import Labels, TrainingSet
from streamcot.scoring.model import softmax

FLOOR = 0.02  # times the mean variance: whitening raises no weaker direction further
SPREAD = 64  # the most that the whitened vectors' variances add up to, so that a wide view does not overfit
INTERCEPT = 5  # a constant column this large is hardly penalised
PENALTY = 2.0
TERM_PENALTY = 0.03  # a row of terms has length 1
STEPS = 30
CELLS = 400_000  # labels times classes that are taken at a time


def fit_linear(labels: Labels, basis: Basis, with_terms: list[str]) -> tuple[Array, dict[str, Array]]:
    """Weights on the basis, and on the terms of some views."""
    views, rank = basis.space.views, basis.rank
    rows = np.flatnonzero(having(labels.features, views))
    variances, directions = np.linalg.eigh(basis.covariance[:rank, :rank])
    gains = (variances + FLOOR * variances.mean() + 1e-12) ** -0.5
    gains *= np.sqrt(min(rank, SPREAD) / max(variances @ gains**2, 1e-12))
    whitening = (directions * gains).astype(np.float32)
    x = (side_by_side(labels.features, views)[rows] * np.float32(basis.gain) - basis.means[:rank]) @ whitening
    x = np.hstack([x, np.full((len(x), 1), INTERCEPT, np.float32)])
    terms = {view: own[rows] for view in with_terms if (own := labels.features[view].terms) is not None}

    parts: list[Terms] = [x, *terms.values()]
    splits = np.cumsum([part.shape[1] for part in parts])[:-1]
    penalty = np.concatenate([np.full(p.shape[1], TERM_PENALTY if i else PENALTY, "f4") for i, p in enumerate(parts)])[
        :, None
    ]
    curvature = (
        np.concatenate([(part * part).sum(0) for part in parts])[:, None] * np.float32(0.5 / labels.classes) + penalty
    )
    size = CELLS // labels.classes
    chunks = [([part[at : at + size] for part in parts], rows[at : at + size]) for at in range(0, len(rows), size)]

    def objective(weights: Array) -> tuple[float, Array]:
        gradient = penalty * weights
        value = float(np.vdot(gradient, weights)) / 2
        for some, which in chunks:
            logits, *more = (part @ own for part, own in zip(some, np.split(weights, splits), strict=True))
            errors = softmax(sum(more, logits))
            right = np.arange(len(which)), labels.labels[which]
            value -= float(labels.weights[which] @ np.log(errors[right]))
            errors[right] -= 1
            errors *= labels.weights[which, None]
            gradient += np.vstack([part.T @ errors for part in some])
        return value, gradient

    start = np.zeros((len(penalty), labels.classes), np.float32)
    dense, *sparse = np.split(minimise(objective, start, lambda gradient: gradient / curvature, STEPS), splits)
    weights = np.zeros((basis.x.shape[1], labels.classes), np.float32)
    weights[:rank], weights[-1] = whitening @ dense[:-1], INTERCEPT * dense[-1]
    return weights, dict(zip(terms, sparse, strict=True))


def fit(training: TrainingSet, _: Needed) -> Fit:
    if not (views := training.usual_views(labelled=True)):
        return Fit()
    basis = training.joint_basis(views)
    # A text's words are left to `ngrams`, unless a class is so rare that only calibrated heads are served.
    with_terms = [v for v in views if training.has_few_terms(v) and (v.startswith("object:") or training.imbalanced)]
    return Fit(joint=fitted_head(training, basis, *fit_linear(training.all_labels, basis, with_terms)))


METHOD = Method("linear", prior_weight=0.2, fit=fit, calibrated=True)
