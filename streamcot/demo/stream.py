"""A made-up marketplace: listings with a title and an image embedding, and a few late labels.

Now and then the image encoder is swapped without a word, which turns that view into noise for the model. Later
the labels stop for a while, and the look of every category drifts.
"""

import itertools
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

import msgspec
import numpy as np

from streamcot.events.batch import Array

Message = tuple[bytes, bytes]  # key, value

GOODS = {
    "shoes": "boots sneakers sandals loafers heels clogs slippers brogues",
    "bikes": "bicycle saddle pedals helmet tandem derailleur pannier tyre",
    "books": "novel atlas paperback cookbook memoir comic textbook anthology",
    "audio": "speaker headphones turntable amplifier radio microphone soundbar mixer",
    "garden": "spade hose planter mower rake trellis shears seeds",
    "toys": "puzzle doll blocks kite marbles teddy yoyo robot",
}
FILLER = "new used red blue black small large vintage cheap rare boxed spare light classic mint bargain"
CLASSES = list(GOODS)
BRANDS = 60  # for each class
WIDTH = 32  # of the embedding
SEPARATION = 0.44  # of its class means, against noise of 1

LABELLED = 0.01
LABEL_DELAY = (20, 200)  # in records
FIRST_SWAP, SWAP_EVERY = 12_000, 120_000
DRIFT = range(17_000, 24_000)  # and as long after each later swap
DRIFT_SIZE = 2.0  # how far the class means have moved by its end, over how far apart they were
BATCH = 100


def messages(records: int = 0, rate: float = 0, seed: int = 0) -> Iterator[list[Message]]:
    """Batches of records, and the labels that fall due among them. 0 records is no end, and a rate of 0 no pause."""
    return (batch for batch, _ in with_truth(records, rate, seed))


def with_truth(records: int, rate: float, seed: int) -> Iterator[tuple[list[Message], list[str]]]:
    """The same batches, each with its records' true classes."""
    rng, began = np.random.default_rng(seed), time.monotonic()
    due: dict[int, list[Message]] = defaultdict(list)
    for first in range(0, records, BATCH) if records else itertools.count(0, BATCH):
        classes = rng.integers(len(CLASSES), size=BATCH)
        titles, images = _titles(rng, classes), _images(rng, classes, first)
        delays = rng.integers(*LABEL_DELAY, BATCH) * (rng.random(BATCH) < LABELLED * (first % SWAP_EVERY not in DRIFT))
        truth = [CLASSES[number] for number in classes[: records - first if records else BATCH]]
        batch = []
        for row, label in enumerate(truth):
            name = f"listing-{seed}-{first + row}"
            batch.append(_message(id=name, views={"title": titles[row], "image": images[row]}))
            if delays[row]:
                due[first + row + delays[row]].append(_message(id=name, label=label))
            batch += due.pop(first + row, [])
        if rate:
            time.sleep(max(0, began + first / rate - time.monotonic()))
        yield batch, truth


def _message(**fields: object) -> Message:
    return str(fields["id"]).encode(), msgspec.json.encode(fields)


def _titles(rng: np.random.Generator, classes: Array) -> list[str]:
    """Three brands, a kind of goods and some filler. Many of the words are borrowed from other classes."""

    def words(table: Array, own: float) -> Array:
        rows = np.where(rng.random(len(classes)) < own, classes, rng.integers(len(CLASSES), size=len(classes)))
        return table[rows, rng.integers(table.shape[1], size=len(classes))]

    brands, goods = _vocabulary()
    filler = rng.choice(FILLER.split(), (2, len(classes)))
    columns = [*filler, *(words(brands, 0.65) for _ in range(3)), words(goods, 0.5)]
    return [" ".join(title) for title in zip(*columns, strict=True)]


@cache
def _vocabulary() -> tuple[Array, Array]:
    syllables = [a + b for a in "bdfklmnrstvz" for b in "aeiou"]
    names = np.random.default_rng(0).permutation([a + b + "x" for a in syllables for b in syllables])
    return names[: len(CLASSES) * BRANDS].reshape(-1, BRANDS), np.array([words.split() for words in GOODS.values()])


def _images(rng: np.random.Generator, classes: Array, first: int) -> list[list[float]]:
    encoder, since = divmod(first - FIRST_SWAP + SWAP_EVERY, SWAP_EVERY)
    space, drifted = np.random.default_rng([1, encoder]), (FIRST_SWAP + since - DRIFT.start) / len(DRIFT)
    means = space.normal(size=WIDTH) + SEPARATION * space.normal(size=(len(CLASSES), WIDTH))
    drift = np.clip(drifted, 0, encoder > 0) * DRIFT_SIZE
    means += drift * (space.normal(size=WIDTH) - SEPARATION * space.normal(size=means.shape))
    return (means[classes] + rng.normal(size=(len(classes), WIDTH))).round(2).tolist()
