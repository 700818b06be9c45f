"""Generated records whose views are independent given the class, and ways to learn from them."""

import numpy as np

from streamcot.engine import Engine
from streamcot.events.batch import Dense, JoinedLabel, Records
from streamcot.features.maps import fit_maps
from streamcot.learning.lesson import Lesson, fit_basis
from streamcot.scoring.model import featurise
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
    return engine.process(records, examples, {}).answers


def error(answers, y, who="label", rows=slice(None)):
    names = np.array([*answers.classes, None], object)
    return float((names[answers.served[who]] != y)[rows].mean())


def lesson_of(views, y, labelled, benched=()):
    """A lesson in which the first records are labelled."""
    records, classes = records_of(**views), y.max() + 1
    features = featurise(fit_maps(records, y[:labelled], 48), records)
    return Lesson(
        features=features,
        bases={view: fit_basis(features, [view], 16) for view in features},
        teachers=[view for view in features if view not in benched],
        targets=np.eye(classes, dtype=np.float32)[y[:labelled]],
        weights=np.ones(labelled, np.float32),
        priors=np.full(classes, 1 / classes, np.float32),
        trust=np.full(classes, 0.9, np.float32),
        typical=np.arange(len(y)) >= labelled,
    )
