"""A pipeline that is fed events in batches of any size, and can be restarted from a snapshot between them."""

import json

import numpy as np

from streamcot.events.batch import PLACE
from streamcot.events.decoder import Decoder
from streamcot.joins.labels import Counts
from streamcot.runtime.pipeline import Pipeline, State
from streamcot.runtime.threads import Inline
from streamcot.settings.root import Settings
from streamcot.state import snapshot
from streamcot.state.index import Index

DAY = 86_400


class Rig:
    """With `learns` off, the examples that reach the engine are only noted, which is far quicker."""

    def __init__(self, directory, learns=True, **labels):
        directory.mkdir(exist_ok=True)
        self.directory, self.learns, self.counts = directory, learns, Counts()
        self.log, self.examples, self.queries, self.served = [], [], [], []
        self.start(State(), labels)

    def start(self, state, labels):
        self.labels, self.settings = labels, Settings(labels=labels)
        index = Index(self.directory / "index", state.index, Inline())
        self.pipeline = Pipeline(self.settings, state, index, self.counts, self.read)
        process = self.pipeline.engine.process

        def noting(records, examples, *rest):
            self.examples += [(self.pipeline.join.position + example.after, example) for example in examples]
            return process(records, examples if self.learns else [], *rest)

        self.pipeline.engine.process = noting

    def restart(self, labels=None):
        snapshot.write(self.directory / "snapshot", snapshot.pack(self.pipeline.state()))
        self.start(snapshot.read(self.directory / "snapshot", State), self.labels if labels is None else labels)

    def read(self, places):
        return Decoder(self.settings).decode([self.log[n] for n in places["offset"]], places)

    def feed(self, events, size=1000, restarts=()):
        for number, first in enumerate(range(0, len(events), size)):
            messages = [json.dumps(event).encode() for event in events[first : first + size]]
            places = np.array([(0, len(self.log) + n) for n in range(len(messages))], PLACE)
            self.log += messages
            result = self.pipeline.step(self.read(places))
            self.pipeline.join.tidy()
            self.queries += result.queries
            self.served += result.predictions.served.tolist()
            if number in restarts:
                self.restart()
        return self

    @property
    def learned(self):
        return [(at, e.position, e.label, e.weight, e.corrects, e.audit) for at, e in self.examples]
