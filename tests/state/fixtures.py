"""Opening the states and topics that a release wrote. `write_format_1.py` says what each holds."""

import hashlib
import json
import tarfile
import uuid
from itertools import groupby
from pathlib import Path

FOLDER = Path(__file__).with_name("format_1")


def unpacked(name, directory):
    """Puts the case's state in `directory / "state"`, and gives the rest of it."""
    with tarfile.open(FOLDER / f"{name}.tar.xz") as tar:
        tar.extractall(directory, filter="data")
    return json.loads((directory / "case.json").read_text())


def produce(broker, topic, messages):
    """Each is a key, a value with a character for each byte, and a timestamp."""
    for timestamp, group in groupby(messages, lambda message: message[2]):
        keys, values, _ = zip(*group, strict=True)
        broker.produce(topic, [value.encode("latin-1") for value in values], keys, timestamp=timestamp)


def topic_ids(broker, topics):
    from confluent_kafka import TopicCollection

    ids = {}
    for name, described in broker.admin.describe_topics(TopicCollection(list(topics))).items():
        id_ = described.result().topic_id
        ids[name] = f"{id_.get_most_significant_bits() % 2**64:016x}{id_.get_least_significant_bits() % 2**64:016x}"
    return ids


def on_broker(name, directory, broker):
    """Unpacks a case and recreates its topics, under the names in `case["names"]`.

    A broker draws a topic's id, so the ids and names in the state and the reports are replaced, and nothing else is.
    """
    case = unpacked(name, directory)
    suffix = uuid.uuid4().hex[:8]
    names = {old: broker.topic(name=f"{old}-{suffix}", config={"retention.ms": -1}) for old in case["topics"]}
    ids = topic_ids(broker, names.values())

    def renamed(text):
        for old, new in names.items():
            text = text.replace(f'"{old}[', f'"{new}[').replace(case["topic_ids"][old], ids[new])
        return text

    for old, messages in case["topics"].items():
        produce(broker, names[old], [(key, renamed(value), timestamp) for key, value, timestamp in messages])
    for path in directory.glob("state/*.snapshot"):
        body = renamed(path.read_bytes()[:-32].decode("latin-1")).encode("latin-1")
        path.write_bytes(body + hashlib.sha256(body).digest())
    return case | {"names": names}
