"""When the two online methods start, serve and stop. The learner holds this, and tells it of every change."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Records
from streamcot.learning.commands import DropRows, RemapRows
from streamcot.learning.online.cotraining import CoTraining, start_cotraining
from streamcot.learning.online.stacking import OnlineStacker
from streamcot.learning.training_set import IMBALANCED
from streamcot.learning.windows import Window, joined
from streamcot.scoring.discriminant import Discriminant
from streamcot.scoring.model import Model
from streamcot.settings.learning import LearningSettings

RECENT = 512  # records that co-training starts from, and that pass before it starts again after diverging
GROWTH = 1.5, 1.02
"""Of the ensemble's labels, after which co-training starts again from it: while labels come, and in a pause."""
STRIDES = 256, 1024  # the most records between two checks: while co-training follows a drift, and the stacker serves


class OnlineLearner(Struct):
    stacker: OnlineStacker = field(default_factory=OnlineStacker)
    cotraining: CoTraining | None = None
    start_at: int = 0  # the position from which co-training may start again

    @property
    def discriminant(self) -> Discriminant | None:
        """What co-training adds to the model."""
        head = self.cotraining and self.cotraining.head
        return head if head and head.share else None

    def stride(self, usual: int) -> int:
        if self.cotraining and self.cotraining.moved:
            return min(usual, STRIDES[0])
        return min(usual, STRIDES[1]) if self.stacker.serving else usual

    def cotrain(
        self,
        model: Model,
        records: Records,
        recent: Sequence[Window],
        labels: int,
        paused: bool,
        settings: LearningSettings,
    ) -> dict[str, int]:
        """Take one step on the records since the last check. Returns how many pseudo-labels each view took.

        The ensemble has been fitted to so many `labels`, and they may have `paused` since.
        """
        self.follow(model)
        position, cotraining = int(recent[-1].notes["position"][-1]), self.cotraining
        if cotraining and cotraining.diverged:
            cotraining, self.start_at = None, position + max(RECENT, position // 16)
        if not settings.iterations or not model.blocks or np.exp(model.log_priors + model.bias[0]).max() > IMBALANCED:
            self.cotraining = None
        elif cotraining and (self.discriminant or labels <= GROWTH[paused] * cotraining.start.labels):
            return cotraining.step(model, records, settings, labels_coming=not paused)
        elif position >= self.start_at:
            records = joined(recent).records.take(slice(-RECENT, None))
            self.cotraining = start_cotraining(model, records, labels)
            self.start_at = position + (position // 16 if self.cotraining is None else 0)
        else:
            self.cotraining = None
        return {}

    def test(self, model: Model, labels: Window) -> None:
        if self.cotraining and self.cotraining.moved:
            labels = labels.take(np.flatnonzero(labels.notes["label"] < len(model.classes)))
            self.cotraining.test(model, labels.records, labels.notes["label"])

    def follow(self, model: Model) -> None:
        """Start again from the ensemble if the model has other views or classes than co-training has."""
        if cotraining := self.cotraining:
            views = {view for view in model.trusted if not view.startswith("text:")}
            if views != cotraining.maps.keys() or len(cotraining.priors) != len(model.classes):
                self.cotraining = None

    def edit(self, command: DropRows | RemapRows) -> None:
        self.stacker.edit(command)
        if isinstance(command, RemapRows) and not self.discriminant:
            self.cotraining = None  # The ensemble is about to know the view's new form, so it is the better start.

    def shares(self, ensemble: dict[str, float]) -> dict[str, float]:
        """Each method's share of the served probabilities, given those within the ensemble."""
        incremental = {"incremental_cotraining": self.discriminant.share} if self.discriminant else {}
        for added in (incremental, self.stacker.shares()):
            ensemble = {name: share * (1 - sum(added.values())) for name, share in ensemble.items()} | added
        return ensemble
