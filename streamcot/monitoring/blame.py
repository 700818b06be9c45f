"""Judging by labels which view is broken."""

from collections.abc import Collection

import numpy as np

from streamcot.learning.ensemble.prequential import PrequentialWindow

EARLIER = 100  # labels that show how right a view usually is


def soundness(evidence: PrequentialWindow, keys: Collection[str], onset: int) -> dict[str, float]:
    """For each view, the log odds from the labels since `onset` that it is as right as before, not a mere guess."""
    labels, late, odds = evidence.notes["label"], evidence.notes["position"] >= onset, dict.fromkeys(keys, 0.0)
    for key, logits in evidence.by_view("logistic").items():
        heard, said = ~np.isnan(logits[:, 0]), logits.argmax(1)
        earlier, right = np.flatnonzero(heard & ~late)[-EARLIER:], said == labels
        if key in keys and len(earlier):
            usual = (right[earlier].sum() + 1) / (len(earlier) + 2)
            chance = min(usual, max(0.01, np.mean(said[earlier, None] == labels[earlier])))
            ratios = np.where(right, np.log(usual / chance), np.log((1 - usual) / (1 - chance)))
            odds[key] = float(ratios[heard & late].sum())
    return odds
