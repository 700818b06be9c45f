"""Scored records as the predictions that the output settings ask for."""

from collections.abc import Callable

import numpy as np
from msgspec import structs

from streamcot.events.batch import Array, Records, view_name
from streamcot.scoring.cap import FlagCap
from streamcot.scoring.model import Model, pad_classes
from streamcot.scoring.predictions import Predictions
from streamcot.scoring.scorer import ScoredBatch, merge, score
from streamcot.settings.output import OutputSettings


def answer(
    model: Model,
    records: Records,
    output: OutputSettings,
    estimate: float | None,
    cap: FlagCap,
    adjust: Callable[[Array], Array] | None = None,
) -> Predictions:
    """Predict records and learn nothing from them."""
    scored, n = cap(score(model, records, adjust=adjust), model, output.max_positive_share), len(records)
    predictions = Predictions(model.classes, scored.served, np.full(n, model.version))
    return detailed(predictions, [scored], np.full(n, estimate, float), output)


def detailed(plain: Predictions, parts: list[ScoredBatch], estimates: Array, output: OutputSettings) -> Predictions:
    """With whatever more the settings ask for."""
    weighed = output.top or output.probabilities or output.positive is not None  # A replay ranks the positive class.
    if not (weighed or output.explain):
        return plain
    scored, predictions = merge(parts or [score(Model(), Records())]), plain
    if weighed:
        predictions = structs.replace(plain, probabilities=pad_classes(scored.probabilities, len(plain.classes)))
    if output.explain:
        view_labels: dict[str, Array] = {}
        for view, labels in sorted(scored.view_labels.items(), key=lambda item: view_name(item[0])):
            view_labels[view_name(view)] = np.maximum(labels, view_labels.get(view_name(view), -1))
        predictions = structs.replace(predictions, view_labels=view_labels, estimated_accuracy=estimates)
    return predictions
