"""`streamcot run` beside a bare consume-and-produce loop on the same client, and its latency at a steady rate.

    python -m benchmarks.kafka --records 400000 --seconds 60

Records have two views of 71 floats and 6 classes, and one in 100 carries its label.
"""

import argparse
import json
import multiprocessing
import sys
import tempfile
import threading
import time
from pathlib import Path

import confluent_kafka as rd
import numpy as np
from streamcot_connectors.kafka import confluent_client, python_client

from tests.servers.daemon import Daemon
from tests.servers.kafka import kafka
from tests.servers.parts import wait_for

RATE = 1000
WARM_UP = 5  # seconds left out of the latencies
ANSWER = b'{"id":123456,"label":3,"confidence":0.912345,"model":17}'


def messages(count):
    dice = np.random.default_rng(0)
    centres = dice.normal(0, 0.3, (6, 2, 71))
    for number in range(count):
        kind = int(dice.integers(6))
        left, right = (centres[kind] + dice.normal(size=(2, 71))).round(4).tolist()
        event = {"id": number, "views": {"left": left, "right": right}}
        yield json.dumps(event | {"label": kind} if number % 100 == 0 else event, separators=(",", ":")).encode()


def bare_python(address, topic, output, count):
    """With the client settings that streamcot uses."""
    from kafka import KafkaConsumer, KafkaProducer

    consumer = KafkaConsumer(
        topic, bootstrap_servers=address, **python_client.CONSUMER | {"auto_offset_reset": "earliest"}
    )
    producer = KafkaProducer(bootstrap_servers=address, **python_client.PRODUCER)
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
    producer = rd.Producer({"bootstrap.servers": address} | confluent_client.PRODUCER)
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


def latencies(broker, client, values, directory):
    """Milliseconds from handing a record to its producer until a consumer has its prediction."""
    topic, sent, received = broker.topic(), [], []
    producer = rd.Producer({"bootstrap.servers": broker.address, "linger.ms": 0, "socket.nagle.disable": True})

    def send():
        began = time.monotonic()
        for number, value in enumerate(values):
            time.sleep(max(0, began + number / RATE - time.monotonic()))
            sent.append(time.monotonic())
            producer.produce(topic, value)
            producer.poll(0)

    with Daemon(directory, brokers=broker.address, topic=topic, snapshot_seconds=5, kafka={"client": client}) as daemon:
        wait_for(daemon.ready, "the daemon")
        consumer = broker.consumer(f"{topic}.predictions")
        threading.Thread(target=send).start()
        while len(received) < len(values):
            message = consumer.poll(30)
            assert message is not None, "the predictions have stopped"
            if not message.error():
                received.append(time.monotonic())
        consumer.close()
    producer.flush()
    return 1000 * (np.array(received) - sent)[WARM_UP * RATE :]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--records", type=int, default=400_000, help="for throughput; 0 skips it")
    parser.add_argument("--seconds", type=int, default=60, help="for latency; 0 skips it")
    parser.add_argument("--clients", nargs="+", default=["kafka-python", "confluent"])
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with kafka() as broker, tempfile.TemporaryDirectory() as directory:
        topic = broker.topic()
        broker.produce(topic, messages(arguments.records), map(str, range(arguments.records)))
        for client in arguments.clients:
            if arguments.records:
                bare, ours = throughput(broker, client, topic, arguments.records, Path(directory, client, "backlog"))
                for name, (per_second, cpu) in {"bare loop": bare, "streamcot": ours}.items():
                    print(f"{client:13} {name}: {per_second:7,.0f} records/s, {cpu:5.1f} µs of CPU a record")
                print(
                    f"{client:13} of the bare loop's rate: {ours[0] / bare[0]:.2f}, and by CPU {bare[1] / ours[1]:.2f}"
                )
            if arguments.seconds:
                values = list(messages((WARM_UP + arguments.seconds) * RATE))
                found = latencies(broker, client, values, Path(directory, client, "steady"))
                p50, p99, most = np.percentile(found, [50, 99, 100])
                print(f"{client:13} at {RATE:,} records/s: median {p50:.0f} ms, p99 {p99:.0f} ms, most {most:.0f} ms")


if __name__ == "__main__":
    main()
