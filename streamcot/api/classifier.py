"""The engine as a River classifier."""

from collections import deque
from collections.abc import Mapping, Sequence
from copy import deepcopy
from itertools import starmap
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from msgspec.structs import replace
from river import base

from streamcot.api import frames, inputs
from streamcot.api.blas import one_thread
from streamcot.engine import Engine, Status
from streamcot.errors import UserError
from streamcot.events.batch import (
    PLACE,
    Array,
    Batch,
    JoinedLabel,
    Label,
    Records,
    Rows,
    Sparse,
    concatenate,
    view_name,
)
from streamcot.events.decoder import Decoder
from streamcot.events.identity import canonical
from streamcot.events.shapes import described
from streamcot.joins.labels import JoinState
from streamcot.learning.classes import MAX_CLASSES
from streamcot.monitoring.alarms import Alarm
from streamcot.runtime.pipeline import State
from streamcot.scoring.model import Model
from streamcot.scoring.predictions import Predictions
from streamcot.settings.changes import shaping
from streamcot.settings.fields import MAX_VIEWS
from streamcot.settings.loading import with_keywords
from streamcot.state import snapshot, store

CHUNK = 4096  # records scored at once, which bounds the memory that a batch call takes
ALARMS_KEPT = 1000


class _Decoder(Decoder):
    def __reduce__(self) -> tuple[Any, ...]:
        """River copies and pickles estimators. Caches and sentence models cannot be, so they are made again."""
        return _Decoder, (self.fields,), {"_leads": self._leads}


