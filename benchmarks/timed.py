"""The programs that speed.py times from the inside, each in a process of its own. Each prints its seconds of CPU.

python benchmarks/timed.py PROGRAM FILE OUT
"""

import csv
import gc
import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
from generated import flat

BATCH = 1_000
NUMERIC = "-.0123456789"
Record = tuple[dict[str, Any], int | None]  # views or features, and the label


@contextmanager
def clock(name: str = "loop") -> Iterator[None]:
    gc.freeze()  # The records that wait in memory are not the program's to sweep.
    began = time.process_time()
    yield
    print(json.dumps({name: time.process_time() - began}))


def read(path: Path) -> Iterator[Record]:
    """As River takes them: flat dicts, with numbers as floats."""
    with path.open() as file:
        if path.suffix == ".csv":
            rows = csv.reader(file)
            names = next(rows)[2:]
            for _, label, *cells in rows:
                numbers = (
                    map(float, cells) if "." not in names[0] else (c if c.strip(NUMERIC) else float(c) for c in cells)
                )
                yield dict(zip(names, numbers, strict=True)), int(label) if label else None
            return
        keys: list[str] = []
        for event in map(msgspec.json.decode, file):
            keys = keys or list(flat(event["views"]))
            values = []
            for view in event["views"].values():
                values += view.values() if isinstance(view, dict) else view if isinstance(view, list) else [view]
            yield dict(zip(keys, values, strict=True)), event.get("label")


def river_pipeline(example: dict[str, Any]) -> Any:
    """The plainest that River has for such features. It is spared the unlabelled records."""
    from river import compose, feature_extraction, linear_model, naive_bayes, preprocessing

    words = [key for key, value in example.items() if isinstance(value, str)]
    if len(words) == len(example):
        bags = compose.TransformerUnion(*(feature_extraction.BagOfWords(on=key) for key in words))
        return bags | naive_bayes.MultinomialNB()
    features = preprocessing.StandardScaler()
    if words:
        categories = compose.Select(*words) | preprocessing.OneHotEncoder(drop_zeros=True)
        features = (compose.Discard(*words) | features) + categories
    return features | linear_model.SoftmaxRegression()


def river(path: Path, in_memory: bool) -> list[Any]:
    model, predictions = river_pipeline(next(read(path))[0]), []
    records = list(read(path)) if in_memory else read(path)
    with clock():
        for features, label in records:
            predictions.append(model.predict_one(features))
            if label is not None:
                model.learn_one(features, label)
    return predictions


def _events(path: Path) -> list[Record]:
    return [(event["views"], event.get("label")) for event in map(msgspec.json.decode, path.read_bytes().splitlines())]


def single_calls(path: Path, records_of: Callable[[Path], Any]) -> list[Any]:
    from streamcot.api import Classifier

    model, records, predictions = Classifier(), list(records_of(path)), []
    with clock():
        for views, label in records:
            predictions.append(model.predict_one(views))
            model.learn_one(views, label)
    return predictions


def batch_calls(path: Path, as_arrays: bool) -> list[Any]:
    import numpy as np

    from streamcot.api import Classifier

    model, records, batches, predictions = Classifier(), iter(_events(path)), [], []
    while batch := list(islice(records, BATCH)):
        rows, labels = map(list, zip(*batch, strict=True))
        arrays = as_arrays and {name: np.array([row[name] for row in rows]) for name in rows[0]}
        batches.append((arrays or rows, labels))
    with clock():
        for views, labels in batches:
            predictions += model.predict_many(views)
            model.learn_many(views, labels)
    return predictions


def upkeep(path: Path) -> list[Any]:
    """A scrape, and a snapshot there and back, of the daemon that has been through the file."""
    from prometheus_client import generate_latest
    from streamcot_connectors.files import FileSink, FileSource

    from streamcot.runtime.daemon import Daemon
    from streamcot.runtime.pipeline import State
    from streamcot.settings.root import Settings
    from streamcot.state import snapshot, store
    from streamcot.telemetry.metrics import registry
    from streamcot.telemetry.recorder import Recorder

    directory = Path(sys.argv[3]).with_suffix(".state")
    settings, recorder = Settings(state=directory), Recorder()
    source = FileSource(str(path), settings)
    Daemon(settings, source, FileSink(source, settings, None, None), recorder).run()
    metrics, stored = registry(recorder), store.listed(directory)[-1].path
    generate_latest(metrics)
    with clock("scrape"):
        generate_latest(metrics)
    with clock("restore"):
        state = snapshot.read(stored, State)
    with clock("snapshot"):
        snapshot.write(stored, snapshot.pack(state))
    print(json.dumps({"bytes": stored.stat().st_size}))
    return []


PROGRAMS = {
    "river": partial(river, in_memory=False),
    "river-calls": partial(river, in_memory=True),
    "one-views": partial(single_calls, records_of=_events),
    "one-flat": partial(single_calls, records_of=read),
    "many-dicts": partial(batch_calls, as_arrays=False),
    "many-arrays": partial(batch_calls, as_arrays=True),
    "upkeep": upkeep,
}

if __name__ == "__main__":
    program, file, out = sys.argv[1:]
    Path(out).write_text("".join(json.dumps({"label": label}) + "\n" for label in PROGRAMS[program](Path(file))))
