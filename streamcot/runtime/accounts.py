"""What became of every message that was read."""

from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from streamcot.events.batch import Batch
from streamcot.runtime.overlap import Place, is_from
from streamcot.state.index import sift
from streamcot.telemetry.reading import Outcome


def outcomes(batch: Batch, answered: int, joined: Collection[Place], committed: Mapping[int, int]) -> Counter[Outcome]:
    """One for each of a batch's messages.

    `answered` predictions were sent for it, and the labels at the places in `joined` went on to the join. A dead letter
    below the `committed` offset of its lane was sent by an earlier process.
    """
    counts = Counter[Outcome]({"answered": answered, "answered_before": len(batch.ids) - answered})
    others: dict[Place, Outcome] = {
        place: "tombstone" if kind == "tombstone" else "dead_letter" if is_from(place, committed) else "read_before"
        for place, kind in ((reject.place, reject.kind) for reject in batch.rejects)
    }
    others |= {label.place: "label" if label.place in joined else "read_before" for label in batch.labels}
    others |= dict.fromkeys((label.place for label in batch.ranges), "label")
    if others:  # A record may have a label too, or a view that was rejected.
        rows = sift(batch.places["offset"], np.array([offset for _, offset in others]))
        counts.update(others[place] for place in others.keys() - batch.places[rows].tolist())
    return +counts
