"""Measure how streamcot does with labels as they really come.

    python benchmarks/labels.py [CASE...] [--files FILE...] [--scale 0.2] [--seeds 3]

history    `train` on 50,000 rows sorted by class, against a batch logistic regression; then the first live labels
listings   the same on the listings of the guide: 300 classes, text and 512 floats
classes    300 classes of Zipf frequencies on a stream, against a refitted logistic regression
doubt      labels drawn mostly from the records of low confidence, against as many random ones
mistakes   only mistakes are labelled
queries    the labels that streamcot asks for, against twice as many random ones

The last three run on each of --files, in which every record carries its label, or else on generated streams.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from statistics import fmean, geometric_mean
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import jobs
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from generated import Stream
from msgspec.structs import replace
from streamcot_connectors.files import FileSource

from streamcot.events.batch import Batch, LabelEvent
from streamcot.joins.labels import Counts
from streamcot.runtime.pipeline import Pipeline, Result, State
from streamcot.runtime.threads import Inline
from streamcot.settings.root import Settings
from streamcot.state.index import Index, IndexState

DELAY = 100  # records from a record to its label
Figures = dict[str, float]


def streamcot(directory: Path, line: str) -> float:
    """Run a command line, and return its seconds of CPU."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(
        [sys.executable, "-m", "streamcot", *line.split()], cwd=directory, check=True, stdout=subprocess.DEVNULL
    )
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def lines(path: Path) -> list[dict[str, Any]]:
    return msgspec.json.Decoder().decode_lines(path.read_bytes())


def answered(directory: Path) -> np.ndarray:
    """The predicted classes, which are numbers or end in one."""
    return np.array(
        [int(str(row["label"]).rpartition("-")[2].replace("None", "-1")) for row in lines(directory / "out")]
    )


def regression(x: Any, y: np.ndarray, iterations: int = 100) -> Any:
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(max_iter=iterations).fit(x, y)


def standardised(x: np.ndarray) -> np.ndarray:
    return (x - x.mean(0)) / (x.std(0) + 1e-9)


def listing_features(data: jobs.Listings) -> Any:
    """Tf-idf beside the embedding, each of unit length, and scaled so that the default penalty suits them."""
    from scipy.sparse import csr_array, hstack
    from sklearn.decomposition import PCA
    from sklearn.feature_extraction.text import TfidfVectorizer

    words = TfidfVectorizer(dtype=np.float32).fit_transform(
        map(" ".join, zip(data.titles, data.descriptions, strict=True))
    )
    # The generator's images have 32 directions, so this loses only noise, and makes the fit ten times quicker.
    looks = PCA(min(48, data.embeddings.shape[1]), random_state=0).fit_transform(data.embeddings)
    return 3 * hstack([words, csr_array(looks / np.sqrt(looks.var(0).sum()))], format="csr").astype(np.float32)


def recall(truth: np.ndarray, said: np.ndarray) -> float:
    """Balanced accuracy."""
    counts = np.bincount(truth)
    return float((np.bincount(truth, truth == said)[counts > 0] / counts[counts > 0]).mean())


def after_history(directory: Path, truth: np.ndarray, peer: np.ndarray) -> Figures:
    """Train, then replay a stream whose first half has no labels and whose second half has a few."""
    seconds = streamcot(directory, "train history.parquet --state state --config settings.yaml")
    streamcot(directory, "replay live.jsonl --state state --config settings.yaml --predictions out --alarms alarms")
    said, half = answered(directory), len(truth) // 2
    return {
        "error": np.mean(said[:half] != truth[:half]),
        "regression's": np.mean(peer[:half] != truth[:half]),
        "error with live labels": np.mean(said[half:] != truth[half:]),
        "regression's there": np.mean(peer[half:] != truth[half:]),
        "balanced accuracy": recall(truth, said),
        "regression's balanced": recall(truth, peer),
        "alarms": len(lines(directory / "alarms")),
        "CPU seconds": seconds,
    }


