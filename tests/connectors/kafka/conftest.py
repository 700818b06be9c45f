import time

import pytest
from streamcot_connectors import kafka

from streamcot.errors import Unavailable
from streamcot.settings.root import Settings


@pytest.fixture(params=["kafka-python", "confluent"])
def library(request):
    return request.param


def patiently(call, *arguments):
    deadline = time.monotonic() + 120
    while True:
        try:
            return call(*arguments)
        except Unavailable:
            if time.monotonic() > deadline:
                raise


@pytest.fixture
def connect(broker, library, tmp_path, monkeypatch):
    """Start both ends, closing any that were started before."""
    monkeypatch.setattr("streamcot_connectors.kafka.watch.INTERVAL", 0.2)
    sources = []

    def start(topic, marks=(), start="earliest", **keys):
        while sources:
            sources.pop().close()
        settings = Settings(brokers=broker.address, topic=topic, kafka={"client": library, "start": start}, **keys)
        source, sink = kafka.connect(settings, tmp_path)
        sources.append(source)
        source.began = patiently(source.start, marks)
        patiently(sink.start, {})
        return source, sink

    yield start
    sources.pop().close()
