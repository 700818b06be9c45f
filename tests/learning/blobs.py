"""Generated records whose views are independent given the class, and ways to learn from them."""

import numpy as np

from streamcot.engine import Engine
from streamcot.events.batch import Dense, JoinedLabel, Records
from streamcot.learning.training_set import Inputs, training_set
from streamcot.learning.windows import NOTE, Window
from streamcot.settings.learning import LearningSettings
from streamcot.settings.monitoring import MonitoringSettings
from streamcot.settings.output import OutputSettings


def records_of(**views):
    n = len(next(iter(views.values())))
    dense = {f"{x.shape[1]}:{name}": Dense(np.ones(n, bool), x) for name, x in views.items()}
    return Records(np.arange(n, dtype=np.uint64), np.full(n, np.nan), dense)


def blobs(n, classes=3, views="ab", width=12, apart=0.6, priors=None, seed=0):
    """The values of each view, and the classes. The classes' centres do not depend on the seed."""
    centres, rng = np.random.default_rng(0).normal(0, apart, (len(views), classes, width)), np.random.default_rng(seed)
    y = rng.choice(classes, n, p=priors)
    return {name: own[y] + rng.normal(size=(n, width)) for name, own in zip(views, centres, strict=True)}, y


def engine(state=None, output=None, **learning):
    return Engine(LearningSettings(**learning), MonitoringSettings(), OutputSettings(**output or {}), state)


def feed(engine, views, y, labelled, weights=None):
    """Serve the records, each of the `labelled` ones followed by its label. Returns the answers."""
    records, first, names = records_of(**views), engine.state.records, np.asarray(y).tolist()
    weights = np.ones(len(y)) if weights is None else weights
    rows = np.flatnonzero(labelled).tolist()
    examples = [JoinedLabel(records, row, names[row], row + 1, first + row, weight=weights[row]) for row in rows]
    return engine.process(records, examples, {}).predictions


def error(answers, y, who="label", rows=slice(None)):
    names = np.array([*answers.classes, None], object)
    return float((names[answers.served[who]] != y)[rows].mean())


def _in_runs(y):
    """Positions at which each class comes in four runs, with the first records spread among the others."""
    return np.argsort(np.lexsort((np.random.default_rng(0).random(len(y)), y, np.arange(len(y)) % 4)))


def inputs_of(records, y, labelled, benched=(), **settings):
    """For a refit in which the first records are labelled, and the rest are the pool."""
    notes, classes = np.zeros(len(y), NOTE), y.max() + 1
    notes["position"], notes["label"], notes["weight"] = _in_runs(y), y, 1
    window = Window(records, notes)
    return Inputs(
        labelled=window.take(slice(labelled)),
        pool=window.take(slice(labelled, None)),
        typical=np.ones(len(y) - labelled, bool),
        priors=np.full(classes, 1 / classes, np.float32),
        trust=np.full(classes, 0.9, np.float32),
        benched=list(benched),
        settings=LearningSettings(**settings),
        risk_coefficients=np.full(classes, 1 / classes),
    )


def training_set_of(views, y, labelled, benched=()):
    return training_set(inputs_of(records_of(**views), y, labelled, benched))
