"""The topics that the daemon uses, and what it needs of each."""

import logging
from collections.abc import Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from streamcot.errors import UserError
from streamcot.settings.kafka import topic_name
from streamcot.settings.root import Settings
from streamcot_connectors.kafka.client import Admin, ClientError, NewTopic, Topic, denied

log = logging.getLogger(__name__)


class Names(Struct, frozen=True):
    records: str
    labels: str | None
    predictions: str  # empty for the learner
    dead_letters: str
    alarms: str | None
    group: str
    queries: str | None = None
    lookups: tuple[str, ...] = ()  # the topics of views that come apart from their records
    from_fleet: str | None = None  # the scorers' reports, for the learner
    to_fleet: str | None = None  # a scorer's reports, or the learner's models
    configs: Mapping[str, Mapping[str, str]] = {}  # by topic: those that are created with settings of their own

    @property
    def inputs(self) -> list[str]:
        return [name for name in (self.records, self.labels, *self.lookups, self.from_fleet) if name]

    @property
    def outputs(self) -> list[str]:
        return [
            name for name in (self.predictions, self.dead_letters, self.alarms, self.queries, self.to_fleet) if name
        ]

    @property
    def rights(self) -> dict[str, str]:
        return dict.fromkeys(self.inputs, "READ") | dict.fromkeys(self.outputs, "WRITE")


def names_in(settings: Settings) -> Names:
    if not settings.brokers:
        raise UserError("no brokers are set: give --brokers HOST:PORT, STREAMCOT_BROKERS or `brokers` in the settings")
    if not settings.topic:
        raise UserError("no topic is set: give --topic NAME, STREAMCOT_TOPIC or `topic` in the settings")
    topic = settings.topic
    names = Names(
        records=topic,
        labels=None if settings.labels_topic == topic else settings.labels_topic,
        predictions=settings.predictions_topic or f"{topic}.predictions",
        dead_letters=settings.dead_letter_topic or f"{topic}.dead-letters",
        alarms=settings.alarms_topic,
        group=settings.group or f"streamcot.{topic}",
        queries=(settings.queries_topic or f"{topic}.queries") if settings.labels.asks else None,
        lookups=_lookups(settings),
    )
    for name in set(names.inputs) & set(names.outputs):
        raise UserError(f'topic "{name}" is both read and written, which would never end; name another for the output')
    return names


def _lookups(settings: Settings) -> tuple[str, ...]:
    apart = {name: view.topic for name, view in settings.views.items() if view.topic and view.topic != settings.topic}
    for name, topic in apart.items():
        try:
            topic_name(topic)
        except ValueError as error:
            raise UserError(f"views.{name}.topic: {error}") from None
        if topic == settings.labels_topic:
            raise UserError(f'views.{name}.topic: "{topic}" is the labels topic; a view needs another')
    if apart and len(apart) == len(settings.views):
        raise UserError(
            f'no view is on topic "{settings.topic}", which decides what records there are; set `topic` to the one '
            "among the views' topics that is the least likely to miss a record"
        )
    return tuple(sorted(set(apart.values())))


def require(names: Names, found: Mapping[str, Topic], creating: bool = False) -> None:
    """Inputs are never created: a misspelt name would give a daemon that waits for ever on an empty topic."""
    for name in names.inputs:
        if name not in found and not (creating and name in names.configs):
            raise absent(name)
    for name, right in names.rights.items():
        if name in found and found[name].rights and right not in found[name].rights:
            raise denied(f'{right} on topic "{name}"')


def prepare(admin: Admin, names: Names, outputs: bool = True) -> dict[str, Topic]:
    """Describe the topics, after creating those that a fleet lacks and, if asked, the missing `outputs`."""
    wanted = {*names.rights, *names.configs}
    found = admin.topics(wanted)
    require(names, found, creating=True)
    if missing := [topic for topic in _missing(names, found) if outputs or topic.name in names.configs]:
        for topic in missing:
            _create(admin, topic)
        log.info("created the topics %s", ", ".join(topic.name for topic in missing))
        found = admin.topics(wanted)
    if any(topic.name not in found for topic in missing):
        raise ClientError("the brokers do not show the new topics yet")
    return found


def refusals(admin: Admin, names: Names) -> Iterator[str]:
    """Why the brokers would not create what `prepare` asks for. Nothing is created."""
    try:
        found = admin.topics({*names.rights, *names.configs})
    except UserError:  # A topic that this login may not see is another finding.
        return
    for topic in _missing(names, found) if names.records in found else ():
        try:
            _create(admin, topic, dry_run=True)
        except UserError as error:
            yield str(error)


def _missing(names: Names, found: Mapping[str, Topic]) -> list[NewTopic]:
    """Output has as many copies as the records. The brokers' default is often 1, so it serves only if they have 1."""
    records = found[names.records]
    replicas = records.replicas if records.replicas > 1 else -1
    return [
        NewTopic(name, records.partitions if name == names.predictions else 1, replicas, names.configs.get(name, {}))
        for name in dict.fromkeys([*names.outputs, *names.configs])
        if name not in found
    ]


def _create(admin: Admin, topic: NewTopic, dry_run: bool = False) -> None:
    try:
        admin.create(topic, dry_run)
    except UserError as error:
        if "segment.bytes" not in topic.config:
            raise UserError(
                f'topic "{topic.name}" does not exist, and Kafka will not create it: {str(error).rstrip(".")}. '
                "Create it yourself, or name another"
            ) from None
        # It only saves space, and managed services such as MSK Serverless forbid it.
        config = {name: value for name, value in topic.config.items() if name != "segment.bytes"}
        _create(admin, replace(topic, config=config), dry_run)


def absent(name: str) -> UserError:
    return UserError(f'topic "{name}" does not exist; create it, or correct the name')
