"""`streamcot run` under a burst of late labels, and on the largest messages that Kafka takes by default.

    python -m benchmarks.bursts labels [--labels 100000] [--same-topic] [--client confluent]
    python -m benchmarks.bursts memory [--cap 2000]

`labels` times the answers to 50 records a second while the burst is learned. `memory` gives the peak resident size over
a backlog of large records and their late labels, with the address space capped at so many MB. Needs Linux.
"""

import argparse
import json
import random
import re
import tempfile
import time
from contextlib import closing
from pathlib import Path

import confluent_kafka as rd
import numpy as np

from tests.servers.daemon import Daemon
from tests.servers.kafka import kafka
from tests.servers.parts import wait_for

RATE = 50
CLASSES = 6


def record(number):
    draw = random.Random(number)
    left, right = ([round(draw.gauss(column == number % CLASSES, 0.6), 2) for column in range(8)] for _ in range(2))
    return {"id": number, "views": {"left": left, "right": right}}


def label(number):
    return {"id": number, "label": number % CLASSES}


def restart(daemon):
    """So that no record is in memory."""
    assert daemon.stop() == 0
    daemon.start()
    wait_for(daemon.ready, "the daemon")


def peak_megabytes(daemon):
    return int(re.findall(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{daemon.process.pid}/status").read_text())[0]) / 1000


def is_idle(daemon):
    began = daemon.cpu_seconds()
    time.sleep(2)
    return daemon.cpu_seconds() - began < 0.4


def burst(broker, directory, arguments):
    count, topic, labels = arguments.labels, broker.topic(3), broker.topic()
    broker.produce(topic, map(record, range(count)), map(str, range(count)))
    settings = {"topic": topic, "labels_topic": labels, "kafka": {"client": arguments.client}}
    with Daemon(directory, brokers=broker.address, **settings) as daemon:
        wait_for(lambda: daemon.metric("streamcot_predictions_total") >= count, "the backlog", 600)
        restart(daemon)
        late = random.Random(0).sample(range(count), count)
        producer, consumer = rd.Producer({"bootstrap.servers": broker.address}), broker.consumer(f"{topic}.predictions")
        consumer.assign([rd.TopicPartition(f"{topic}.predictions", number, rd.OFFSET_END) for number in range(3)])
        consumer.poll(2)
        broker.produce(topic if arguments.same_topic else labels, map(label, late))
        began, sent, delays, looked = time.monotonic(), {}, [], 0.0
        with closing(consumer):
            while True:
                if (now := time.monotonic()) > looked + 2:
                    if (looked := now) and daemon.metric("streamcot_labels_learned_total") >= count:
                        break
                    now = time.monotonic()
                if len(sent) < (now - began) * RATE:
                    producer.produce(topic, json.dumps(record(number := count + len(sent))))
                    producer.poll(0)
                    sent[number] = time.time()
                for message in consumer.consume(100, 0.005):
                    if not message.error():  # Its time is when the daemon sent it.
                        delays.append(message.timestamp()[1] / 1000 - sent[json.loads(message.value())["id"]])
        producer.flush()
        median, high, most = np.quantile(delays, [0.5, 0.99, 1])
        print(
            f"{count:,} labels learned in {now - began:.0f} s, at {peak_megabytes(daemon):.0f} MB at most; "
            f"{len(delays):,} answers took {median:.3f} s at the median, {high:.3f} at p99 and {most:.3f} at most"
        )


def large(number):
    """0.9 MB of words that never repeat, or as many numbers as a record may have."""
    if number % 2:
        return {"id": number, "views": {"text": " ".join(f"w{number}x{word}" for word in range(80_000))}}
    return {"id": number, "views": {f"array{view}": [number % CLASSES + 0.123456789] * 16_384 for view in range(2)}}


def memory(broker, directory, arguments):
    count, topic, labels = arguments.records, broker.topic(3), broker.topic()
    producer = rd.Producer({"bootstrap.servers": broker.address, "compression.type": "lz4"})
    for number in range(count):
        producer.produce(topic, json.dumps(large(number)))
        producer.flush()
    capped = ["sh", "-c", f'ulimit -v {arguments.cap * 1000} && exec "$@"', "sh"] if arguments.cap else []
    settings = {"topic": topic, "labels_topic": labels, "kafka": {"client": arguments.client}}
    with Daemon(directory, capped, brokers=broker.address, **settings) as daemon:
        wait_for(lambda: daemon.metric("streamcot_predictions_total") >= count, "the backlog", 600)
        print(f"{count} large records: {peak_megabytes(daemon):.0f} MB at most", flush=True)
        restart(daemon)
        broker.produce(labels, map(label, range(count)))
        wait_for(lambda: daemon.metric("streamcot_labels_learned_total") >= count, "the labels", 600)
        wait_for(lambda: daemon.metric("streamcot_rounds_total") and is_idle(daemon), "the refits", 600)
        print(f"their late labels: {peak_megabytes(daemon):.0f} MB at most")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["labels", "memory"])
    parser.add_argument("--labels", type=int, default=100_000)
    parser.add_argument("--same-topic", action="store_true", help="send the labels to the records' topic")
    parser.add_argument("--client", default="kafka-python")
    parser.add_argument("--records", type=int, default=600, help="for memory")
    parser.add_argument("--cap", type=int, default=0, metavar="MB")
    arguments = parser.parse_args()
    with kafka() as broker, tempfile.TemporaryDirectory() as directory:
        (burst if arguments.what == "labels" else memory)(broker, Path(directory), arguments)


if __name__ == "__main__":
    main()
