import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from streamcot.events.batch import SERVED, JoinedLabel, Records
from streamcot.joins import ranking
from streamcot.learning.classes import Classes
from streamcot.scoring.predictions import Predictions

RNG = np.random.default_rng(0)
CHANCES = RNG.beta(1, 6, 3000).round(2)  # with ties
TRUTH = RNG.random(3000) < CHANCES


def ranked(default, shown, settled=None):
    classes, seen = Classes(), ranking.Ranking("bad", default, 50)
    names = [classes.number(name) is None or name for name in ("other", "good", "bad")]
    for rows in np.array_split(np.arange(3000), 7):
        chances = np.c_[0 * rows, 1 - CHANCES[rows], CHANCES[rows]]
        labels = [JoinedLabel(Records(), 0, names[1 + TRUTH[row]], 0, 50 + row) for row in rows[shown[rows]]]
        seen.see(Predictions(names, np.zeros(len(rows), SERVED), rows, chances), labels, classes)
    return seen.figures(settled)


def expected(rows):
    figures = (score(TRUTH[rows], CHANCES[rows]) for score in (average_precision_score, roc_auc_score))
    return pytest.approx((*figures, TRUTH[rows].sum(), len(TRUTH[rows])))


def test_the_figures_are_scikit_learns_over_the_labelled_records():
    shown = np.arange(3000) % 3 > 0
    assert ranked(None, shown) == expected(shown)
    assert ranked(None, TRUTH) is None


def test_with_a_default_they_are_over_the_latest_records_whose_wait_is_over(monkeypatch):
    monkeypatch.setattr(ranking, "MOST", 2500)
    assert ranked("good", TRUTH, settled=2050) == expected(slice(500, 2000))
