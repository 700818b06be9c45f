"""Error beside River, Vowpal Wabbit, scikit-learn and LightGBM on labelled files, all learning from the same labels.

    python benchmarks/peers.py FILE... [--config C] [--label-share 0.01] [--label-delay 100] [--seeds 3]

FILE is anything that `replay` reads, and must fit in memory. Every learner gets the labels that `replay` draws with
the same flags, when `replay` gets them. All are scored on the same records: up to 5,000 whose labels stay hidden,
evenly spaced after the first tenth. The peers keep their default settings and read all views side by side: numbers
standardised on the first tenth, categories one-hot, and words as log counts, at unit length for the linear models.
The SVM reads text as the tf-idf of words, word pairs and pieces of 2 to 5 characters.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import labelled
import numpy as np
import vowpalwabbit
from lightgbm import LGBMClassifier
from river import forest, linear_model, naive_bayes
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from streamcot.errors import UserError
from streamcot.events.batch import Dense, Records
from streamcot.events.identity import canonical
from streamcot.joins.trial import Trial

SCORED = 5_000
REFIT_GROWTH = 1.05  # batch models are refitted on all labels so far, whenever those have grown by this


@dataclass(frozen=True)
class Task:
    numbers: np.ndarray  # (n, columns) standardised
    counts: sparse.csr_array  # (n, words and categories)
    linear: sparse.csr_array  # both, with each text at unit length
    texts: np.ndarray | None  # (n,) str, if the file has text
    truth: np.ndarray
    taught: np.ndarray  # the records whose labels are shown, in the order they come
    scored: np.ndarray
    learned: np.ndarray  # for each scored record, how many of those have come before it

    def steps(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Records to learn from, and then records to predict."""
        counts = np.unique(self.learned)
        for before, count in zip([0, *counts], counts, strict=False):
            yield self.taught[before:count], self.scored[self.learned == count]

    def features(self, row: int, counted: bool = False) -> dict[int, float]:
        matrix = self.counts if counted else self.linear
        entries = slice(*matrix.indptr[row : row + 2])
        return dict(zip(matrix.indices[entries].tolist(), matrix.data[entries].tolist(), strict=True))


