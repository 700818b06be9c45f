"""The two topics between the scorers and their learner."""

from msgspec.structs import replace

from streamcot.errors import UserError
from streamcot.settings.root import Settings
from streamcot_connectors.kafka.topics import names_in

LIMIT = {"max.message.bytes": "1048588"}
"""Kafka's own default, which reports and pieces of models are cut to fit. A cluster's may be lower."""
COMPACTED = {"cleanup.policy": "compact", "segment.bytes": str(64 << 20)}
"""The newest segment is never compacted, so it is kept small."""


class Links:
    def __init__(self, settings: Settings) -> None:
        self.names = names = names_in(settings)
        self.digests = settings.digests_topic or f"{names.group}.digests"
        self.models = settings.models_topic or f"{names.group}.models"
        if names.lookups:
            raise UserError(
                "views on separate topics are joined only by a plain `run`; leave out --role, or join them upstream"
            )
        if self.digests == self.models or {self.digests, self.models} & names.rights.keys():
            raise UserError("`digests_topic` and `models_topic` each need a topic that is used for nothing else")
        names = replace(names, configs={self.digests: LIMIT, self.models: LIMIT | COMPACTED})  # for either to create
        self.scorer = replace(names, labels=None, alarms=None, queries=None, to_fleet=self.digests)
        self.learner = replace(
            names, group=f"{names.group}.learner", predictions="", from_fleet=self.digests, to_fleet=self.models
        )
