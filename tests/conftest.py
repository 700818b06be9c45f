import logging

import pytest


@pytest.fixture(scope="session")
def broker():
    """One Kafka broker for the whole run. Each test makes its own topics."""
    from tests.servers.kafka import kafka

    with kafka() as running:
        yield running


@pytest.fixture(autouse=True)
def logged_bugs():
    """The daemon outlives a bug in one method of the ensemble. No test does."""
    bugs, handler, log = [], logging.Handler(logging.ERROR), logging.getLogger("streamcot.learning")
    handler.emit = bugs.append
    log.addHandler(handler)
    yield bugs
    log.removeHandler(handler)
    if bugs:
        pytest.fail(logging.Formatter().format(bugs[0]))
