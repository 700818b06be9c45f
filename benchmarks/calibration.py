"""The expected calibration error of `confidence`, in ten bins of equal width.

    python benchmarks/calibration.py FILE... [--seeds N]

Labels are shown as in ablation.py. With all views it is counted after the first tenth. Then one view, another for each
seed, is taken away halfway, and it is counted on the second half.
"""

import argparse
from pathlib import Path

import numpy as np
from ablation import answered, read
from msgspec.structs import replace

from streamcot.events.batch import concatenate


def calibration_error(records, labels, seed, start):
    right, confidence = (values[start:] for values in answered(records, labels, seed))
    return np.abs(np.bincount((confidence * 10).astype(int).clip(max=9), right - confidence)).sum() / len(right)


def errors(records, labels, seed):
    half, gone = len(labels) // 2, sorted(records.views)[seed % len(records.views)]
    first, second = records.take(slice(half)), records.take(slice(half, None))
    second = replace(second, views={view: rows for view, rows in second.views.items() if view != gone})
    whole = calibration_error(records, labels, seed, len(labels) // 10)
    return whole, calibration_error(concatenate([first, second]), labels, seed, half)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--seeds", type=int, default=2)
    options, rows = parser.parse_args(), []
    print("| stream | all views | one missing |\n| --- | --- | --- |")
    for path in options.files:
        stream = read(path)
        rows.append(np.mean([errors(*stream, seed) for seed in range(options.seeds)], axis=0))
        print("| {} | {:.3f} | {:.3f} |".format(path.name.partition(".")[0], *rows[-1]), flush=True)
    print("| mean | {:.3f} | {:.3f} |".format(*np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
