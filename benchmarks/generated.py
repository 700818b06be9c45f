"""Write a generated stream in any shape and format, with its true classes beside it in OUT.npy.

    python benchmarks/generated.py events.jsonl --records 50000 --width 512 --classes 300 --form base64

Each class is three clouds in a small hidden space, so no plane separates it. A view is a bent and noisy picture of
that space, with columns on different scales. The name of OUT picks the format: .jsonl, .csv, .parquet or .vw.
"""

import argparse
import base64
import gzip
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import msgspec
import numpy as np

HIDDEN = 10  # dimensions
CLOUDS = 3  # in each class
WORDS = 30_000
CHUNK = 1_000  # records; the draws do not depend on the stream's length, so a shorter stream is a prefix


@dataclass(frozen=True)
class Stream:
    records: int = 400_000
    width: int = 71  # numbers, keys or words in a view
    views: int = 2
    classes: int = 6
    labelled: float = 0.01
    delay: int = 0  # records from a record to its label; at 0 the record carries it
    drift: int = 0  # records in which the clouds turn once around; 0 is never
    dependence: float = 0.3  # the share of a record's scatter about its cloud that all its views have in common
    form: str = "arrays"  # or base64, objects, text
    seed: int = 0
    source: str = ""  # JSON Lines in which every record has its label, to be used over and over instead

    def chunks(self) -> Iterator[tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]]:
        """Each record's cloud, whose class is `cloud % classes`; whether it is labelled; and a matrix for each view."""
        world, rng = np.random.default_rng([self.seed, 0]), np.random.default_rng([self.seed, 1])
        centres = 0.55 * world.normal(size=(2, CLOUDS, self.classes, HIDDEN))
        centres = (centres + 0.45 * world.normal(size=(2, 1, self.classes, HIDDEN))).reshape(2, -1, HIDDEN)
        mixes = world.normal(size=(self.views, HIDDEN, self.width)) / np.sqrt(HIDDEN)
        bends, scales = world.normal(size=(self.views, self.width)), world.lognormal(0, 0.7, (self.views, self.width))
        for first in range(0, self.records, CHUNK):
            clouds, labelled = rng.integers(CLOUDS * self.classes, size=CHUNK), rng.random(CHUNK) < self.labelled
            turn = 2 * np.pi * np.arange(first, first + CHUNK)[:, None] / (self.drift or np.inf)
            shared = np.cos(turn) * centres[0, clouds] + np.sin(turn) * centres[1, clouds]
            shared += 0.8 * np.sqrt(self.dependence) * rng.normal(size=shared.shape)
            kept, views = slice(self.records - first), {}
            for name, mix, bend, scale in zip(ascii_lowercase, mixes, bends, scales, strict=False):
                hidden = shared + 0.8 * np.sqrt(1 - self.dependence) * rng.normal(size=shared.shape)
                noise = 0.3 * rng.standard_normal((CHUNK, self.width), np.float32)
                views[name] = ((np.tanh(hidden @ mix + 0.5 * bend) + noise) * scale).round(4)[kept]
            yield clouds[kept], labelled[kept], views

    def events(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each record's true class, and the record, which has its label if it is one of the labelled."""
        for number, (label, views, labelled) in enumerate(self._repeated() if self.source else self._drawn()):
            event = {"id": f"r{number}", "views": views}
            yield label, event | {"label": label} if labelled else event

    def _drawn(self) -> Iterator[tuple[int, dict[str, Any], bool]]:
        rng = np.random.default_rng([self.seed, 2])
        words = np.array(["".join(w) for w in rng.choice(list(ascii_lowercase), (WORDS, 6)).tolist()], object)
        for clouds, labelled, matrices in self.chunks():
            if self.form == "text":
                views = {name: _texts(rng, words, clouds, self.width) for name in matrices}
            else:
                views = {name: _FORMS[self.form](matrix) for name, matrix in matrices.items()}
            for row, label in enumerate((clouds % self.classes).tolist()):
                yield label, {name: values[row] for name, values in views.items()}, labelled[row]

    def _repeated(self) -> Iterator[tuple[int, dict[str, Any], bool]]:
        """Objects and texts come in their own order. Arrays are drawn at random, and moved by a tenth of σ."""
        with (gzip.open if self.source.endswith(".gz") else open)(self.source, "rb") as lines:
            rng, records = np.random.default_rng(self.seed), list(map(msgspec.json.decode, lines))
        classes = np.unique([str(record["label"]) for record in records], return_inverse=True)[1].tolist()
        names = [name for name, view in records[0]["views"].items() if isinstance(view, list)]
        matrices = {name: np.array([record["views"][name] for record in records]) for name in names}
        spreads = {name: 0.1 * matrix.std(0) for name, matrix in matrices.items()}
        for first in range(0, self.records, CHUNK):
            rows = rng.integers(len(records), size=CHUNK) if names else (first + np.arange(CHUNK)) % len(records)
            moved = {name: rng.normal(own[rows], spreads[name]).round(4) for name, own in matrices.items()}
            arrays, labelled = {name: _FORMS[self.form](own) for name, own in moved.items()}, rng.random(CHUNK)
            for n, row in enumerate(rows[: self.records - first].tolist()):
                views = records[row]["views"] | {name: own[n] for name, own in arrays.items()}
                yield classes[row], views, labelled[n] < self.labelled

    def write(self, path: Path) -> None:
        truth: list[int] = []
        events = (truth.append(label) or event for label, event in self.events())
        if path.suffix in (".csv", ".parquet"):
            _write_table(path, events)
        else:
            with path.open("wb") as file:
                file.writelines(_vw_lines(events) if path.suffix == ".vw" else _json_lines(events, self.delay))
        np.save(f"{path}.npy", np.array(truth, np.int16))


def _packed(matrix: np.ndarray) -> list[dict[str, str]]:
    return [{"float32": base64.b64encode(row).decode()} for row in matrix.astype("<f4")]


def _objects(matrix: np.ndarray) -> list[dict[str, Any]]:
    """Every fourth key holds a category."""
    cells = matrix.astype(object)
    cells[:, ::4] = np.array(list(ascii_lowercase))[(3 * matrix[:, ::4] + 13).clip(0, 25).astype(int)]
    keys = [f"key{column}x" for column in range(matrix.shape[1])]
    return [dict(zip(keys, row, strict=True)) for row in cells.tolist()]


def _texts(rng: np.random.Generator, words: np.ndarray, clouds: np.ndarray, length: int) -> list[str]:
    """Words by Zipf's law. For a fifth of them, the commonest are the cloud's own."""
    ranks = (WORDS ** rng.random((len(clouds), length))).astype(int)
    own = rng.random(ranks.shape) < 0.2
    return list(map(" ".join, words[(ranks + own * 211 * (clouds[:, None] + 1)) % WORDS].tolist()))


_FORMS = {"arrays": np.ndarray.tolist, "base64": _packed, "objects": _objects}


def _json_lines(events: Iterator[dict[str, Any]], delay: int) -> Iterator[bytes]:
    due = defaultdict(list)
    for number, event in enumerate(events):
        if delay and "label" in event:
            due[number + delay].append({"id": event["id"], "label": event.pop("label")})
        for message in (event, *due.pop(number, ())):
            yield msgspec.json.encode(message) + b"\n"


def _vw_lines(events: Iterator[dict[str, Any]]) -> Iterator[bytes]:
    """Arrays only. Features are numbered, which spares Vowpal Wabbit from hashing their names."""
    template = b""
    for event in events:
        views = event["views"]
        template = template or "".join(
            f"|{name}" + "".join(f" {column}:%b" for column in range(len(view))) + " " for name, view in views.items()
        ).encode("ascii")
        numbers = msgspec.json.encode(list(views.values())).translate(None, b"[]").split(b",")
        label = b"%d" % (event["label"] + 1) if "label" in event else b""
        yield b"%b '%b%b\n" % (label, event["id"].encode(), template % tuple(numbers))


def flat(views: dict[str, Any]) -> dict[str, Any]:
    """Views as the columns of a table, or the features of a River model."""
    row = {}
    for name, view in views.items():
        if isinstance(view, list):
            row |= {f"{name}_{column}": value for column, value in enumerate(view)}
        else:
            row |= {f"{name}.{key}": value for key, value in view.items()} if isinstance(view, dict) else {name: view}
    return row


def _write_table(path: Path, events: Iterator[dict[str, Any]]) -> None:
    import pyarrow
    from pyarrow import csv, parquet

    table = pyarrow.Table.from_pylist([{"id": e["id"], "label": e.get("label"), **flat(e["views"])} for e in events])
    if path.suffix == ".csv":
        csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))
    else:
        parquet.write_table(table, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path, metavar="OUT")
    for field in fields(Stream):
        parser.add_argument(f"--{field.name}", type=field.type, default=field.default, help="default: %(default)s")
    options = vars(parser.parse_args())
    path = options.pop("out")
    Stream(**options).write(path)


if __name__ == "__main__":
    main()
