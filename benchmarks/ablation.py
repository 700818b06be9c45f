"""What each part of the learner is worth: the error without it, over the error with everything.

    python benchmarks/ablation.py FILE... [--labels few|tenth|all|start] [--parts PART...] [--seeds N]

Every record of a FILE carries its label, and errors are counted after the first tenth. `few` shows 1% of the labels
(5% of a file under 10,000 records), 100 records late. The others take the first 20,000 records, and show a tenth of the
labels 50 records late, all of them at once, or those of the first 5%.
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
from streamcot.learning.online import learner as online_learner
from streamcot.learning.online import stacking as online_stacking
from streamcot.settings.root import Settings

LABELS = {"few": (None, 100), "tenth": (20_000, 50), "all": (20_000, 0), "start": (20_000, 0)}  # records, and delay


def without(*names):
    return patch.dict(METHODS, {name: method for name, method in METHODS.items() if name not in names}, clear=True)


PARTS = {name: without(name) for name in METHODS if name not in ("logistic", "river")} | {
    "prior_shift": patch.object(weights, "SHIFT_VARIANCE", 1e-9),
    "online_stacking": patch.object(online_stacking, "BEGIN", np.inf),
    "incremental_cotraining": patch.object(online_learner, "start_cotraining", lambda *_: None),
}


def read(path):
    source, batches = FileSource(str(path), Settings()), []
    source.start([])
    while (batch := source.poll(1)) is not None:
        batches.append(batch)
    return concatenate([b.records for b in batches]), [event.label for b in batches for event in b.labels]


def answered(records, labels, seed, protocol="few"):
    """Whether each prediction was right, and its confidence."""
    (most, delay), settings = LABELS[protocol], Settings()
    records, labels = records.take(slice(most)), labels[:most]
    n = len(labels)
    share = {"few": 0.01 if n >= 10_000 else 0.05, "tenth": 0.1, "all": 1, "start": np.arange(n) < n // 20}[protocol]
    shown = np.flatnonzero((np.random.default_rng(seed).random(n) < share)[: n - delay]).tolist()
    examples = [JoinedLabel(records, row, labels[row], row + delay + 1, row) for row in shown]
    with threadpool_limits(1):
        engine = Engine(settings.learning, settings.monitoring, settings.output)
        answers = engine.process(records, examples, {}).predictions
    served = np.array([*answers.classes, None], object)[answers.served["label"]]
    return served == np.array(labels, object), answers.served["confidence"]


def error(records, labels, seed, protocol):
    right = answered(records, labels, seed, protocol)[0]
    return 1 - right[len(right) // 10 :].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--labels", choices=LABELS, default="few")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    streams, names = [read(path) for path in options.files], [path.name.partition(".")[0] for path in options.files]

    def errors(change):
        with change:
            return np.array(
                [np.mean([error(*stream, seed, options.labels) for seed in range(options.seeds)]) for stream in streams]
            )

    whole = errors(nullcontext())
    print("| without | geometric mean | most missed on | least missed on |\n| --- | --- | --- | --- |")
    for part in options.parts:
        ratios = errors(PARTS[part]) / whole
        most, least = (f"{names[i]}, {ratios[i]:.2f}" for i in (ratios.argmax(), ratios.argmin()))
        print(f"| `{part}` | {np.exp(np.log(ratios).mean()):.3f} | {most} | {least} |", flush=True)


if __name__ == "__main__":
    main()
