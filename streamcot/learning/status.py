"""What the learner shows of itself. A figure is None, or not listed, until there is evidence for it."""

from msgspec import Struct

from streamcot.events.batch import Label


class Risk(Struct, frozen=True):
    """The served model's Brier risk, from labels alone and rewritten with unlabelled records."""

    supervised: float
    supervised_variance: float
    rewritten: float
    rewritten_variance: float
    coefficients: list[float]  # b, for each class


class LearningStatus(Struct, frozen=True):
    model: int = 0  # the version being served
    classes: list[Label | None] = []  # None for one that was merged into another
    priors: list[float] = []  # for each class
    labels_learned: int = 0
    labels_held: int = 0  # in the label window
    pool_held: int = 0  # unlabelled records in the pool
    skewed: bool = False  # the latest labels are plainly no random sample of the records
    rounds: int = 0  # refits
    failures: dict[str, int] = {}  # by method: how often it gave no head
    weights: dict[str, float] = {}  # the stack weights' shares, by method
    pseudo_labels: dict[str, int] = {}  # by view name: how many it has been taught
    pseudo_label_precision: dict[str, float] = {}  # by view name, measured on labels not yet learned
    risk: Risk | None = None
    gamma: float | None = None
    independence: float | None = None
