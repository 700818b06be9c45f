"""Of views that disagree, which one is broken: the other views can tell, or else labels can."""

from collections.abc import Collection, Mapping
from statistics import fmean

import numpy as np

from streamcot.learning.ensemble.prequential import PrequentialWindow
from streamcot.monitoring.detectors.agreement import AgreementDetector

EARLIER = 100  # labels that show how right a view usually is
SURE = 2.5  # log odds


def odd_view(agreement: AgreementDetector, views: Collection[str]) -> str | None:
    """The view that has lost most of its agreement with the others, if they still agree among themselves."""
    view = max(views, key=lambda view: agreement.fall(view, views))
    rest = [pair.fall for pair in agreement.among(set(views) - {view})]
    lost = fmean([(pair.usual - pair.level) / pair.lead for pair in agreement.of(view, views)] or [0.0])
    return view if rest and fmean(rest) < agreement.fall(view, views) / 3 and lost > 0.5 else None


def refuted(odds: Mapping[str, float]) -> str | None:
    """The view that labels speak against, if they confirm another."""
    worst = min(odds, key=odds.__getitem__)
    return worst if odds[worst] < -SURE and max(odds.values()) > SURE else None


def log_odds(prequential: PrequentialWindow, keys: Collection[str], onset: int) -> dict[str, float]:
    """For each view, the log odds from the labels since `onset` that it is as right as before, and no mere guess."""
    labels, positions, odds = prequential.notes["label"], prequential.notes["position"], dict.fromkeys(keys, 0.0)
    for key, logits in prequential.by_view("logistic").items():
        present, predicted = ~np.isnan(logits[:, 0]), logits.argmax(1)
        earlier, right = np.flatnonzero(present & (positions < onset))[-EARLIER:], predicted == labels
        if key in keys and len(earlier):
            usual = (right[earlier].sum() + 1) / (len(earlier) + 2)
            chance = min(usual, max(0.01, np.mean(predicted[earlier, None] == labels[earlier])))
            ratios = np.where(right, np.log(usual / chance), np.log((1 - usual) / (1 - chance)))
            odds[key] = float(ratios[present & (positions >= onset)].sum())
    return odds
