"""Turning what the learners fit into members of the panel."""

from collections.abc import Mapping

import numpy as np

from streamcot.events.batch import Array
from streamcot.learning.lesson import Basis, Lesson, median_margin
from streamcot.learning.panel import LABELS_ONLY, Member, Seat
from streamcot.scoring.model import Head

GENERATIVE = ("bayes", "bayes_em", "co_em")
MARGIN = 4.0  # generative heads are overconfident, so their median margin is set to this
ALIGNED = ("cotraining", "bayes_em", "co_em", "propagation")


class Seating:
    """A lesson numbers only the classes that it has labels of: `known`. Heads have all of the `offsets`' classes."""

    def __init__(self, lesson: Lesson, known: Array, offsets: Array) -> None:
        self.lesson, self.known, self.offsets = lesson, known, offsets
        self._seats: dict[int, Seat] = {}

    @property
    def seats(self) -> list[Seat]:
        return list(self._seats.values())

    def add(
        self, learner: str, view: str | None, basis: Basis, weights: Array, terms: Mapping[str, Array] | None = None
    ) -> Array:
        """Seat a head, and return its logits for the lesson's records."""
        lesson = self.lesson
        weights = weights - weights.mean(1, keepdims=True)
        terms = {name: own - own.mean(1, keepdims=True) for name, own in (terms or {}).items()}
        logits = basis.x @ weights + sum(lesson.features[name].terms @ own for name, own in terms.items())
        if learner in GENERATIVE:
            factor = MARGIN / median_margin(logits[basis.present])
            weights, logits, terms = weights * factor, logits * factor, {name: t * factor for name, t in terms.items()}
        if learner in ALIGNED:
            bias = lesson.align(logits, basis.present)
            logits += bias * basis.present[:, None]
            weights[-1] += bias - bias.mean()
        if learner not in LABELS_ONLY:
            weights[-1] -= self.offsets[self.known]
        if not np.isfinite(logits).all():
            raise FloatingPointError(f"{learner} gave logits that are not finite")
        head: Head = basis.head(self._wide(weights), {name: self._wide(own) for name, own in terms.items()})
        self._seats.setdefault(id(basis.space), Seat(basis.space, [])).members.append(Member(learner, view, head))
        return logits

    def _wide(self, values: Array) -> Array:
        wide = np.zeros((len(values), len(self.offsets)), np.float32)
        wide[:, self.known] = values
        return wide
