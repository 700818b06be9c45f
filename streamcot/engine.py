"""Scorer, learner and monitor, stepped through a stream in the order of its events. No I/O and no clock."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Example, Records, view_name
from streamcot.learning.learner import Learner
from streamcot.learning.status import LearningStatus
from streamcot.monitoring.alarms import Alarm
from streamcot.monitoring.monitor import Monitor
from streamcot.monitoring.status import MonitorStatus
from streamcot.scoring.answers import Answers
from streamcot.scoring.scorer import merge, score
from streamcot.settings.learning import LearningSettings, OutputSettings
from streamcot.settings.monitoring import MonitoringSettings


class EngineState(Struct):
    records: int = 0
    learner: Learner = field(default_factory=Learner)
    monitor: Monitor = field(default_factory=Monitor)


class Outcome(Struct, frozen=True):
    answers: Answers
    alarms: list[Alarm]
    refused: list[tuple[Example, str]]  # labels that cannot be learned, and why


class Status(Struct, frozen=True):
    records: int
    learning: LearningStatus
    monitoring: MonitorStatus


class Engine:
    def __init__(
        self,
        learning: LearningSettings,
        monitoring: MonitoringSettings,
        output: OutputSettings,
        state: EngineState | None = None,
        worker: Executor | None = None,
    ) -> None:
        self.output = output
        self.state = state or EngineState()

    def process(self, records: Records, examples: Sequence[Example], names: Mapping[int, str]) -> Outcome:
        learner, digests, models, done = self.state.learner, [], [], 0
        for example in [*examples, None]:
            stop = example.after if example else len(records)
            digests.append(score(learner.model, records.take(slice(done, stop))))
            models.append(np.full(stop - done, learner.model.version))
            done = stop
            if example:
                learner.learn(example)
        self.state.records += len(records)
        digest, output = merge(digests), self.output
        answers = Answers(
            learner.model.classes,
            digest.served,
            np.concatenate(models),
            digest.probabilities if output.top or output.probabilities else None,
            {view_name(key): labels for key, labels in digest.view_labels.items()} if output.explain else None,
            np.full(len(records), np.nan) if output.explain else None,
        )
        return Outcome(answers, [], [])

    def rest(self) -> None:
        """Use a pause in a live stream to catch up on learning."""

    def status(self) -> Status:
        return Status(self.state.records, self.state.learner.status(), self.state.monitor.status())
