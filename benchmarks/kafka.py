"""`streamcot run` beside a bare consume-and-produce loop on the same client, and its latency at a steady rate.

    python -m benchmarks.kafka [FILE...] [--records 400000] [--seconds 60] [--clients kafka-python]

The rate is for the first stream, and the latency for each. Three are generated: arrays with 6 classes, objects on which
trees are served, and text with 300 classes. FILEs replace them: JSON Lines in which every record carries its label.
"""

import argparse
import gzip
import json
import multiprocessing
import random
import sys
import tempfile
import threading
import time
from itertools import cycle, islice
from pathlib import Path

import confluent_kafka as rd
import msgspec
import numpy as np
from streamcot_connectors.kafka import confluent_client, python_client

from benchmarks.generated import Stream
from tests.servers.daemon import Daemon
from tests.servers.kafka import kafka
from tests.servers.parts import wait_for

RATE = 1000
WARM_UP = 5  # seconds left out of the latencies
HISTORY = 3000  # labelled records before those, so that the model is a grown one
LABELLED = 0.01
ANSWER = b'{"id":123456,"label":3,"confidence":0.912345,"model":17}'
STREAMS = {
    "arrays": Stream(10**9, labelled=1),
    "trees": Stream(10**9, labelled=1, width=8, classes=4, form="objects"),
    "300 classes": Stream(10**9, labelled=1, width=12, classes=300, form="text"),
}


def messages(stream, total, history=0):
    """A file is repeated as often as needed, under new ids."""
    if isinstance(stream, Path):
        with (gzip.open if stream.suffix == ".gz" else open)(stream, "rb") as file:
            events = cycle([json.loads(line) for line in islice(file, total)])
    else:
        events = (event for _, event in stream.events())
    dice = random.Random(0)
    for number, event in zip(range(total), events, strict=False):
        label = {"label": event["label"]} if number < history or dice.random() < LABELLED else {}
        yield msgspec.json.encode({"id": number, "views": event["views"], **label})


def bare_python(address, topic, output, count):
    """With the client settings that streamcot uses, but a longer linger, since it sends one message at a time."""
    from kafka import KafkaConsumer, KafkaProducer

    consumer = KafkaConsumer(
        topic, bootstrap_servers=address, **python_client.CONSUMER | {"auto_offset_reset": "earliest"}
    )
    producer = KafkaProducer(bootstrap_servers=address, **python_client.PRODUCER | {"linger_ms": 5})
    began = time.process_time()
    while count > 0:
        for run in consumer.poll(100, 2000).values():
            count -= len(run)
            for message in run:
                producer.send(output, ANSWER, message.key, partition=message.partition)
    producer.close()
    consumer.close()
    return time.process_time() - began


def bare_confluent(address, topic, output, count):
    consumer = rd.Consumer({"bootstrap.servers": address} | confluent_client.CONSUMER)
    consumer.assign([rd.TopicPartition(topic, 0, 0)])
    producer = rd.Producer({"bootstrap.servers": address} | confluent_client.PRODUCER | {"linger.ms": 5})
    began = time.process_time()
    while count > 0:
        run = consumer.consume(min(count, 2000), 0.1)
        count -= len(run)
        for message in run:
            producer.produce(output, ANSWER, message.key(), message.partition())
        while len(producer) > 50_000:
            producer.poll(0.001)
    producer.flush()
    consumer.close()
    return time.process_time() - began


def rate(broker, output, count):
    """Records a second, from the first answer's timestamp to the last's."""
    times = [message.timestamp()[1] for message in broker.messages(output, count)]
    return count / (max(times) - min(times)) * 1000


def throughput(broker, client, topic, count, directory):
    """The rate, and CPU microseconds a record on all threads after start-up: for the bare loop, and for streamcot."""
    bare, ours = broker.topic(), broker.topic()
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        bare_cpu = pool.apply(
            bare_python if client == "kafka-python" else bare_confluent, (broker.address, topic, bare, count)
        )
    settings = {"topic": topic, "predictions_topic": ours, "group": ours, "kafka": {"client": client}}
    with Daemon(directory, brokers=broker.address, **settings) as daemon:
        wait_for(lambda: f"reading {topic}" in daemon.log(), "the daemon")
        began = daemon.cpu_seconds()
        wait_for(lambda: time.sleep(0.2) or broker.committed(ours).get((topic, 0)) == count, "the backlog", 3600)
        cpu = daemon.cpu_seconds() - began
    return (rate(broker, bare, count), 1e6 * bare_cpu / count), (rate(broker, ours, count), 1e6 * cpu / count)


def latencies(broker, client, stream, seconds, directory):
    """Milliseconds from handing a record to its producer until a consumer has its prediction; the trees' weight."""
    topic, sent, received = broker.topic(), [], []
    values = messages(stream, HISTORY + (WARM_UP + seconds) * RATE, HISTORY)
    broker.produce(topic, islice(values, HISTORY))
    values = list(values)
    producer = rd.Producer({"bootstrap.servers": broker.address, "linger.ms": 0, "socket.nagle.disable": True})

    def send():
        began = time.monotonic()
        for number, value in enumerate(values):
            time.sleep(max(0, began + number / RATE - time.monotonic()))
            sent.append(time.monotonic())
            producer.produce(topic, value)

    with Daemon(directory, brokers=broker.address, topic=topic, snapshot_seconds=5, kafka={"client": client}) as daemon:
        daemon.wait_for("streamcot_predictions_total", HISTORY)
        consumer = broker.consumer(f"{topic}.predictions")
        threading.Thread(target=send).start()
        while len(received) < HISTORY + len(values):
            message = consumer.poll(30)
            assert message is not None, "the predictions have stopped"
            if not message.error():
                received.append(time.monotonic())
        consumer.close()
        trees = sum(daemon.metric("streamcot_referee_weight_ratio", learner=name) for name in ("forest", "boosting"))
    producer.flush()
    return 1000 * (np.array(received[HISTORY:]) - sent)[WARM_UP * RATE :], trees


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE")
    parser.add_argument("--records", type=int, default=400_000, help="for the rate; 0 skips it")
    parser.add_argument("--seconds", type=int, default=60, help="for each latency; 0 skips them")
    parser.add_argument("--clients", nargs="+", default=["kafka-python", "confluent"])
    arguments = parser.parse_args()
    streams = {path.name.partition(".")[0]: path for path in arguments.files} or STREAMS
    sys.stdout.reconfigure(line_buffering=True)
    with kafka() as broker, tempfile.TemporaryDirectory() as directory:
        topic = broker.topic()
        broker.produce(topic, messages(next(iter(streams.values())), arguments.records), map(str, range(10**9)))
        for client in arguments.clients:
            if arguments.records:
                bare, ours = throughput(broker, client, topic, arguments.records, Path(directory, client))
                for name, (per_second, cpu) in {"bare loop": bare, "streamcot": ours}.items():
                    print(f"{client:13} {name}: {per_second:7,.0f} records/s, {cpu:5.1f} µs of CPU a record")
                print(f"{client:13} ratio: {ours[0] / bare[0]:.2f} by rate, and {bare[1] / ours[1]:.2f} by CPU")
            for name, stream in streams.items() if arguments.seconds else ():
                found, trees = latencies(broker, client, stream, arguments.seconds, Path(directory, client, name))
                p50, p99, most = np.percentile(found, [50, 99, 100])
                print(
                    f"{client:13} {name} at {RATE:,} records/s: median {p50:.0f} ms, p99 {p99:.0f} ms, "
                    f"most {most:.0f} ms; trees have {trees:.0%} of the weight"
                )


if __name__ == "__main__":
    main()