def live_labels(count: int, seed: int) -> np.ndarray:
    return (np.arange(count) >= count // 2) & (np.random.default_rng(seed).random(count) < 0.05)


def history(directory: Path, scale: float, seed: int) -> Figures:
    old, new = int(50_000 * scale), int(10_000 * scale)
    stream = Stream(old + new, seed=seed)
    clouds, _, matrices = zip(*stream.chunks(), strict=True)
    truth = np.concatenate(clouds) % stream.classes
    views = {name: np.concatenate([chunk[name] for chunk in matrices]) for name in "ab"}
    rows = np.argsort(truth[:old], kind="stable")
    columns = {name: pa.FixedSizeListArray.from_arrays(x[rows].ravel(), stream.width) for name, x in views.items()}
    pq.write_table(pa.table({"id": rows, "label": truth[rows], **columns}), directory / "history.parquet")
    with (directory / "live.jsonl").open("w") as file:
        for row, labelled in enumerate(live_labels(new, seed), old):
            event = {"id": row, "label": int(truth[row]) if labelled else None}
            print(json.dumps(event | {name: x[row].tolist() for name, x in views.items()}), file=file)
    (directory / "settings.yaml").write_text("views: {a: a, b: b}")
    x = standardised(np.hstack(list(views.values())))
    return after_history(directory, truth[old:], regression(x[:old], truth[:old], 300).predict(x[old:]))


def listings(directory: Path, scale: float, seed: int) -> Figures:
    old, new = int(50_000 * scale), int(10_000 * scale)
    data = jobs.listings(old + new, seed=seed)
    pq.write_table(data.table(np.argsort(data.categories[:old], kind="stable")), directory / "history.parquet")
    data.write_live(directory / "live.jsonl", np.arange(old, old + new), live_labels(new, seed))
    (directory / "settings.yaml").write_text(jobs.LISTINGS)
    x = listing_features(data)
    peer = regression(x[:old], data.categories[:old]).predict(x[old:])
    return after_history(directory, data.categories[old:], peer)


def classes(directory: Path, scale: float, seed: int) -> Figures:
    """A fifth of 30,000 records are labelled. The second half is scored, with 5 refits of the regression."""
    count = int(30_000 * scale)
    data, labelled = jobs.listings(count, width=64, seed=seed), np.random.default_rng(seed).random(count) < 0.2
    data.write_live(directory / "live.jsonl", np.arange(count), labelled)
    (directory / "settings.yaml").write_text(jobs.LISTINGS.partition("labels:")[0])
    seconds = streamcot(directory, "replay live.jsonl --config settings.yaml --predictions out")
    x, truth, scored = listing_features(data), data.categories, np.arange(count // 2, count)
    peer = np.concatenate(
        [
            regression(x[known := np.flatnonzero(labelled[: rows[0]])], truth[known]).predict(x[rows])
            for rows in np.array_split(scored, 5)
        ]
    )
    said, truth = answered(directory)[scored], truth[scored]
    return {
        "balanced accuracy": recall(truth, said),
        "regression's balanced": recall(truth, peer),
        "error": np.mean(said != truth),
        "regression's": np.mean(peer != truth),
        "CPU seconds": seconds,
    }


Labeller = Callable[[Result, np.ndarray], np.ndarray]
"""From a batch's result, and which of its answers are wrong, to which of its records get a label."""


@dataclass(frozen=True)
class Run:
    wrong: np.ndarray  # (n,) bool
    estimates: np.ndarray  # (n,)
    labels: int
    skewed: bool

    @property
    def error(self) -> float:
        """Over all but the first tenth."""
        return float(self.wrong[len(self.wrong) // 10 :].mean())

    @property
    def miss(self) -> float:
        """The mean distance of `estimated_accuracy` from the accuracy of the last 1,000 answers."""
        ends = range(max(len(self.wrong) // 4, 1000), len(self.wrong), 200)
        return fmean(abs(np.nan_to_num(self.estimates[n]) - 1 + self.wrong[n - 1000 : n].mean()) for n in ends)


class Labelled:
    """A file whose labels are shown only as a labeller, who sees the answers, chooses."""

    def __init__(self, path: Path) -> None:
        self.name, self.batches = path.name.partition(".")[0], list(self._read(path))
        self.count = sum(len(batch.ids) for batch in self.batches)
        self.share = 0.01 if self.count >= 10_000 else 0.05
        self._random: dict[int, Run] = {}  # by seed

    def play(self, labeller: Labeller | None, **labels: float) -> Run:
        """With no labeller, the queries are answered."""
        settings = Settings.model_validate({"labels": labels, "output": {"explain": True}})
        wrong, estimates, due = [], [], list[LabelEvent]()
        by_id: dict[str, LabelEvent] = {}
        with TemporaryDirectory() as scratch:
            index = Index(Path(scratch), IndexState(), Inline())
            pipeline = Pipeline(settings, State(), index, Counts(), self._reread)
            for batch in self.batches:
                due = [replace(event, after=min(event.after, len(batch.ids))) for event in due]
                result = pipeline.step(replace(batch, labels=due))
                names = [*result.predictions.classes, None]
                served = zip(result.predictions.served["label"], batch.labels, strict=True)
                wrong.append(np.array([names[number] != event.label for number, event in served]))
                estimates.append(result.predictions.estimated_accuracy)
                by_id.update(zip(map(str, batch.ids), batch.labels, strict=True))
                if labeller:
                    due = [batch.labels[row] for row in np.flatnonzero(labeller(result, wrong[-1]))]
                else:
                    due = [replace(by_id[str(query.id)], after=DELAY // 2) for query in result.queries]
        learning = pipeline.engine.status().learning
        return Run(np.concatenate(wrong), np.concatenate(estimates), learning.labels_learned, learning.skewed)

    def at_random(self, seed: int) -> Run:
        if seed not in self._random:
            rng = np.random.default_rng(seed)
            self._random[seed] = self.play(lambda _, wrong: rng.random(len(wrong)) < self.share)
        return self._random[seed]

    def _reread(self, places: np.ndarray) -> Batch:
        with closing(FileSource(self.path, Settings())) as source:
            source.start([])
            return source.reread(places)

    def _read(self, path: Path) -> Iterator[Batch]:
        self.path = str(path)
        with closing(FileSource(self.path, Settings(), DELAY)) as source:
            source.start([])
            while (batch := source.poll(1)) is not None:
                if len(batch.labels) != len(batch.ids):
                    sys.exit(f"{path}: every record must carry its label")
                yield batch


def doubt(stream: Labelled, seed: int) -> Figures:
    """Four labels in five are from the fifth of each 100 records with the lowest confidence."""
    rng = np.random.default_rng(seed)

    def labeller(result: Result, wrong: np.ndarray) -> np.ndarray:
        ranks = np.lexsort((rng.random(len(wrong)), result.predictions.served["confidence"])).argsort()
        return rng.random(len(wrong)) < stream.share * np.where(ranks < len(wrong) / 5, 4, 0.25)

    skewed, random = stream.play(labeller), stream.at_random(seed)
    return {
        "error": skewed.error,
        "with random labels": random.error,
        "ratio": skewed.error / random.error,
        "estimate_miss": skewed.miss,
        "told as skewed": skewed.skewed,
    }


def mistakes(stream: Labelled, seed: int) -> Figures:
    """Labels are random in the first quarter. After it only some of the mistakes are labelled, or nothing is."""

    def labeller(share: float) -> Labeller:
        rng, ends = np.random.default_rng(seed), accumulate(len(batch.ids) for batch in stream.batches)
        return lambda _, wrong: (
            rng.random(len(wrong)) < (stream.share if next(ends) <= stream.count / 4 else share * wrong)
        )

    corrected, left = stream.play(labeller(10 * stream.share)), stream.play(labeller(0))
    after, before = (float(run.wrong[stream.count // 2 :].mean()) for run in (corrected, left))
    return {"error": after, "with no more labels": before, "ratio": after / before, "told as skewed": corrected.skewed}


def queries(stream: Labelled, seed: int) -> Figures:
    share = stream.share / 2 * (1 + seed / 100)  # Queries have no seed, but a slightly other budget gives other ones.
    asked, random = stream.play(None, ask_share=share), stream.at_random(seed)
    return {
        "labels": asked.labels,
        "error": asked.error,
        "with twice as many random": random.error,
        "ratio": asked.error / random.error,
    }


def report(name: str, runs: Sequence[Figures]) -> Figures:
    means = {key: (geometric_mean if "ratio" in key else fmean)(run[key] for run in runs) for key in runs[0]}
    print(
        f"{name:24}", ", ".join(f"{key} {value:.3f}".removesuffix(".000") for key, value in means.items()), flush=True
    )
    return means


def generated_files(directory: Path, scale: float) -> Iterator[Path]:
    for name, shape in {"steady": {}, "drifting": {"drift": 60_000}, "text": {"form": "text", "width": 12}}.items():
        Stream(max(int(20_000 * scale), 2000), labelled=1, **shape).write(path := directory / f"{name}.jsonl")
        yield path


def main() -> None:
    whole = {case.__name__: case for case in (history, listings, classes)}
    by_stream = {case.__name__: case for case in (doubt, mistakes, queries)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="by default all")
    parser.add_argument("--files", nargs="+", type=Path, default=[])
    parser.add_argument("--scale", type=float, default=1, help="of the generated data")
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - {*whole, *by_stream}:
        parser.error(f"there is no case {', '.join(unknown)}")
    names, seeds = arguments.cases or [*whole, *by_stream], range(arguments.seeds)
    with TemporaryDirectory() as scratch:
        for name in filter(whole.__contains__, names):
            report(name, [whole[name](Path(mkdtemp(dir=scratch)), arguments.scale, seed) for seed in seeds])
        rows: dict[str, list[Figures]] = {name: [] for name in names if name in by_stream}
        for path in arguments.files or generated_files(Path(scratch), arguments.scale) if rows else ():
            stream = Labelled(path)
            for name in rows:
                rows[name].append(report(f"{name} {stream.name}", [by_stream[name](stream, seed) for seed in seeds]))
        for name in rows:
            report(f"{name} mean", rows[name])


if __name__ == "__main__":
    main()
