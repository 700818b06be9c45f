"""What a daemon does when its member or its transactional writer is fenced."""

from contextlib import closing

import pytest
from streamcot_connectors.kafka.client import ClientError, Fenced
from streamcot_connectors.kafka.session import Session

from streamcot.errors import UserError
from streamcot.settings.root import Settings
from tests.connectors.kafka.conftest import patiently
from tests.servers.parts import wait_for


@pytest.fixture
def settings(broker, library):
    kafka = {"client": library, "consumer": {"session.timeout.ms": 2000, "heartbeat.interval.ms": 300}}
    topic = broker.topic()
    broker.topic(name=f"{topic}.predictions")
    return Settings(brokers=broker.address, topic=topic, delivery="exactly_once", kafka=kafka)


def write(session, value):
    session.writer().send(session.names.predictions, [(0, None, value)])
    patiently(session.commit, {(session.names.records, 0): 0})


def test_it_yields_to_a_copy_of_itself_which_goes_on(broker, settings, tmp_path):
    with closing(Session(settings, tmp_path)) as first, closing(Session(settings, tmp_path)) as copy:
        patiently(first.open)
        patiently(copy.open)
        with pytest.raises(UserError, match="copy of its state directory"):
            with pytest.raises(ClientError):
                write(first, b"1")
            patiently(first.open)
        write(copy, b"2")
    assert broker.read(first.names.predictions, 1) == [2]


def test_it_goes_on_if_no_live_member_has_fenced_it(broker, settings, tmp_path):
    """As when its own client joins afresh after an outage."""
    with closing(Session(settings, tmp_path)) as session:
        patiently(session.open)
        with closing(session.client.member(session.names.group, session._name(), session.names.inputs)) as again:
            wait_for(lambda: again.assignment(0.1), "the second join")
            with pytest.raises(Fenced):
                wait_for(session.check_group, "the next heartbeat")
        patiently(session.open)
        write(session, b"1")
    assert broker.read(session.names.predictions, 1) == [1]


def test_it_goes_on_if_only_its_transaction_was_ended(broker, settings, tmp_path):
    """The brokers fence a writer whose transaction times out, just as a new writer does."""
    with closing(Session(settings, tmp_path)) as session:
        patiently(session.open)
        session.client.writer([], session._name()).close()
        with pytest.raises(ClientError):
            write(session, b"1")
        patiently(session.open)
        write(session, b"2")
    assert broker.read(session.names.predictions, 1) == [2]
