"""Random numbers that depend on a record's position alone, so that no sample depends on batches or restarts."""

from enum import IntEnum

import numpy as np

from streamcot.events.batch import Array


class Purpose(IntEnum):
    """Each has its own numbers. A record that one sample favours must not be favoured by another."""

    HISTORY = 1
    POOL = 2
    QUERY = 3
    DEFAULT = 4
    DELAY = 5
    RANGE = 6


def draws(positions: Array, purpose: Purpose) -> Array:
    """Uniform between 0 and 1: SplitMix64."""
    x = (positions.astype(np.uint64) + np.uint64(purpose * 0xD1342543DE82EF95 % 2**64)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ x >> np.uint64(shift)) * np.uint64(factor)
    return (x ^ x >> np.uint64(31)) / 2.0**64


def even_draws(positions: Array) -> Array:
    """From 0 to 1 and evenly spread: multiples of the golden ratio, which fall in with no cycle of a stream."""
    return (positions * 0.6180339887498949) % 1
