"""Which topics to use, and how to reach Kafka."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, Secret, SecretStr, field_validator, model_validator

from streamcot.settings.section import Section


def topic_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name):
        raise ValueError("a topic's name is 1 to 249 letters, digits, dots, dashes and underscores")
    return name


def _address(text: str) -> str:
    match = re.fullmatch(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?", text.strip())
    if not match or int(match[2] or 0) > 65535:
        raise ValueError("write each broker as host:port, with no scheme; TLS and SASL go under `kafka`")
    return f"{match[1]}:{match[2] or 9092}"


def _split(value: object) -> object:
    return [part for part in value.split(",") if part.strip()] if isinstance(value, str) else value


Topic = Annotated[str, AfterValidator(topic_name)]
Addresses = Annotated[list[Annotated[str, AfterValidator(_address)]], BeforeValidator(_split)]
PassThrough = dict[str, Secret[str | bool | int | float]]  # Any of them may be a password.


class Tls(Section):
    ca: Path | None = None
    """PEM file of the authorities to trust, in place of the system's."""
    certificate: Path | None = None
    """PEM file of this client's certificate, for brokers that ask for one."""
    key: Path | None = None
    """PEM file of that certificate's private key."""
    key_password: SecretStr | None = None
    """The password of that key."""


class Sasl(Section):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]
    """How to log in. AWS_MSK_IAM needs the `msk` extra, implies TLS, and takes its credentials as AWS's tools do."""
    username: str = ""
    """The user, or for OAUTHBEARER the client id."""
    password: SecretStr = SecretStr("")
    """The password, or for OAUTHBEARER the client secret."""
    token_url: str | None = None
    """For OAUTHBEARER: the endpoint that grants tokens for client credentials."""
    scope: str | None = None
    """For OAUTHBEARER: the scope to ask for."""
    audience: str | None = None
    """For OAUTHBEARER: the audience to ask for, where the provider wants one."""
    extensions: dict[str, str] = Field(default={})
    """For OAUTHBEARER: SASL extensions to send with the token."""
    region: str | None = None
    """For AWS_MSK_IAM: the cluster's region; by default the one in the brokers' names."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.mechanism != "AWS_MSK_IAM" and not {"username", "password"} <= self.model_fields_set:
            raise ValueError(f"{self.mechanism} needs `username` and `password`")
        if self.mechanism == "OAUTHBEARER" and not (self.token_url or "").startswith(("https://", "http://")):
            raise ValueError("OAUTHBEARER needs `token_url`, an https:// address")
        return self


class ClientSettings(Section):
    client: Literal["kafka-python", "confluent"] = "kafka-python"
    """The client library. `confluent` is faster and needs the extra of that name."""
    start: Literal["earliest", "latest"] = "earliest"
    """Where a new group starts reading."""
    tls: Tls | None = None
    """`true` encrypts, trusting the system's authorities; so does any of its keys."""
    sasl: Sasl | None = None
    """The login, where the brokers ask for one."""
    options: PassThrough = Field(default={})
    """Any other setting of the client library, under its own name, for consumers and producers alike."""
    consumer: PassThrough = Field(default={})
    """The same, for consumers only."""
    producer: PassThrough = Field(default={})
    """The same, for producers only."""

    @property
    def uses_iam(self) -> bool:
        return self.sasl is not None and self.sasl.mechanism == "AWS_MSK_IAM"

    @field_validator("tls", mode="before")
    @classmethod
    def _switch(cls, value: object) -> object:
        return {"true": Tls(), "false": None}.get(str(value).lower(), value)


class KafkaSettings(Section):
    """The keys that `run` and `check` need, at the top level of the settings."""

    brokers: Addresses = Field(default=[])
    """The Kafka brokers to connect to first, as host:port, in a list or separated by commas."""
    topic: Topic | None = None
    """The topic of records, which may carry labels too."""
    labels_topic: Topic | None = None
    """A topic of labels."""
    predictions_topic: Topic | None = None
    """Where predictions go; by default `<topic>.predictions`."""
    dead_letter_topic: Topic | None = None
    """Where messages that cannot be used go, with the reason; by default `<topic>.dead-letters`."""
    alarms_topic: Topic | None = None
    """A topic for alarms, besides the log and the metrics."""
    queries_topic: Topic | None = None
    """Where requests for labels go, if `labels` asks for any; by default `<topic>.queries`."""
    digests_topic: Topic | None = None
    """In a fleet: where scorers report to the learner; by default `<group>.digests`."""
    models_topic: Topic | None = None
    """In a fleet: where the learner publishes its model; by default `<group>.models`."""
    view_wait: float = Field(default=10, gt=0, le=3600)
    """How many seconds apart a record and its views on other topics may be."""
    group: str | None = None
    """The consumer group; by default `streamcot.<topic>`."""
    delivery: Literal["at_least_once", "exactly_once"] = "at_least_once"
    """`exactly_once` writes in transactions, so that a crash repeats no prediction."""
    kafka: ClientSettings = ClientSettings()
    """The connection: client library, TLS, SASL and starting offset."""
