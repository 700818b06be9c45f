"""Online stacking: the ensemble's probabilities p, corrected by members that learn from each label as it comes.

    served = p + Σ_m w_m (p_m − p)

The members are the nearest neighbours of each memory, the last label of the record's entity, p shifted as that label
suggests, and p averaged over the entity's latest records. w minimises the Brier loss on recent labels, by recursive
least squares with a ridge toward p alone. Each label is tested on what the members knew when its record was served, so
a member that needs prompt labels gets no weight from late ones.

While that has not beaten p, nothing is served from it, and labels are learned in batches. The twin gets weights of
its own in the same way.
"""

from collections.abc import Callable

import numpy as np
from msgspec import Struct, field

from streamcot.events.batch import Array, Records
from streamcot.learning.online.history import RECORDS, History
from streamcot.learning.online.neighbours import BLOCK, BLOCKS, Nearest, Neighbours, discounted, embed
from streamcot.learning.windows import Window, joined
from streamcot.scoring.model import Model, one_hot, pad_classes

MEMBERS = 6 * ("neighbours",) + ("last_label", "last_label", "smoothing")
MEMORY = 300  # labels
FULL_DECAY = 0.1  # the members' mean squared distance from p, from which a label counts in full toward that
RIDGE = 4.0  # beside about 2 for a label that one member alone gets right
BEGIN, END = 1.25, 0.0  # the gain over p beyond WORTH, in standard errors, at which serving begins and ends
WORTH = 0.005  # the least gain for each label that pays for serving: about one error in 400 records
LEAST_NOISE = 0.5  # added to the variance of the gain, so that a trifle is never significant
STALE = 6  # usual gaps between labels. The members fade out from then on, and are gone at twice that.
CHUNK = 128  # records at a time, which bounds the memory
MOST_LABELS = BLOCKS * BLOCK // 2  # that are learned between two checks while it serves
WAITING = 256  # the latest labels that are learned at a check
LONGEST_WAIT = 1024  # labels. While it does not serve, it learns ever more seldom, and then only from the latest.