def tables(records: Records) -> tuple[np.ndarray, sparse.csr_array, sparse.csr_array]:
    n = len(records)
    numbers, counts, scaled = [np.empty((n, 0))], [sparse.csr_array((n, 0))], []
    for key, view in records.views.items():
        if isinstance(view, Dense):
            numbers.append(np.full((n, view.values.shape[1]), np.nan))
            numbers[-1][view.present] = view.values
            continue
        hashes, columns, uses = np.unique(view.columns, return_inverse=True, return_counts=True)
        rows = np.flatnonzero(view.present).repeat(np.diff(view.starts))
        table = sparse.csr_array((view.values, (rows, columns)), (n, len(hashes)))
        is_number = (hashes % 2 == 0) & (uses > view.present.sum() / 2)
        numbers.append(table[:, is_number].toarray())
        counts.append(table[:, ~is_number].sign() * abs(table[:, ~is_number]).log1p())
        is_text = key.startswith("text:") or counts[-1].shape[1] > 1_000
        scaled.append(normalize(counts[-1]) if is_text else counts[-1] / np.log(2))
    table = np.hstack(numbers)
    first = np.ma.masked_invalid(table[: max(2, n // 10)])
    spread = first.std(0).filled(0)
    table = np.nan_to_num((table - first.mean(0).filled(0)) / np.where(spread > 0, spread, 1)).clip(-10, 10)
    linear = sparse.hstack([sparse.csr_array(table), *scaled], "csr")
    linear.indices, linear.indptr = linear.indices.astype(np.int32), linear.indptr.astype(np.int32)  # for the trees
    return table, sparse.hstack(counts, "csr"), linear


def river(model: Callable[[], Any], task: Task, counted: bool = False) -> Iterator[int | None]:
    learner = model()
    for taught, asked in task.steps():
        for row in taught:
            learner.learn_one(task.features(row, counted), int(task.truth[row]))
        yield from (learner.predict_one(task.features(row, counted)) for row in asked)


def river_bayes(task: Task) -> Iterator[int | None]:
    counted = task.counts.nnz > task.numbers.size
    return river(naive_bayes.MultinomialNB if counted else naive_bayes.GaussianNB, task, counted)


def vowpal_wabbit(task: Task) -> Iterator[int]:
    def line(row: int) -> str:
        return "|x " + " ".join(f"{column}:{value:.5g}" for column, value in task.features(row).items())

    with vowpalwabbit.Workspace(oaa=int(task.truth.max()) + 1, loss_function="logistic", quiet=True) as learner:
        for taught, asked in task.steps():
            for row in taught:
                learner.learn(f"{task.truth[row] + 1} {line(row)}")
            yield from (learner.predict(line(row)) - 1 for row in asked)


def refitted(model: Callable[[], Any], task: Task, table: Any = None) -> Iterator[int | None]:
    if table is None:
        table = task.linear if task.counts.shape[1] else task.numbers
    start = 0
    while start < len(task.scored):
        taught = task.taught[: task.learned[start]]
        asked = task.scored[start : (start := task.learned.searchsorted(REFIT_GROWTH * len(taught), "right"))]
        if len(classes := np.unique(task.truth[taught])) > 1:
            yield from model().fit(table[taught], task.truth[taught]).predict(table[asked])
        else:
            yield from [classes[0] if len(classes) else None] * len(asked)


def svm(task: Task) -> Iterator[int | None]:
    def on_text() -> Any:
        words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
        pieces = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
        return make_pipeline(make_union(words, pieces), LinearSVC(random_state=0))

    return refitted(partial(LinearSVC, random_state=0) if task.texts is None else on_text, task, task.texts)


PEERS = {
    "River softmax": partial(river, linear_model.SoftmaxRegression),
    "River Bayes": river_bayes,
    "River forest": partial(river, partial(forest.ARFClassifier, seed=0)),
    "Vowpal Wabbit": vowpal_wabbit,
    "scikit-learn logistic": partial(refitted, LogisticRegression),
    "scikit-learn extra trees": partial(refitted, partial(ExtraTreesClassifier, random_state=0)),
    "scikit-learn SVM": svm,
    "LightGBM": partial(refitted, partial(LGBMClassifier, n_jobs=1, verbose=-1)),
}


def replayed(path: Path, config: Path | None, trial: Trial) -> list[dict[str, Any]]:
    flags = [f"--label-share={trial.share}", f"--label-delay={trial.delay}", f"--seed={trial.seed}", "--explain"]
    with tempfile.NamedTemporaryFile() as out:
        command = [
            "streamcot",
            "replay",
            path,
            "--predictions",
            out.name,
            *flags,
            *(["--config", config] * bool(config)),
        ]
        replay = subprocess.run([sys.executable, "-m", *command], capture_output=True, text=True)
        if replay.returncode > 1:
            sys.exit(replay.stderr)
        return list(map(json.loads, Path(out.name).read_bytes().splitlines()))


def errors(path: Path, options: argparse.Namespace) -> dict[str, float]:
    """Each learner's, as a mean over the draws of labels."""
    file, found = labelled.read(path, options.config), defaultdict(list)
    given = np.flatnonzero(file.truth >= 0)
    numbers, features = {name: number for number, name in enumerate(file.classes)}, tables(file.records)
    texts = labelled.texts(path, options.config, file.records)
    features = *features, None if texts is None else np.array(texts, object)
    for seed in range(options.seeds):
        trial = Trial(options.label_share, options.label_delay, seed)
        shown = np.array([trial.shows(row) for row in given.tolist()], bool)
        taught = given[shown][file.known_at[given[shown]].argsort(kind="stable")]
        hidden = given[~shown & (given >= len(file.truth) // 10)]
        if not len(hidden) or not len(taught):
            raise UserError(f"{path} has {len(given):,} labels, too few at this --label-share to learn from and hide")
        scored = hidden[np.linspace(0, len(hidden) - 1, min(len(hidden), options.scored)).astype(int)]
        learned = (file.known_at[taught] + trial.delay).searchsorted(scored, "right")
        task, ours = Task(*features, file.truth, taught, scored, learned), replayed(path, options.config, trial)
        answers = {
            name: [None if ours[row][key] is None else numbers.get(canonical(ours[row][key])) for row in scored]
            for name, key in (("streamcot", "label"), ("its labels-only twin", "supervised_label"))
        }
        answers |= {name: list(peer(task)) for name, peer in PEERS.items() if name.lower().startswith(options.peers)}
        for name, labels in answers.items():
            found[name].append(np.mean(np.array(labels) != file.truth[scored]))
    return {name: float(np.mean(draws)) for name, draws in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--config", type=Path, metavar="C", help="a YAML file of settings")
    parser.add_argument("--label-share", type=float, default=0.01, metavar="SHARE")
    parser.add_argument("--label-delay", type=int, default=100, metavar="N")
    parser.add_argument("--seeds", type=int, default=3, metavar="N", help="how many draws of the labels")
    parser.add_argument("--scored", type=int, default=SCORED, metavar="N", help="the most records to score on")
    parser.add_argument(
        "--peers", type=str.lower, default="", choices=["river", "vowpal", "scikit", "lightgbm"], help="only these"
    )
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn|lightgbm")  # of few labels, and of default limits on iterations
    for number, path in enumerate(options.files):
        try:
            row = errors(path, options)
        except UserError as error:
            sys.exit(str(error))
        if not number:
            print(f"| file | {' | '.join(row)} | ÷ best peer |\n| --- |{' ---: |' * (len(row) + 1)}")
        ratio = row["streamcot"] / max(1e-9, min(row[name] for name in PEERS if name in row))
        cells = " | ".join(f"{error:.3f}" for error in row.values())
        print(f"| {path.name.partition('.')[0]} | {cells} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
