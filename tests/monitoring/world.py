"""A small generated stream with a view of each kind, and an engine that is played through it."""

import copy
from functools import cache

import numpy as np
from msgspec import structs

from streamcot.engine import Engine, EngineState
from streamcot.events.batch import JoinedLabel
from streamcot.events.decoder import Decoder
from streamcot.settings.fields import Fields
from streamcot.settings.learning import LearningSettings
from streamcot.settings.monitoring import MonitoringSettings
from streamcot.settings.output import OutputSettings

CLASSES = ["ant", "bee", "cat", "dog"]
WARM = 2560
STEP = 64  # records; their labels come after them
MEANS = np.random.default_rng(0).normal(size=(3, len(CLASSES), 6)) * 1.3
WORDS = [[f"{name}{letter}" for letter in "abcdef"] for name in CLASSES]


def draw(rng, view, label):
    if view == "text":
        return " ".join(WORDS[label if rng.random() < 0.75 else rng.integers(4)][rng.integers(6)] for _ in range(5))
    numbers = (MEANS[["array", "object", "peer"].index(view), label] + rng.normal(size=6)).tolist()
    return dict(zip("uvwxyz", numbers, strict=True)) | {"flag": 1} if view == "object" else numbers


class World:
    def __init__(self, views, seed=0):
        self.views, self.rng, self.state = views, np.random.default_rng(seed), EngineState()
        self.repair, self.frozen, self.names = True, False, {}
        self.alarms, self.right, self.estimates, self.benched = [], [], [], set()

    def play(self, count, labelled=0.0, mix=None, concept=CLASSES, audit=0.0, **faults):
        """`labelled` is a chance, or a function that gives it. `faults` are functions of a view's value, by name."""
        settings = LearningSettings(frozen=self.frozen), MonitoringSettings(self_repair=self.repair), OutputSettings()
        engine, decoder = Engine(*settings, self.state), Decoder(Fields())
        for _ in range(count // STEP):
            first, truth = self.state.records, self.rng.choice(len(CLASSES), STEP, p=mix)
            items = [{view: draw(self.rng, view, label) for view in self.views} for label in truth]
            items = [{view: faults.get(view, lambda x: x)(value) for view, value in item.items()} for item in items]
            batch = decoder.decode_table({"id": ["x"] * STEP, "views": items}, _PLACES, {})
            self.names |= batch.names
            outcome = engine.process(batch.records, [], self.names)
            examples, served = [], outcome.predictions.served
            for row, label in enumerate(truth):
                said, _, confidence = served[row].item()
                self.right.append(said >= 0 and outcome.predictions.classes[said] == concept[label])
                chance = labelled(self.right[-1], confidence) if callable(labelled) else labelled
                audited = self.rng.random() < audit
                if audited or self.rng.random() < chance:
                    example = JoinedLabel(batch.records, row, concept[label], 0, first + row, served[row].item())
                    examples.append(structs.replace(example, audit=audited))
            self.alarms += outcome.alarms + engine.process(batch.records.take(slice(0)), examples, self.names).alarms
            self.benched |= {name for name, view in self.status.views.items() if view.benched}
        return self

    @property
    def status(self):
        return self.state.monitor.status()

    @property
    def story(self):
        return [(alarm.state, alarm.kind, alarm.view) for alarm in self.alarms]

    def accuracy(self, count=512):
        return np.mean(self.right[-count:])


_PLACES = np.zeros(STEP, [("lane", "i4"), ("offset", "i8")])


@cache
def _warmed(views):
    return World(views).play(WARM, labelled=0.06)


def warmed(*views):
    """A world that has learned from 150 labels, and seen no fault."""
    return copy.deepcopy(_warmed(views))
