"""Kill the daemon and restart its broker at random under load, and then verify from the topics that nothing was lost.

    python -m benchmarks.chaos

That is 100 kills and 10 restarts, with `exactly_once` on kafka-python. `--apart` puts one view on a topic of its own.
"""

import argparse
import itertools
import json
import random
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import confluent_kafka as rd

from streamcot.runtime.pipeline import State
from streamcot.state import snapshot, store
from tests.connectors.kafka.events import label, record
from tests.servers.daemon import Daemon
from tests.servers.kafka import kafka
from tests.servers.parts import wait_for

RATE = 500
LABEL_EVERY = 25
LABEL_SECONDS = 1.5
"""The delay. Most labels thus come to a later process than their records did."""


@contextmanager
def load(broker, topic, labels, titles):
    """Write records, late labels and a few bad messages, through any outage.

    Some titles that come apart carry a label, which is learned only if that title is joined to its record.
    """
    config = {"bootstrap.servers": broker.address, "enable.idempotence": True, "message.timeout.ms": 0}
    producer, done = rd.Producer(config | {"reconnect.backoff.max.ms": 200, "log_level": 0}), threading.Event()

    def write():
        delay = int(LABEL_SECONDS * RATE)
        for number in itertools.count():
            event = record(number)
            if titles:
                title = {"id": number, "title": event["views"].pop("title")}
                producer.produce(
                    titles, json.dumps(title | label(number) if number % LABEL_EVERY == 1 else title), str(number)
                )
            producer.produce(topic, json.dumps(event), str(number))
            if number % LABEL_EVERY == 0 and number >= delay:
                producer.produce(labels, json.dumps(label(number - delay)))
            if number % (2 * RATE) == 0:
                producer.produce(titles if titles and number % (4 * RATE) else topic, b"{bad %d" % number)
            producer.poll(0)
            if number % 10 == 0 and done.wait(10 / RATE):
                return

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        try:
            yield
        finally:
            done.set()
            writing.result()
    assert producer.flush(120) == 0


def seconds_to_serve(daemon):
    began, before = time.monotonic(), daemon.metric("streamcot_predictions_total")
    wait_for(lambda: daemon.ready() and daemon.metric("streamcot_predictions_total") > before, "a prediction")
    return time.monotonic() - began


def torment(broker, daemon, kills, restarts, seed):
    """Give the seconds back to serving after each fault."""
    dice, seconds = random.Random(seed), {"kill": [], "restart": []}
    faults = ["kill"] * kills + ["restart"] * restarts
    dice.shuffle(faults)
    seconds_to_serve(daemon)
    for fault in faults:
        time.sleep(dice.uniform(0, 1))
        if fault == "restart":
            with broker.down():
                time.sleep(dice.uniform(0, 3))
        else:
            daemon.kill()
            daemon.start()
            if dice.random() < 0.2:  # The next fault strikes while it is still starting.
                continue
        seconds[fault].append(seconds_to_serve(daemon))
    return seconds


def saved(state):
    """The records read and labels learned, as the newest snapshot has them."""
    engine = snapshot.read(store.listed(state)[-1].path, State).engine
    return engine.records, engine.learner.labels


def labels_in(values):
    return sum(b'"label"' in value for value in values)


def verify(broker, topic, values, state):
    """Compare the values that went in with what came out, through another client than the daemon's default."""
    bad = {value for value in values if value.startswith(b"{bad")}
    ids = {json.loads(value)["id"] for value in values if b'"views"' in value}
    answers = Counter(prediction["id"] for prediction in broker.read(f"{topic}.predictions"))
    dead = Counter(message.value() for message in broker.messages(f"{topic}.dead-letters"))
    read, learned = saved(state)
    sent = labels_in(values)
    return {
        "records": len(ids),
        "labels": sent,
        "unanswered": len(ids - answers.keys()) + len(bad - dead.keys()),
        "repeated": answers.total() - len(ids & answers.keys()) + dead.total() - len(dead),
        "records read, less those sent": read - len(ids),
        "labels learned, less those sent": learned - sent,
    }


def run(broker, directory, client, delivery, kills, restarts, seed, apart=False):
    topic, labels, titles = broker.topic(3), broker.topic(), apart and broker.topic(3)
    settings = {"topic": topic, "labels_topic": labels, "delivery": delivery, "kafka": {"client": client}}
    if titles:
        settings |= {"views": {"size": "views.size", "title": {"fields": "title", "topic": titles}}, "view_wait": 600}
    with Daemon(directory, brokers=broker.address, snapshot_seconds=0.7, **settings) as daemon:
        with load(broker, topic, labels, titles):
            seconds = torment(broker, daemon, kills, restarts, seed)
        values = [message.value() for name in (topic, labels, titles) if name for message in broker.messages(name)]
        with suppress(TimeoutError):  # The verifier says what is missing.
            wait_for(lambda: sum(broker.committed(f"streamcot.{topic}").values()) >= len(values), "the last commit")
            wait_for(lambda: time.sleep(0.2) or saved(daemon.state)[1] >= labels_in(values), "the last labels", 60)
        assert daemon.stop() == 0
    return verify(broker, topic, values, daemon.state), seconds


def is_sound(found, delivery):
    allowed = {"records", "labels"} | ({"repeated"} if delivery == "at_least_once" else set())
    return not any(count for name, count in found.items() if name not in allowed)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--client", choices=["kafka-python", "confluent"], default="kafka-python")
    parser.add_argument("--delivery", choices=["at_least_once", "exactly_once"], default="exactly_once")
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--restarts", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--apart", action="store_true")
    arguments = parser.parse_args()
    with kafka() as broker, tempfile.TemporaryDirectory() as directory:
        found, seconds = run(broker, Path(directory), **vars(arguments))
    for name, count in found.items():
        print(f"{name:34} {count:,}")
    for fault, times in seconds.items():
        if times:
            print(f"{'serving after a ' + fault:34} median {statistics.median(times):.1f} s, most {max(times):.1f} s")
    sys.exit(not is_sound(found, arguments.delivery))


if __name__ == "__main__":
    main()
