"""CPU time beside Vowpal Wabbit and River, and over narrow and wide streams.

    python benchmarks/speed.py                       every case
    python benchmarks/speed.py yardstick shapes      the cases whose names start so
    python benchmarks/speed.py wide --scale 0.1      on a tenth of the records
    python benchmarks/speed.py --arrays FILE         with real records for the yardstick; also --objects and --text
    python benchmarks/speed.py --page docs/speed.md  and put the tables in the page

Needs Linux, the `bench` group and 3 GB of temporary disk.
"""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from generated import Stream

HERE = Path(__file__).parent
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
CPU_LIMIT = 120  # seconds, after which a run is stopped
FORMS = "arrays", "objects", "text"
Row = dict[str, str]


class Failed(Exception):
    pass


@dataclass(frozen=True)
class Run:
    seconds: float  # of CPU, in all threads
    megabytes: float  # resident, at the peak
    inside: dict[str, float]  # what a program of timed.py measured
    error: float = np.nan  # after the first tenth of the records


@dataclass(frozen=True)
class Bench:
    data: Path
    scale: float
    repeat: int

    def file(self, stream: Stream, suffix: str = ".jsonl") -> Path:
        """Written by another process, since a child's peak memory starts at its parent's."""
        changed = {key: value for key, value in asdict(stream).items() if value != getattr(Stream, key)}
        name = "-".join(["stream", *(f"{key}{Path(str(value)).name}" for key, value in changed.items())])
        path = self.data / (name + suffix)
        if not Path(f"{path}.npy").exists():
            options = [f"--{key}={value}" for key, value in changed.items()]
            subprocess.run([sys.executable, HERE / "generated.py", path, *options], check=True)
        return path

    def scaled(self, stream: Stream) -> Stream:
        spans = {name: round(getattr(stream, name) * self.scale) for name in ("delay", "drift")}
        return replace(stream, records=max(1_000, round(stream.records * self.scale)), **spans)

    def run(self, arguments: Callable[[Path], list], file: Path | None = None) -> Run:
        """The quickest of some runs of Python. `arguments` is given the path for the predictions."""
        return min((_run(arguments, file) for _ in range(self.repeat)), key=lambda run: run.seconds)

    def replay(self, file: Path, *flags: str) -> Run:
        return self.run(lambda out: ["-m", "streamcot", "replay", file, "--predictions", out, *flags], file)

    def timed(self, program: str, file: Path) -> Run:
        return self.run(lambda out: [HERE / "timed.py", program, file, out], file)

    def river(self, stream: Stream, suffix: str = ".jsonl") -> Run:
        """Its loop runs on the first tenth, and its cost is scaled up to the whole stream."""
        run = self.timed("river", self.file(replace(stream, records=stream.records // 10), suffix))
        return replace(run, seconds=run.seconds + 9 * run.inside["loop"], error=np.nan)


def _run(arguments: Callable[[Path], list], file: Path | None) -> Run:
    with tempfile.TemporaryDirectory() as directory:
        out = Path(directory, "predictions")
        command = [sys.executable, *map(str, arguments(out))]
        with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=directory, env=os.environ | ONE_THREAD) as process:
            resource.prlimit(process.pid, resource.RLIMIT_CPU, (CPU_LIMIT, CPU_LIMIT))
            said = process.stdout.read().splitlines()
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise Failed(f"failed after {usage.ru_utime + usage.ru_stime:.0f} s of CPU: {' '.join(command)}")
        inside = {key: value for line in said if line.startswith(b"{") for key, value in json.loads(line).items()}
        error = _error(out, file) if file and out.stat().st_size else np.nan
    return Run(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, inside, error)


def _error(out: Path, file: Path) -> float:
    truth = np.load(f"{file}.npy")
    with out.open("rb") as lines:
        labels = (int(line.split()[0]) - 1 if file.suffix == ".vw" else json.loads(line)["label"] for line in lines)
        wrong = np.fromiter((label != true for label, true in zip(labels, truth.tolist(), strict=True)), bool)
    return wrong[len(wrong) // 10 :].mean()


def _micros(seconds: float, stream: Stream) -> str:
    micros = 1e6 * seconds / stream.records
    return f"{micros:,.{int(micros < 100)}f}"


def _share(error: float) -> str:
    return "" if np.isnan(error) else f"{error:.3f}"


def yardstick(stream: Stream, bench: Bench) -> Iterator[Row]:
    stream = bench.scaled(stream)
    text = bench.file(stream, ".vw")
    options = ["-d", text, "--oaa", np.load(f"{text}.npy").max() + 1, "--quiet"]
    runs = {
        "`replay`, JSON arrays": bench.replay(bench.file(stream)),
        "`replay`, base64 float32": bench.replay(bench.file(replace(stream, form="base64"))),
        "Vowpal Wabbit": bench.run(lambda out: ["-m", "vowpalwabbit", *options, "-p", out], text),
        "River": bench.river(stream),
    }
    for name, run in runs.items():
        speeds = {f"speed ÷ {peer}'s": f"{runs[peer].seconds / run.seconds:.2f}" for peer in ("Vowpal Wabbit", "River")}
        yield {"program": name, "µs a record": _micros(run.seconds, stream), **speeds, "error": _share(run.error)}


def _beside_river(name: str, stream: Stream, ours: float, river: float, error: float) -> Row:
    times = {"µs a record": _micros(ours, stream), "River's": _micros(river, stream)}
    return {"input": name, **times, "speed ÷ River's": f"{river / ours:.2f}", "error": _share(error)}


def shape(name: str, stream: Stream, suffix: str, bench: Bench) -> Iterator[Row]:
    stream = bench.scaled(stream)
    run = bench.replay(bench.file(stream, suffix))
    yield _beside_river(name, stream, run.seconds, bench.river(stream, suffix).seconds, run.error)


def calls(name: str, stream: Stream, program: str, bench: Bench) -> Iterator[Row]:
    stream = bench.scaled(stream)
    run = bench.timed(program, bench.file(stream))
    prefix = replace(stream, records=min(stream.records, 5_000))
    river = bench.timed("river-calls", bench.file(prefix)).inside["loop"] * stream.records / prefix.records
    yield _beside_river(name, stream, run.inside["loop"], river, run.error)


def start(bench: Bench) -> Iterator[Row]:
    file, thrice = bench.file(Stream(records=100, labelled=0.2)), replace(bench, repeat=max(3, bench.repeat))
    runs = {
        "`--help`": thrice.run(lambda _: ["-m", "streamcot", "--help"]),
        "`replay`, 100 records": thrice.replay(file),
    }
    for name, run in runs.items():
        yield {"command": name, "seconds": f"{run.seconds:.2f}"}


def wide(name: str, stream: Stream, flags: tuple[str, ...], bench: Bench) -> Iterator[Row]:
    stream = bench.scaled(stream)
    run = bench.replay(bench.file(stream, ".parquet" if name == "Parquet" else ".jsonl"), *flags)
    figures = {"µs a record": _micros(run.seconds, stream), "peak MB": f"{run.megabytes:,.0f}"}
    yield {"stream": name, "records": f"{stream.records:,}", **figures, "error": _share(run.error)}


def upkeep(name: str, stream: Stream, bench: Bench) -> Iterator[Row]:
    inside = bench.timed("upkeep", bench.file(bench.scaled(stream))).inside
    times = {f"{job}, ms": f"{1e3 * inside[job]:,.1f}" for job in ("snapshot", "restore", "scrape")}
    yield {"stream": name, "snapshot, MB": f"{inside['bytes'] / 1e6:.1f}", **times}


def cases(arrays: str = "", objects: str = "", text: str = "") -> dict[str, Callable[[Bench], Iterator[Row]]]:
    """By name, which starts with that of the case's table. The arguments are files of real records."""
    mixed = Stream(300_000, width=8, labelled=0.05, form="objects", source=objects)
    texts = Stream(150_000, width=20, labelled=0.05, form="text", source=text)
    floats, base, few = Stream(100_000, source=arrays), Stream(100_000, form="base64"), replace(mixed, records=30_000)
    half = replace(base, records=50_000)
    columns, classes = replace(base, records=10_000, width=4096), replace(half, classes=1000, labelled=0.1)
    variants = {
        "base": ("the base", base),
        "tenfold": ("ten times the records", replace(base, records=1_000_000)),
        "columns-4": ("4 columns a view", replace(base, width=4)),
        "columns-512": ("512 columns a view", replace(half, width=512)),
        "columns-4096": ("4,096 columns a view", columns),
        "classes-2": ("2 classes", replace(base, classes=2)),
        "classes-300": ("300 classes, 10% labelled", replace(classes, classes=300)),
        "classes-1000": ("1,000 classes, 10% labelled", classes),
        "views-1": ("1 view", replace(base, views=1)),
        "views-8": ("8 views", replace(half, views=8)),
        "labels-rare": ("0.1% labelled", replace(base, labelled=0.001)),
        "labels-tenth": ("10% labelled", replace(base, labelled=0.1)),
        "labels-all": ("100% labelled", replace(half, labelled=1.0)),
        "late": ("labels a fifth of the stream late", replace(base, delay=20_000)),
        "drift": ("constant drift", replace(base, drift=100_000)),
        "parquet": ("Parquet", replace(base, form="arrays")),
        "explain": ("`--explain`", base, "--explain"),
        "report": ("`--report`", base, "--report", "report.html"),
        "state": ("`--state`", base, "--state", "state"),
    }
    return {
        "yardstick": partial(yardstick, replace(floats, records=400_000)),
        "shapes-objects": partial(shape, "`replay`, objects", mixed, ".jsonl"),
        "shapes-text": partial(shape, "`replay`, text", texts, ".jsonl"),
        "shapes-csv-arrays": partial(shape, "`replay`, arrays as CSV", floats, ".csv"),
        "shapes-csv-objects": partial(shape, "`replay`, objects as CSV", mixed, ".csv"),
        "python-many-arrays": partial(calls, "batches of 1,000, as arrays", floats, "many-arrays"),
        "python-many-dicts": partial(calls, "batches of 1,000 objects", replace(mixed, records=100_000), "many-dicts"),
        "python-one-objects": partial(calls, "single calls, objects", few, "one-views"),
        "python-one-arrays": partial(calls, "single calls, arrays", replace(floats, records=20_000), "one-views"),
        "python-one-labelled": partial(
            calls, "single calls, flat, all labelled", replace(few, records=5_000, labelled=1.0), "one-flat"
        ),
        "start": start,
        **{
            f"wide-{key}": partial(wide, name, stream, tuple(flags)) for key, (name, stream, *flags) in variants.items()
        },
        "upkeep-base": partial(upkeep, "the base", base),
        "upkeep-columns": partial(upkeep, "4,096 columns a view", replace(columns, records=3_000)),
        "upkeep-classes": partial(upkeep, "1,000 classes, 10% labelled", replace(classes, records=20_000)),
    }


def _line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="CASE", help=", ".join(cases()))
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies each case's records")
    parser.add_argument("--repeat", type=int, default=1, help="take the quickest of this many runs")
    parser.add_argument("--data", type=Path, help="keep the streams here, and use those that are here")
    parser.add_argument("--page", type=Path, help="rewrite the tables that follow `<!-- name -->` lines here")
    for form in FORMS:
        parser.add_argument(f"--{form}", default="", metavar="FILE", help=f"labelled records whose views are {form}")
    options = parser.parse_args()
    every = cases(*(getattr(options, form) for form in FORMS))
    chosen = {name: case for name, case in every.items() if name.startswith(tuple(options.names) or "")}
    if not chosen:
        parser.error("no case has such a name")
    tables, failures = defaultdict(list), []
    with tempfile.TemporaryDirectory() as directory:
        bench = Bench((options.data or Path(directory)).absolute(), options.scale, options.repeat)
        bench.data.mkdir(parents=True, exist_ok=True)
        for name, case in chosen.items():
            lines = tables[name.partition("-")[0]]
            try:
                rows = list(case(bench))
            except Failed as failure:
                failures.append(f"{name} {failure}")
                continue
            for row in rows:
                head = [] if lines else [_line(list(row)), _line(["---", *["---:"] * (len(row) - 1)])]
                lines += [*head, _line(list(row.values()))]
                print(*(["", *head] if head else []), lines[-1], sep="\n", flush=True)
    for name, lines in tables.items() if options.page else ():
        table = "\n".join([f"<!-- {name} -->", *lines, ""])
        options.page.write_text(re.sub(rf"<!-- {name} -->\n(\|.*\n)*", table, options.page.read_text()))
    sys.exit("\n".join(failures) or 0)


if __name__ == "__main__":
    main()
