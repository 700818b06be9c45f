"""Two-view records whose class, the parity of their id, is easy to learn."""

import random


def record(number):
    side, noise = number % 2, random.Random(number)
    views = {"size": [side * 4 + noise.gauss(0, 1), noise.gauss(0, 1)], "title": ["red shoe", "blue hat"][side]}
    return {"id": number, "views": views}


def label(number):
    return {"id": number, "label": ["even", "odd"][number % 2]}


def produce_records(broker, topic, numbers, **options):
    broker.produce(topic, map(record, numbers), keys=map(str, numbers), **options)