class OnlineStacker(Struct):
    neighbours: Neighbours = field(default_factory=Neighbours)
    history: History = field(default_factory=History)
    waiting: list[tuple[Window, Array]] = []  # labels, and how many records had been served when each came
    corrections: list[tuple[int, int]] = []  # each a record's key and its new class
    room: int = MOST_LABELS  # that may still be learned before the next check
    sampled_at: int | None = None  # when a label last came that stood for several
    moments: Array = field(default_factory=lambda: np.zeros((2, len(MEMBERS), len(MEMBERS) + 1)))  # FᵀF beside Fᵀe
    weights: Array = field(default_factory=lambda: np.zeros((1, 2, len(MEMBERS))))  # before any label, and after each
    gains: Array = field(
        default_factory=lambda: np.zeros(3)
    )  # over p, on recent labels: the sums of gain⁰, gain, gain²
    serving: bool = False
    unserved: int = 0  # labels since it last served
    unserved_at_test: int = 0  # how many those were when it was last tested

    def receive(self, labels: Window, arrivals: Array) -> None:
        """Take labels, each with how many records had been served when it came."""
        if (labels.notes["weight"] != 1).any():
            self.sampled_at = int(arrivals[labels.notes["weight"] != 1][-1])
        if (corrects := labels.notes["corrects"]).any():
            keys, classes = labels.records.keys[corrects].tolist(), labels.notes["label"][corrects].tolist()
            self.corrections = [*self.corrections, *zip(keys, classes, strict=True)][-MOST_LABELS:]
            labels, arrivals = labels.take(np.flatnonzero(~corrects)), arrivals[~corrects]
        self.waiting, self.unserved = [*self.waiting, (labels, arrivals)], self.unserved + len(labels)
        if not (self.serving and self.room) and sum(len(at) for _, at in self.waiting) > 2 * WAITING:
            self.waiting = [self._waiting(slice(-WAITING, None))]

    def serve(self, model: Model, records: Records, position: int, plain: Array) -> Array:
        """The (n, 2, classes) probabilities to serve and the twin's, from the ensemble's, for the next records."""
        self.history.add(position, records.entities, plain)
        self.catch_up(model)
        return self.predict(model, records, position + np.arange(len(records)), plain)

    def catch_up(self, model: Model) -> None:
        if self.serving and self.waiting and self.room:
            (new, arrivals), rest = self._waiting(slice(self.room)), self._waiting(slice(self.room, None))
            self.waiting, self.room = [rest] if len(rest[0]) else [], self.room - len(new)
            self._learn(model, new, arrivals)

    def check(self, model: Model, unbiased: bool) -> None:
        """Decide whether to serve until the next check. Only labels that are a random sample can tell."""
        sampled = self.sampled_at is not None and self.history.end - self.sampled_at < RECORDS
        usable = unbiased and not sampled and bool(model.trusted and model.blocks)
        untested = self.unserved - self.unserved_at_test
        if usable and not self.serving and untested <= min(self.unserved // 16, LONGEST_WAIT):
            self.history.trim()
            return
        if usable and self.waiting:
            self._learn(model, *self._waiting(slice(-WAITING, None)))
        if self.corrections:
            self.neighbours.correct(self.corrections)
        if len(left := self.neighbours.trim()) + 1 < len(self.weights):
            self.weights = self.weights[np.r_[0, left + 1]]
        self.history.trim()
        self.waiting, self.corrections, self.room = [], [], MOST_LABELS
        count, gain, squares = self.gains
        gain = (gain - WORTH * count) / np.sqrt(squares + LEAST_NOISE)
        self.serving = bool(
            usable
            and gain > (END if self.serving else BEGIN)
            and self._freshness(np.array([len(left)]), np.array([self.history.end]))[0]
        )
        self.unserved = self.unserved_at_test = 0 if self.serving else self.unserved

    def edit(self, edit: Callable[[Records, Array], Records]) -> None:
        self.neighbours.labelled = self.neighbours.labelled.edited(edit)
        self.waiting = [(labels.edited(edit), arrivals) for labels, arrivals in self.waiting]

    def refresh(self, model: Model) -> None:
        """The feature maps, or the views that are trusted, have changed."""
        self.neighbours.vectors = None
        self.serving &= bool(model.trusted and model.blocks)

    def predict(self, model: Model, records: Records, positions: Array, plain: Array) -> Array:
        """As `serve`, with no change of state."""
        if not self.serving:
            return plain
        mixed = np.empty_like(plain)
        for first in range(0, len(records), CHUNK):
            rows = slice(first, first + CHUNK)
            some = records if len(records) <= CHUNK else records.take(rows)
            nearest = self.neighbours.nearest(embed(model, some), positions[rows], model)
            members = self._members(nearest, some.entities, positions[rows], plain[rows])
            mixed[rows] = _mixed(plain[rows], members, self.weights[nearest.counts])
        return mixed

    def shares(self) -> dict[str, float]:
        """Each kind of member's share of the served probabilities."""
        weights = self.weights[-1, 0] * self.serving
        shares = {name: max(float(weights[np.equal(MEMBERS, name)].sum()), 0) for name in MEMBERS}
        return {name: share / max(sum(shares.values()), 1) for name, share in shares.items() if share}

    def _waiting(self, rows: slice) -> tuple[Window, Array]:
        labels, arrivals = zip(*self.waiting, strict=True)
        return joined(labels).take(rows), np.concatenate(arrivals)[rows]

    def _learn(self, model: Model, new: Window, arrivals: Array) -> None:
        for first in range(0, len(new), CHUNK):
            self._test_then_train(model, new.take(slice(first, first + CHUNK)), arrivals[first : first + CHUNK])

    def _test_then_train(self, model: Model, new: Window, arrivals: Array) -> None:
        classes = len(model.classes)
        positions, labels, vectors = new.notes["position"], new.notes["label"], embed(model, new.records)
        self.neighbours.add(new, arrivals, vectors, model)
        nearest = self.neighbours.nearest(vectors, positions, model)
        self.neighbours.judge(nearest, labels)

        tested = self.history.holds(positions) & (labels < classes)
        if not tested.any():
            self.weights = np.concatenate([self.weights, self.weights[[-1] * len(new)]])
            return
        nearest, positions = Nearest(*(part[tested] for part in nearest)), positions[tested]
        plain = pad_classes(self.history.at(positions), classes)
        members = self._members(nearest, new.records.entities[tested], positions, plain)
        errors = one_hot(labels[tested], classes)[:, None] - plain
        moments = members @ np.concatenate([members, errors[:, :, None]], 2).swapaxes(2, 3)
        # A label on which all members agree tells nothing of them, and so makes nothing be forgotten.
        decays = 1 - np.minimum((members * members).sum(3).mean(2) / FULL_DECAY, 1) / MEMORY
        moments = discounted(self.moments, moments, decays[:, :, None, None])
        solved = np.linalg.solve(moments[..., :-1] + RIDGE * np.eye(len(MEMBERS)), moments[..., -1:])[..., 0]
        solved = np.concatenate([self.weights[-1:], solved])
        self.moments, self.weights = moments[-1], np.concatenate([self.weights, solved[np.cumsum(tested)]])

        left = errors + plain - _mixed(plain, members, self.weights[nearest.counts])
        gains = (errors * errors - left * left)[:, 0].sum(1)
        self.gains = discounted(
            self.gains, np.column_stack([np.ones_like(gains), gains, gains * gains]), decays[:, :1] ** [1, 1, 2]
        )[-1]

    def _members(self, nearest: Nearest, entities: Array, positions: Array, plain: Array) -> Array:
        """(n, 2, members, classes): p_m − p."""
        classes, labelled = plain.shape[2], self.neighbours.labelled
        members = np.empty((len(plain), 2, len(MEMBERS), classes))
        for member, probabilities in enumerate(self.neighbours.predict(nearest, classes)):
            members[:, :, member] = probabilities[:, None]

        members[:, :, -3:-1] = plain[:, :, None]
        last = labelled.notes[found := self.neighbours.last_of(entities, nearest.counts)]
        rows = np.flatnonzero((found >= 0) & self.history.holds(last["position"]) & (last["label"] < classes))
        label = one_hot(last["label"][rows], classes)[:, None]
        shifted = plain[rows] * (label + 0.15) / (pad_classes(self.history.at(last["position"][rows]), classes) + 0.15)
        members[rows, :, -3], members[rows, :, -2] = label, shifted / (shifted.sum(2, keepdims=True) + 1e-9)
        members[:, :, -1] = self.history.smoothed(positions, entities, plain)
        return (members - plain[:, :, None]) * self._freshness(nearest.counts, positions)[:, None, None, None]

    def _freshness(self, counts: Array, positions: Array) -> Array:
        """From 1 while labels come as they did, to 0 once they have stopped."""
        arrivals = np.r_[0, self.neighbours.arrivals]
        gap = (arrivals[counts] - arrivals[(counts - BLOCK).clip(1, len(arrivals) - 1)]) / (counts - 1).clip(1, BLOCK)
        return (2 - (positions - arrivals[counts]) / (STALE * (gap + 1))).clip(0, 1) * (counts > 1)


def _mixed(plain: Array, members: Array, weights: Array) -> Array:
    """A small probability is at most halved, since the Brier loss says little of those."""
    mixed = np.maximum(plain + (weights[:, :, None] @ members)[:, :, 0], np.minimum(plain / 2, 0.02))
    return mixed / mixed.sum(2, keepdims=True)
