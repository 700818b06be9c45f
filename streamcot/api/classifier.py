"""The engine as a classifier."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from streamcot.api import inputs
from streamcot.api.stacked import Scores, Stacked
from streamcot.engine import Engine, Status
from streamcot.errors import UserError
from streamcot.events.batch import PLACE, Batch, JoinedLabel, Label, Records, concatenate, view_name
from streamcot.events.decoder import Decoder
from streamcot.events.shapes import described
from streamcot.joins.labels import JoinState
from streamcot.learning.classes import MAX_CLASSES
from streamcot.monitoring.alarms import Alarm
from streamcot.runtime.pipeline import State
from streamcot.scoring.scorer import score
from streamcot.settings.changes import shaping
from streamcot.settings.fields import MAX_VIEWS
from streamcot.settings.loading import with_keywords
from streamcot.settings.root import Settings
from streamcot.state import snapshot, store

CHUNK = 4096  # records scored at once, which bounds the memory that a batch call takes
ALARMS_KEPT = 1000


class Classifier:
    """Learns from a stream of records, few of which need a label.

    Settings come from a YAML file and from keywords, as in `learning={"iterations": 5}`.

    >>> model = Classifier()
    >>> for _ in range(20):
    ...     model.learn_one({"text": "red shoes", "image": [0.1, 0.7]}, "footwear")
    ...     model.learn_one({"text": "steel pan", "image": [0.9, 0.2]}, "kitchen")
    ...     model.learn_one({"text": "blue shoes", "image": [0.2, 0.8]})
    >>> model.predict_one({"text": "green shoes", "image": [0.1, 0.9]})
    'footwear'
    >>> model.predict_many([{"text": "small pan"}, {"image": [0.2, 0.6]}])
    ['kitchen', 'footwear']
    """

    _supervised = _multiclass = True  # River asks.

    def __init__(self, config: str | PathLike[str] | None = None, **settings: Any) -> None:
        self._start(with_keywords(Path(config) if config else None, settings), State())

    def learn_one(self, x: Any, y: Label | None = None) -> None:
        """Take the stream's next record, with its label if it has one."""
        label = inputs.label(y)
        self._check_room([label])
        self._learn(self._decode_one(x), [label])

    def predict_one(self, x: Any) -> Label | None:
        """The class, or None until a label has been learned. Predicting changes nothing."""
        return self._labels(self._score_one(x))[0]

    def predict_proba_one(self, x: Any) -> dict[Label, float]:
        """The probability of each class."""
        return dict(zip(self.classes, self._rows(self._score_one(x))[0], strict=True))

    def learn_many(self, xs: Any, ys: Any = None) -> None:
        """As `learn_one` for each record in turn. A label that is None or NaN is no label."""
        records = self._decode(inputs.rows(xs))
        labels = inputs.labels(ys, len(records))
        self._check_room(labels)
        for chunk in _chunks(records):
            self._learn(records.take(chunk), labels[chunk])

    def predict_many(self, xs: Any) -> Any:
        """A list of classes; for a data frame, a series."""
        labels = [label for scores in self._score_many(xs) for label in self._labels(scores)]
        if not hasattr(xs, "iloc"):
            return labels
        import pandas

        return pandas.Series(labels, xs.index)

    def predict_proba_many(self, xs: Any) -> Any:
        """A list of dicts; for a data frame, a frame with a column for each class."""
        classes = self.classes
        rows = [row for scores in self._score_many(xs) for row in self._rows(scores)]
        if not hasattr(xs, "iloc"):
            return [dict(zip(classes, row, strict=True)) for row in rows]
        import pandas

        return pandas.DataFrame(rows, xs.index, classes)

    @property
    def classes(self) -> list[Label]:
        """Those that have been learned, in the order they came."""
        return [name for name in self._engine.learner.model.classes if name is not None]

    @property
    def alarms(self) -> list[Alarm]:
        """The latest alarms that were raised or cleared, oldest first."""
        return list(self._alarms)

    def status(self) -> Status:
        """The figures that the daemon exports as metrics."""
        self._flush()
        return self._engine.status()

    def save(self, directory: str | PathLike[str]) -> None:
        """Add a snapshot to a state directory, which `load`, `replay` and `run` can start from."""
        self._flush()
        path, engine = Path(directory), self._engine.state
        state = State(engine, self._shapes, JoinState(engine.records), settings=shaping(self.settings))
        with store.locked(path):
            if (newest := store.load(path, State)[0]) and newest.marks:
                raise UserError(f"{path} holds a place in a stream, which this would lose; save to another directory")
            store.save(path, snapshot.pack(state))

    @classmethod
    def load(cls, path: str | PathLike[str], **settings: Any) -> Self:
        """Open a snapshot, or the newest in a state directory. Keywords override the settings that it holds."""
        file = Path(path)
        if not file.is_file():
            if not file.is_dir() or not (snapshots := store.listed(file)):
                raise UserError(f"there are no snapshots in {file}")
            file = snapshots[-1].path
        try:
            state = snapshot.read(file, State)
        except snapshot.Damaged as error:
            raise UserError(f"{error}; name an older snapshot") from None
        model, saved = cls.__new__(cls), dict(state.settings)
        if decision := state.engine.learner.positive:
            saved["output"] = {"positive": decision[0], "threshold": decision[1]}
        model._start(with_keywords(None, saved, settings), state)
        return model

    def _start(self, settings: Settings, state: State) -> None:
        self.settings = settings
        self._alarms: deque[Alarm] = deque(maxlen=ALARMS_KEPT)
        self._engine = Engine(settings.learning, settings.monitoring, settings.output, state.engine)
        self._stacked = Stacked(self._engine.learner.model)
        self._decoder, self._shapes = Decoder(settings), state.shapes
        self._keys = {name: usual.key for name, usual in state.shapes.usual.items()}  # of the waiting records too
        self._waiting: list[Records] = []
        self._examples: list[JoinedLabel] = []
        self._count = 0  # of the waiting records
        self._last: tuple[bytes | None, Records] = None, Records()
        with suppress(ImportError):  # River's metrics accept only its own kind.
            from river import base

            base.Classifier.register(Classifier)

    def _decode_one(self, x: Any) -> Records:
        """A record is usually predicted and then learned from, and need not be decoded twice."""
        row = inputs.row(x)
        if (content := inputs.content(row)) is None or content != self._last[0]:
            self._last = content, self._decode([row])
        return self._last[1]

    def _decode(self, rows: Sequence[Mapping[str, Any]]) -> Records:
        if not self.settings.views:
            rows = inputs.as_views(rows, self._keys)
        records, keys = self._decoder.records(rows), dict(self._keys)
        if names := self._decoder.new_names():
            self._shapes.admit(Batch([], np.empty(0, PLACE), Records(), names=names))
        for key, view in sorted(records.views.items(), key=lambda item: item[1].present.argmax()):
            if (usual := keys.setdefault(view_name(key), key)) != key:
                place = f"record {view.present.argmax()}: " if len(rows) > 1 else ""
                raise ValueError(
                    f'{place}view "{view_name(key)}" has {described(key)}; earlier records had {described(usual)}'
                )
        if len(keys) > MAX_VIEWS:
            raise ValueError(f"that makes {len(keys)} views, and the limit is {MAX_VIEWS}; group them with `views`")
        return records

    def _score_one(self, x: Any) -> Scores:
        record, model = self._decode_one(x), self._engine.learner.model
        if self._stacked.blocks is not model.blocks:
            self._stacked = Stacked(model)
        return self._stacked.score(model, record) or self._score(record)

    def _score_many(self, xs: Any) -> Iterator[Scores]:
        records = self._decode(inputs.rows(xs))
        return (self._score(records.take(chunk)) for chunk in _chunks(records))

    def _score(self, records: Records) -> Scores:
        digest = score(self._engine.learner.model, records)
        return digest.served["label"], digest.probabilities

    def _labels(self, scores: Scores) -> list[Label | None]:
        names = self._engine.learner.model.classes
        return [names[number] if number >= 0 else None for number in scores[0].tolist()]

    def _rows(self, scores: Scores) -> list[list[float]]:
        """The probabilities, without the classes that were merged into others."""
        names = self._engine.learner.model.classes
        return (scores[1][:, [name is not None for name in names]] if None in names else scores[1]).tolist()

    def _check_room(self, labels: Sequence[Label | None]) -> None:
        """Before anything is learned, so that a call that fails changes nothing."""
        classes = self._engine.learner.classes
        if len(classes.names) + len(self._examples) + len(labels) > MAX_CLASSES:
            trial = replace(classes, numbers=dict(classes.numbers))
            coming = dict.fromkeys([*(example.label for example in self._examples), *labels])
            if any(trial.number(label) is None for label in coming if label is not None):
                raise ValueError(f"that makes more than {MAX_CLASSES:,} classes; are ids being given as labels?")

    def _learn(self, records: Records, labels: Sequence[Label | None]) -> None:
        """Records wait, to be worked on together, for as long as they could not have changed the model."""
        state, count = self._engine.state, self._count
        self._keys |= {view_name(key): key for key in records.views}
        self._last = None, records
        self._examples += [
            JoinedLabel(records, row, label, count + row + 1, state.records + count + row)
            for row, label in enumerate(labels)
            if label is not None
        ]
        self._waiting.append(records)
        self._count += len(records)
        if state.seen + self._count >= state.check_at or len(self._examples) > max(0, state.learner.room()):
            self._flush()

    def _flush(self) -> None:
        records, examples = concatenate(self._waiting), self._examples
        self._waiting, self._examples, self._count = [], [], 0
        places = np.zeros(len(records), PLACE)
        self._shapes.admit(Batch([], places, records))
        self._alarms += self._engine.process(records, examples, self._shapes.names).alarms


def _chunks(records: Records) -> list[slice]:
    return [slice(first, first + CHUNK) for first in range(0, len(records), CHUNK)]
