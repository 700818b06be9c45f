import pytest


@pytest.fixture(scope="session")
def broker():
    """One Kafka broker for the whole run. Each test makes its own topics."""
    from tests.servers.kafka import kafka

    with kafka() as running:
        yield running
