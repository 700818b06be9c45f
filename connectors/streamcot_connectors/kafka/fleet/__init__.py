"""Both ends of a scorer, and of the learner."""

from pathlib import Path

from streamcot.settings.root import Settings
from streamcot_connectors.kafka.fleet.learner import LearnerSession, LearnerSink, LearnerSource
from streamcot_connectors.kafka.fleet.scorer import ScorerSession, ScorerSink, ScorerSource


def connect_scorer(settings: Settings) -> tuple[ScorerSource, ScorerSink]:
    session = ScorerSession(settings)
    source = ScorerSource(session, settings)
    return source, ScorerSink(session, source, settings.output)


def connect_learner(settings: Settings, directory: Path) -> tuple[LearnerSource, LearnerSink]:
    session = LearnerSession(settings, directory)
    source = LearnerSource(session, settings)
    return source, LearnerSink(session, source, settings.output)
