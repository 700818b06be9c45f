"""What each part of the ensemble is worth: the error without it, over the error with everything.

    python benchmarks/ablation.py FILE... [--seeds N]

Every record of a FILE carries its label. 1% of them are shown (5% of a file under 10,000 records), 100 records late,
and errors are counted after the first tenth.
"""

import argparse
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
from streamcot_connectors.files import FileSource
from threadpoolctl import threadpool_limits

from streamcot.engine import Engine
from streamcot.events.batch import JoinedLabel, concatenate
from streamcot.learning.ensemble import weights
from streamcot.learning.methods import METHODS
from streamcot.settings.root import Settings

DELAY = 100


def without(*names):
    return patch.dict(METHODS, {name: method for name, method in METHODS.items() if name not in names}, clear=True)


PARTS = {f"`{name}`": without(name) for name in METHODS if name not in ("logistic", "river")}
PARTS["prior shift"] = patch.object(weights, "SHIFT_VARIANCE", 1e-9)


def read(path):
    source, batches = FileSource(str(path), Settings()), []
    source.start([])
    while (batch := source.poll(1)) is not None:
        batches.append(batch)
    return concatenate([b.records for b in batches]), [event.label for b in batches for event in b.labels]


def answered(records, labels, seed):
    """Whether each prediction was right, and its confidence."""
    n, settings = len(labels), Settings()
    shown = np.flatnonzero(np.random.default_rng(seed).random(n - DELAY) < (0.01 if n >= 10_000 else 0.05)).tolist()
    examples = [JoinedLabel(records, row, labels[row], row + DELAY + 1, row) for row in shown]
    with threadpool_limits(1):
        engine = Engine(settings.learning, settings.monitoring, settings.output)
        answers = engine.process(records, examples, {}).answers
    served = np.array([*answers.classes, None], object)[answers.served["label"]]
    return served == np.array(labels, object), answers.served["confidence"]


def error(records, labels, seed):
    return 1 - answered(records, labels, seed)[0][len(labels) // 10 :].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    streams, names = [read(path) for path in options.files], [path.name.partition(".")[0] for path in options.files]

    def errors(change):
        with change:
            return np.array([np.mean([error(*stream, seed) for seed in range(options.seeds)]) for stream in streams])

    whole = errors(nullcontext())
    print("| without | geometric mean | most missed on | least missed on |\n| --- | --- | --- | --- |")
    for part, change in PARTS.items():
        ratios = errors(change) / whole
        most, least = (f"{names[i]}, {ratios[i]:.2f}" for i in (ratios.argmax(), ratios.argmin()))
        print(f"| {part} | {np.exp(np.log(ratios).mean()):.3f} | {most} | {least} |", flush=True)


if __name__ == "__main__":
    main()
