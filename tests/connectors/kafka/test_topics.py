"""Creating topics, and what only a cluster of two brokers can show."""

from contextlib import closing, suppress

import kafka
import pytest
from confluent_kafka import admin as acl
from streamcot_connectors.kafka.client import ClientError
from streamcot_connectors.kafka.contact import open_client
from streamcot_connectors.kafka.topics import Names, prepare, refusals

from streamcot.errors import UserError
from streamcot.settings.kafka import ClientSettings
from tests.connectors.kafka.test_contact import login
from tests.servers.kafka import started
from tests.servers.parts import wait_for


def client_of(broker, library):
    return open_client([broker.address], ClientSettings(client=library))


def names_for(topic, **configs):
    return Names(topic, None, f"{topic}.predictions", f"{topic}.dead-letters", None, topic, **configs)


def eventually(call, *arguments):
    def attempt():
        with suppress(ClientError):
            return [call(*arguments)]

    return wait_for(attempt, "the brokers")[0]


def test_a_refused_topic_is_named_with_the_brokers_reason_and_is_found_beforehand(broker, library):
    topic = broker.topic()
    names = names_for(topic, configs={f"{topic}.models": {"cleanup.policy": "sometimes"}})
    with closing(client_of(broker, library).admin()) as admin:
        [refusal] = refusals(admin, names)
        assert f'"{topic}.models" does not exist, and Kafka will not create it' in refusal and "sometimes" in refusal
        assert not admin.topics(names.outputs)
        with pytest.raises(UserError) as error:
            prepare(admin, names)
        assert str(error.value) == refusal


def test_a_topic_does_without_a_segment_size_that_the_brokers_refuse(broker, library):
    topic = broker.topic()
    names = names_for(topic, configs={f"{topic}.models": {"cleanup.policy": "compact", "segment.bytes": "1"}})
    with closing(client_of(broker, library).admin()) as admin:
        assert not list(refusals(admin, names))
        eventually(prepare, admin, names)
    [found] = broker.admin.describe_configs([acl.ConfigResource("topic", f"{topic}.models")]).values()
    assert found.result()["cleanup.policy"].value == "compact"


def test_a_group_that_may_not_be_seen_does_not_pass_for_an_empty_one(broker, library):
    settings = login(broker, library, "PLAIN")
    group = acl.ResourceType.GROUP, settings.topic, acl.ResourcePatternType.LITERAL
    for_another = acl.AclBinding(*group, "User:bob", "*", acl.AclOperation.READ, acl.AclPermissionType.ALLOW)
    broker.admin.create_acls([for_another])[for_another].result()
    with (
        closing(open_client(settings.brokers, settings.kafka).admin()) as admin,
        pytest.raises(UserError, match="denies"),
    ):
        wait_for(lambda: admin.members(settings.topic), "the right to be withheld")


def test_on_two_brokers(tmp_path):
    """One test, so that the cluster starts once."""
    with started(tmp_path) as first, first.with_a_second() as cluster:
        clients = [client_of(cluster, library) for library in ("kafka-python", "confluent")]
        with closing(clients[0].admin()) as ours, closing(clients[1].admin()) as theirs:
            for admin in ours, theirs:
                created = eventually(prepare, admin, names_for(topic := cluster.topic(replicas=2)))
                assert [each.replicas for each in created.values()] == [2, 2, 2]  # The brokers' default is 1.

            with closing(clients[1].member(topic, "me", [topic])) as member:
                wait_for(lambda: member.assignment(0.1), "partitions")
                assert ours.members(topic) == theirs.members(topic) == {"me"}
                move_the_coordinator(cluster)
                for _ in range(3):  # The old one still answers for a moment.
                    member.assignment(0.5)
                    assert eventually(ours.members, topic) == eventually(theirs.members, topic) == {"me"}


def move_the_coordinator(cluster):
    def replicas():
        return (
            cluster.admin.list_topics("__consumer_offsets", timeout=120)
            .topics["__consumer_offsets"]
            .partitions[0]
            .replicas
        )

    other = [3 - replicas()[0]]
    with closing(kafka.KafkaAdminClient(bootstrap_servers=cluster.address)) as admin:
        admin.alter_partition_reassignments({kafka.TopicPartition("__consumer_offsets", 0): other})
    wait_for(lambda: replicas() == other, "the offsets' partition to move")
