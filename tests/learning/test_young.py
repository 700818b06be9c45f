import numpy as np
import pytest

from streamcot.learning import young
from streamcot.learning.ensemble.prequential import PrequentialWindow
from streamcot.learning.windows import NOTE, Window
from streamcot.scoring.model import Model
from streamcot.scoring.scorer import ScoredBatch
from tests.learning.blobs import records_of

ARRIVED, SETTLED, RISKS = 0.3, 1000, np.array([0.02, 0.5])
YOUNG = young.Young([SETTLED], [ARRIVED], 0)


def window(rng, n, sampled=1.0):
    """One record in ten is of a risky kind. Returns the labels, and the chance of each one's record."""
    kinds, positions = (rng.random(n) < 0.1).astype(int), np.arange(n)
    arrived, share = YOUNG.arrived_at(positions), np.where(positions < SETTLED, 1, sampled)
    real = (rng.random(n) < RISKS[kinds]) & (rng.random(n) < arrived)
    notes = np.zeros(n, NOTE)
    notes["position"], notes["label"], notes["weight"] = positions, real, np.where(real, 1, 1 / share)
    rows = np.flatnonzero(real | (rng.random(n) < arrived * share))
    return Window(records_of(a=kinds[:, None] * 1.0), notes).take(rows), RISKS[kinds[rows]]


def test_the_weights_give_young_records_their_true_rate(monkeypatch):
    def score(_, records):  # a model that has the odds right but for a factor
        odds = 0.5 * (RISKS / (1 - RISKS))[records.views["1:a"].values[:, 0].astype(int)]
        return ScoredBatch(records, np.empty(0), np.c_[1 / (1 + odds), odds / (1 + odds)], {})

    monkeypatch.setattr(young, "score", score)
    labelled, chances = window(np.random.default_rng(0), 100_000)
    notes = young.rewritten(labelled, YOUNG, 0, Model(classes=[0, 1]), PrequentialWindow()).notes
    notes = np.sort(notes, order="position")
    risky = (chances > 0.4) & YOUNG.has(notes["position"])
    assert notes["label"][risky].mean() < 0.4 and notes["weight"].min() > 0
    assert np.average(notes["label"][risky], weights=notes["weight"][risky]) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("sampled", [1.0, 0.05])
def test_the_coefficient_has_about_the_least_variance(sampled):
    rng, risks, found = np.random.default_rng(1), [], []
    for _ in range(500):
        labelled, chances = window(rng, 5000, sampled)
        notes, is_young = labelled.notes, YOUNG.has(labelled.notes["position"])
        arrived, real = YOUNG.arrived_at(notes["position"]), notes["label"] == 1
        debit = np.where(real, arrived - 1, 1)
        losses = notes["weight"] * (-np.log(chances) * real - np.log(1 - chances) * debit)
        risks.append(np.bincount(is_young, losses) / np.bincount(is_young, notes["weight"] * (real + debit)))
        tested = PrequentialWindow(notes, labelled=np.c_[1 - chances, chances])
        found.append(young.coefficient(notes, YOUNG, 0, tested))
    variances = [np.var(np.array(risks) @ [1 - b, b]) for b in (np.mean(found), *np.linspace(0, 1, 21))]
    assert variances[0] < 1.1 * min(variances) and variances[0] < variances[1]
