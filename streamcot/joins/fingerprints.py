"""A hash of a record's id and views, by which a record that was sent twice is told from another with its id."""

import numpy as np
from xxhash import xxh3_64_intdigest

from streamcot.events.batch import Array, Dense, Records


def fingerprints(records: Records) -> Array:
    """(n,) uint64. Each is a sum over the record's values, so it depends on neither their order nor the batch."""
    total = records.keys.copy()
    for key, view in records.views.items():
        bits = view.values.astype(np.float64).view(np.uint64)
        if isinstance(view, Dense):
            sums = _mixed(bits + _mixed(np.arange(bits.shape[1], dtype=np.uint64))).sum(1)
        else:
            running = np.zeros(len(bits) + 1, np.uint64)
            np.cumsum(_mixed(bits + _mixed(view.columns.astype(np.uint64))), out=running[1:])
            sums = np.diff(running[view.starts])
        total[view.present] += _mixed(sums + np.uint64(xxh3_64_intdigest(key.encode(errors="replace"))))
    return _mixed(total)


def _mixed(bits: Array) -> Array:
    """SplitMix64's output function."""
    bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> 31
