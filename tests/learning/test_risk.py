import numpy as np
import pytest

from streamcot.learning.methods.risk_rewrite import non_negative_risk
from streamcot.learning.risk import rewrite
from streamcot.scoring.model import softmax

PRIORS = np.array([0.5, 0.3, 0.2])
LABELS = np.repeat(np.arange(3), 10)


def losses(classes, rng):
    """A fixed, imperfect classifier's Brier loss for every label, on records of these classes."""
    p = softmax(1.5 * np.eye(3)[classes] + rng.normal(size=(len(classes), 3)) * (0.6 + 0.4 * classes[:, None]))
    return (p**2).sum(1, keepdims=True) - 2 * p + 1


def window(rng, unlabelled, labels=LABELS, **shrinkage):
    return rewrite(losses(labels, rng), labels, losses(rng.choice(3, unlabelled, p=PRIORS), rng), PRIORS, **shrinkage)


@pytest.fixture(scope="module", params=[30, 1000])
def windows(request):
    rng = np.random.default_rng(0)
    return [window(rng, request.param, shrinkage=0) for _ in range(2000)]


def best(windows):
    return np.linalg.solve(np.mean([w.curvature for w in windows], 0), np.mean([w.u for w in windows], 0))


def test_it_is_unbiased_for_any_coefficients(windows):
    rng = np.random.default_rng(1)
    classes = rng.choice(3, 400_000, p=PRIORS)
    truth = losses(classes, rng)[np.arange(len(classes)), classes].mean()
    for b in (np.zeros(3), best(windows), windows[0].equal_covariance(), np.array([2.0, -1.0, 0.5])):
        risks = np.array([w.risk(b) for w in windows])
        assert abs(risks.mean() - truth) < 4 * risks.std() / np.sqrt(len(risks)) + 0.002


def test_its_variance_matches_the_formula(windows):
    for b in (np.zeros(3), best(windows), np.array([2.0, -1.0, 0.5])):
        assert np.var([w.risk(b) for w in windows]) == pytest.approx(np.mean([w.variance(b) for w in windows]), rel=0.1)


def test_the_optimal_coefficients_lower_the_variance(windows):
    b = best(windows)
    assert np.var([w.risk(b) for w in windows]) < 0.95 * np.var([w.supervised for w in windows])
    one, rng = windows[0], np.random.default_rng(2)
    assert all(one.variance(one.optimal()) < one.variance(one.optimal() + rng.normal(0, 0.1, 3)) for _ in range(50))


@pytest.mark.parametrize(("labels", "unlabelled"), [(10, 30), (10, 240), (120, 3000)])
def test_the_estimate_that_ships_is_closer_than_the_supervised_one(labels, unlabelled):
    """With the default shrinkage, and b from the same window as the risk."""
    rng = np.random.default_rng(4)
    classes = rng.choice(3, 400_000, p=PRIORS)
    truth = losses(classes, rng)[np.arange(len(classes)), classes].mean()
    found = [window(rng, unlabelled, np.repeat(np.arange(3), labels)) for _ in range(600)]
    supervised, rewritten = ((np.array([(w.supervised, w.risk(w.optimal())) for w in found]) - truth) ** 2).mean(0)
    assert rewritten < (0.97 if unlabelled == 30 else 0.9) * supervised


@pytest.mark.parametrize("eta", [-0.7, 0.0, 0.4, 1.0])
def test_it_contains_pnu(eta):
    rng, theta = np.random.default_rng(3), np.array([0.3, 0.7])
    positive, negative, unlabelled = rng.random((8, 2)), rng.random((12, 2)), rng.random((50, 2))
    p, n, u = positive.mean(0), negative.mean(0), unlabelled.mean(0)  # by the label that is charged: + then −
    pn = theta[0] * p[0] + theta[1] * n[1]
    pu, nu = theta[0] * (p[0] - p[1]) + u[1], theta[1] * (n[1] - n[0]) + u[0]
    pnu = (1 - abs(eta)) * pn + abs(eta) * (pu if eta >= 0 else nu)
    moments = rewrite(np.vstack([positive, negative]), np.repeat([0, 1], [8, 12]), unlabelled, theta)
    assert moments.risk(np.array([max(-eta, 0), max(eta, 0)])) == pytest.approx(pnu)


def test_the_non_negative_correction_drops_a_part_that_went_below_zero():
    labels, shares, b = np.array([0, 1]), np.array([0.5, 0.5], "f4"), np.array([0.5, 0.5], "f4")
    loss = non_negative_risk(shares, labels, np.ones(1, "f4"), b)
    unsure, overfitted = np.full((3, 2), 0.5, "f4"), np.array([[0.999, 0.001], [0.001, 0.999], [0.5, 0.5]], "f4")
    assert loss(unsure)[0] == pytest.approx(np.log(2))
    assert loss(overfitted)[0] == pytest.approx(-0.5 * np.log(0.999), rel=1e-3)
