"""Which views a record lost for their odd shape, so that it loses the same ones when it is read again.

Bit j of a record's mask stands for the j-th of its own views, in the order of their keys.
"""

import numpy as np
from msgspec.structs import replace

from streamcot.events.batch import Array, Records


def masks(decoded: Records, kept: Records) -> Array:
    mask, bit = np.zeros(len(decoded), np.uint32), np.ones(len(decoded), np.uint32)
    for key in sorted(decoded.views) if kept is not decoded else ():
        present = decoded.views[key].present
        mask |= bit * (present & ~kept.views[key].present if key in kept.views else present)
        bit <<= present
    return mask


def strip(records: Records, row: int, mask: int) -> tuple[Records, int]:
    if not mask:
        return records, row
    one = records.take(slice(row, row + 1))
    views = {key: one.views[key] for bit, key in enumerate(sorted(one.views)) if not mask >> bit & 1}
    return replace(one, views=views), 0
