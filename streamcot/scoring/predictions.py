"""What the engine says about a batch of records."""

from msgspec import Struct

from streamcot.events.batch import Array, Label


class Predictions(Struct, frozen=True):
    """Predictions for n records, as numbers into `classes`; -1 is no label."""

    classes: list[Label | None]
    served: Array  # (n,) SERVED
    models: Array  # (n,) int64, the version that answered
    probabilities: Array | None = None  # (n, len(classes)) float32, if the settings ask for more than the top class
    view_labels: dict[str, Array] | None = None  # (n,) for each view's name, when explaining
    estimated_accuracy: Array | None = None  # (n,) NaN while unknown, when explaining
