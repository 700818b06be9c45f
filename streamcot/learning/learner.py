"""The learner: owns the windows and the panel, and publishes models."""

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array, Example, Records, concatenate
from streamcot.events.identity import canonical
from streamcot.features.maps import fit_map
from streamcot.learning.status import LearningStatus
from streamcot.scoring.model import Block, Model


class Verdict(Struct, frozen=True):
    """A label held against what was served for its record."""

    position: int  # how many records came before its record
    label: int
    served: int
    twin: int
    confidence: float
    audit: bool
    weight: float


class Learner(Struct):
    model: Model = field(default_factory=Model)
    held: Records = field(default_factory=Records)
    labels: list[int] = []
    learned: int = 0

    def learn(self, example: Example) -> int:
        classes = list(self.model.classes)
        if canonical(example.label) not in map(canonical, classes):
            classes.append(example.label)
        label = list(map(canonical, classes)).index(canonical(example.label))
        self.held = concatenate([self.held, example.records.take(np.array([example.row]))]).take(slice(-200, None))
        self.labels = [*self.labels, label][-200:]
        self.learned += 1
        if self.learned < 64 or self.learned % 16 == 0 or len(classes) > len(self.model.classes):
            blocks = {}
            for key, rows in self.held.views.items():
                features = fit_map(rows)
                x: Array = features(rows).astype(np.float64)
                y = np.eye(len(classes))[self.labels][rows.present] * 6
                weights = x.T @ np.linalg.solve(x @ x.T + x.shape[1] / 4 * np.eye(len(x)), y - y.mean(0))
                blocks[key] = Block(features, weights, y.mean(0))
            self.model = Model(self.model.version + 1, classes, blocks)
        return label

    def status(self) -> LearningStatus:
        return LearningStatus(self.model.version, self.model.classes, labels_learned=self.learned)
