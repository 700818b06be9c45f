"""The topics that the daemon uses, and what it needs of each."""

import logging
from collections.abc import Mapping

from msgspec import Struct

from streamcot.errors import UserError
from streamcot.settings.kafka import topic_name
from streamcot.settings.root import Settings
from streamcot_connectors.kafka.client import Admin, ClientError, Topic, denied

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
    from_fleet: str | None = None  # the learner's digests
    to_fleet: str | None = None  # a scorer's digests, or the learner's models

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


def require(names: Names, found: Mapping[str, Topic]) -> None:
    """Inputs are never created: a misspelt name would give a daemon that waits for ever on an empty topic."""
    for name in names.inputs:
        if name not in found:
            raise absent(name)
    for name, right in names.rights.items():
        if name in found and found[name].rights and right not in found[name].rights:
            raise denied(f'{right} on topic "{name}"')


def prepare(admin: Admin, names: Names) -> dict[str, Topic]:
    """Describe all the topics, after creating any missing output."""
    found = admin.topics(names.rights)
    require(names, found)
    if missing := [name for name in names.outputs if name not in found]:
        for name in missing:
            create(admin, name, found[names.records].partitions if name == names.predictions else 1)
        log.info("created the topics %s", ", ".join(missing))
        found = admin.topics(names.rights)
    if len(found) < len(names.rights):
        raise ClientError("the brokers do not show the new topics yet")
    return found


def create(admin: Admin, name: str, partitions: int, config: Mapping[str, str] = {}) -> None:
    try:
        admin.create(name, partitions, config)
    except (UserError, ClientError) as error:
        raise type(error)(f'topic "{name}" does not exist and could not be created: {error}') from None


def absent(name: str) -> UserError:
    return UserError(f'topic "{name}" does not exist; create it, or correct the name')