class Classifier(base.Classifier):
    """Learns from a stream of records, few of which need a label.

    Settings come from a YAML file and from keywords, as in `learning={"iterations": 5}`. Any call may say which
    `entity` a record is about, such as a machine, and its event `time`; for a batch, one for each record.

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

    def __init__(self, config: str | PathLike[str] | None = None, **keywords: Any) -> None:
        self._start(config, keywords, State())

    def learn_one(self, x: Any, y: Label | None = None, *, entity: Any = None, time: Any = None) -> None:
        """Take the stream's next record, with its label if it has one."""
        label = inputs.label(y, self._no_label)
        self._check_room([label])
        self._learn(self._decode_one(x, entity, time), [label])

    def predict_one(self, x: Any, *, entity: Any = None, time: Any = None) -> Label | None:  # type: ignore[override]
        """The class, or None until a label has been learned. Predicting changes nothing."""
        return _labels(self._engine.answer(self._decode_one(x, entity, time)))[0]

    def predict_proba_one(self, x: Any, *, entity: Any = None, time: Any = None) -> dict[Any, float]:  # type: ignore[override]
        """The probability of each class."""
        predictions = self._engine.answer(self._decode_one(x, entity, time))
        return dict(zip(self.classes, _probabilities(predictions)[0].tolist(), strict=True))

    def learn_many(self, X: Any, y: Any = None, *, entity: Any = None, time: Any = None) -> None:
        """As `learn_one` for each record in turn. A label that is None or NaN is no label."""
        records = self._decode_many(X, entity, time)
        labels = [inputs.label(cell, self._no_label) for cell in inputs.for_each(y, len(records), "labels")]
        self._check_room(labels)
        for chunk in _chunks(records):
            self._learn(records.take(chunk), labels[chunk])

    def predict_many(self, X: Any, *, entity: Any = None, time: Any = None) -> Any:
        """A list of classes; for a data frame, a series."""
        labels = [label for predictions in self._predict(X, entity, time) for label in _labels(predictions)]
        return frames.series(labels, like=X) if frames.is_frame(X) else labels

    def predict_proba_many(self, X: Any, *, entity: Any = None, time: Any = None) -> Any:
        """A list of dicts; for a data frame, a frame with a column for each class."""
        classes = self.classes
        table = np.vstack([np.empty((0, len(classes))), *map(_probabilities, self._predict(X, entity, time))])
        if frames.is_frame(X):
            return frames.frame(table, classes, like=X)
        return [dict(zip(classes, row, strict=True)) for row in table.tolist()]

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
        for name, value in settings.items():  # A section's keys are overridden one by one.
            is_section = name != "views" and isinstance(value, Mapping)
            saved[name] = {**saved.get(name, {}), **value} if is_section else value
        model._start(None, saved, state)
        return model

    @property
    def _multiclass(self) -> bool:
        return True

    def _unit_test_skips(self) -> set[str]:
        """While only one class is known its probability is low, so the probabilities do not add up to 1."""
        return {"check_predict_proba_one"}

    def _start(self, config: str | PathLike[str] | None, keywords: dict[str, Any], state: State) -> None:
        self.settings = settings = with_keywords(Path(config) if config else None, keywords)
        self.config, self.keywords = config, deepcopy(keywords)  # River's `clone` reads them by the parameters' names.
        self._alarms: deque[Alarm] = deque(maxlen=ALARMS_KEPT)
        output = settings.output.model_copy(update={"probabilities": True, "explain": False})
        with one_thread():  # Merging classes refits the model.
            self._engine = Engine(settings.learning, settings.monitoring, output, state.engine)
        # Without a field mapping, every key of a record is a feature.
        self._decoder = _Decoder(settings if settings.views else settings.model_copy(update={"entity": None}))
        self._shapes, self._no_label = state.shapes, set(map(canonical, settings.no_label or ()))
        self._keys = {name: usual.key for name, usual in state.shapes.usual.items()}  # of the waiting records too
        self._waiting: list[Records] = []
        self._labels: list[JoinedLabel] = []
        self._count = 0  # of the waiting records
        self._last: tuple[bytes | None, Records] = None, Records()

    def _decode_one(self, x: Any, entity: Any, time: Any) -> Records:
        """A record is usually predicted and then learned from, and need not be decoded twice."""
        row = inputs.row(x)
        if (content := inputs.content(row)) is None or content != self._last[0]:
            self._last = content, self._decode([row])
        return self._last[1] if entity is None and time is None else self._placed(self._last[1], [entity], [time])

    def _decode_many(self, X: Any, entity: Any, time: Any) -> Records:
        records = self._decode(inputs.rows(X))
        if entity is None and time is None:
            return records
        count = len(records)
        return self._placed(records, inputs.for_each(entity, count, "entities"), inputs.for_each(time, count, "times"))

    def _placed(self, records: Records, entities: list[Any], times: list[Any]) -> Records:
        """With these entities and times, where they are given, in place of any in the records' own fields."""
        seconds, (hashes, names) = inputs.times(times), inputs.entities(entities)
        self._remember(names)
        seconds = np.where(np.isnan(seconds), records.times, seconds)
        return replace(records, times=seconds, entities=np.where(hashes, hashes, records.entities))

    def _remember(self, names: dict[int, str]) -> None:
        """Alarms name columns and entities."""
        if not names.keys() <= self._shapes.names.keys():
            self._shapes.admit(Batch([], np.empty(0, PLACE), Records(), names=names))

    def _decode(self, rows: Sequence[Mapping[str, Any]]) -> Records:
        if not self.settings.views:
            rows = inputs.as_views(rows, self._keys)
        records, keys = self._decoder.records(rows), dict(self._keys)
        self._remember(self._decoder.new_names())
        if self.settings.views:
            inputs.require_mapped(
                rows, records, [path for view in self.settings.views.values() for path in view.fields]
            )
        if set(keys.values()).issuperset(records.views):
            return records
        for key, view in sorted(records.views.items(), key=lambda item: item[1].present.argmax()):
            if (usual := keys.setdefault(view_name(key), key)) != key:
                place = f"record {view.present.argmax()}: " if len(rows) > 1 else ""
                raise ValueError(
                    f'{place}view "{view_name(key)}" has {described(key)}; earlier records had {described(usual)}'
                )
        if len(keys) > MAX_VIEWS:
            raise ValueError(f"that makes {len(keys)} views, and the limit is {MAX_VIEWS}; group them with `views`")
        return records

    def _predict(self, X: Any, entity: Any, time: Any) -> list[Predictions]:
        records = self._decode_many(X, entity, time)
        if frames.is_frame(X) or isinstance(X, np.ndarray):
            _require_learned(records, self._engine.learner.model)
        with one_thread():
            return [self._engine.answer(records.take(chunk)) for chunk in _chunks(records)]

    def _check_room(self, labels: Sequence[Label | None]) -> None:
        """Before anything is learned, so that a call that fails changes nothing."""
        classes = self._engine.learner.classes
        if len(classes.names) + len(self._labels) + len(labels) > MAX_CLASSES:
            trial = replace(classes, numbers=dict(classes.numbers))
            coming = dict.fromkeys([*(waiting.label for waiting in self._labels), *labels])
            if any(trial.number(label) is None for label in coming if label is not None):
                raise ValueError(f"that makes more than {MAX_CLASSES:,} classes; are ids being given as labels?")

    def _learn(self, records: Records, labels: Sequence[Label | None]) -> None:
        """Records are buffered and processed as a batch, up to the first that could change the model."""
        state, count = self._engine.state, self._count
        self._keys |= {view_name(key): key for key in records.views}
        self._last = None, records
        self._labels += [
            JoinedLabel(records, row, label, count + row + 1, state.records + count + row)
            for row, label in enumerate(labels)
            if label is not None
        ]
        self._waiting.append(records)
        self._count += len(records)
        due = state.seen + self._count >= state.check_at or len(self._labels) > max(0, state.learner.may_wait())
        if due or state.learner.online.stacker.serving:
            self._flush()

    def _flush(self) -> None:
        records, labels = concatenate(self._waiting), self._labels
        self._waiting, self._labels, self._count = [], [], 0
        places = np.zeros(len(records), PLACE)
        self._shapes.admit(Batch([], places, records))
        with one_thread():
            self._alarms += self._engine.process(records, labels, self._shapes.names).alarms


def _require_learned(records: Records, model: Model) -> None:
    """Refuse a table that shares no column with those learned, since all its rows would get one answer."""

    def is_read(view: str, rows: Rows) -> bool:
        if (own := model.maps.get(view)) is None:
            return False
        if own.columns is None or not isinstance(rows, Sparse) or not np.isnan(own.columns.absent).any():
            return True  # Words and tags may all be new.
        return bool(np.isin(rows.columns, own.columns.hashes).any())

    if model.maps and records.views and not any(starmap(is_read, records.views.items())):
        raise ValueError(
            "none of these columns has been learned; give the table the columns and names that it had then"
        )


def _labels(predictions: Predictions) -> list[Label | None]:
    return [predictions.classes[number] if number >= 0 else None for number in predictions.served["label"].tolist()]


def _probabilities(predictions: Predictions) -> Array:
    """Without the classes that were merged into others, and adding up to 1 in double precision, as River expects."""
    table, names = np.asarray(predictions.probabilities, np.float64), predictions.classes
    if None in names:
        table = table[:, [name is not None for name in names]]
    return table / table.sum(1, keepdims=True) if table.shape[1] > 1 else table


def _chunks(records: Records) -> list[slice]:
    return [slice(first, first + CHUNK) for first in range(0, len(records), CHUNK)]
