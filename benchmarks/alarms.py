"""Measure the alarms: how soon they come, how seldom they are false, and what self-repair wins back.

    python benchmarks/alarms.py [CASE...] [--files FILE...] [--scale 0.2]

faults    break a shuffled stream in each of several ways; delays and false alarms beside River's ADWIN and KSWIN
calm      a million records with no change, and the monitor's CPU time for each
cycles    30 days with daily and weekly cycles, at several record rates; then a real fault
streams   each stream in its own order: alarms, error with self-repair on and off, and the accuracy estimate's miss

`faults` and `streams` run on each of --files, in which every record has its label, or else on a generated stream.
"""

import argparse
import copy
import logging
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import patch

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import labelled
import numpy as np
from generated import CHUNK, Stream

from streamcot.engine import Engine, EngineState
from streamcot.events.batch import Dense, JoinedLabel, Records, concatenate, view_key, view_name
from streamcot.features.maps import Columns
from streamcot.monitoring.alarms import Alarm
from streamcot.monitoring.check import Check
from streamcot.monitoring.monitor import Monitor
from streamcot.settings.learning import LearningSettings
from streamcot.settings.monitoring import MonitoringSettings
from streamcot.settings.output import OutputSettings

DELAY = 100  # records from a record to its label
LABELLED = 0.05
BEFORE, AFTER = 4000, 3000  # records around a fault
PEER_COLUMNS = 4  # of each view; KSWIN takes half a millisecond for a value
DAY = 86_400

Tables = dict[str, np.ndarray]


@dataclass
class Run:
    """The engine on a stream that comes in parts."""

    repair: bool = True
    state: EngineState = field(default_factory=EngineState)
    raised: list[Alarm] = field(default_factory=list)
    wrong: list[bool] = field(default_factory=list)
    estimates: list[tuple[float, float, float, float]] = field(default_factory=list)  # truth, estimate, its interval
    due: list[JoinedLabel] = field(default_factory=list)

    def play(self, records: Records, truth: np.ndarray, shown: np.ndarray) -> "Run":
        engine = Engine(LearningSettings(), MonitoringSettings(self_repair=self.repair), OutputSettings(), self.state)
        for start in range(0, len(records), DELAY):
            rows, first = slice(start, start + DELAY), self.state.records
            part = records.take(rows)
            outcome = engine.process(part, [example for example in self.due if example.after <= len(part)], {})
            served, classes = outcome.predictions.served, np.array([*outcome.predictions.classes, -1])
            self.due = [
                JoinedLabel(part, row, int(truth[rows][row]), row + 1, first + row, served[row].item())
                for row in np.flatnonzero(shown[rows]).tolist()
            ]
            self.raised += [alarm for alarm in outcome.alarms if alarm.state == "raised"]
            self.wrong += (classes[served["label"]] != truth[rows]).tolist()
            if interval := (estimate := self.state.monitor.estimate).interval:
                self.estimates.append((1 - np.mean(self.wrong[-1000:]), estimate.value, *interval))
        return self


def as_records(tables: Tables, times: np.ndarray | None = None) -> Records:
    n = len(next(iter(tables.values())))
    views = {view_key(name, table.shape[1]): Dense(np.ones(n, bool), table) for name, table in tables.items()}
    return Records(np.zeros(n, np.uint64), np.full(n, np.nan) if times is None else times, views)


def as_tables(records: Records) -> Tables:
    """The views that are arrays, or objects of numbers alone."""
    tables = {}
    for key, rows in records.views.items():
        if isinstance(rows, Dense):
            tables[view_name(key)] = rows.values.astype(float)
        elif not (rows.columns % 2).any() and len(hashes := np.unique(rows.columns)) <= 1000:
            tables[view_name(key)] = Columns(hashes, np.zeros(len(hashes))).table(rows)
    return {name: table for name, table in tables.items() if len(table) == len(records)}


def sources(files: list[Path], stream: Stream) -> Iterator[tuple[str, Records, np.ndarray]]:
    for path in files:
        data = labelled.read(path)
        yield path.name.split(".")[0], data.records, data.truth
    if not files:
        clouds, _, tables = zip(*stream.chunks(), strict=True)
        yield "generated", concatenate([*map(as_records, tables)]), np.concatenate(clouds) % stream.classes


def _shifts(x: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).choice([-2, 2], x.shape[1]) * x.std(0)


IN_VIEW: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "stuck": lambda x: np.tile(x[0], (len(x), 1)),
    "offset": lambda x: x + _shifts(x),
    "rewired": lambda x: np.roll(x, 1, axis=1),
    "unit": lambda x: x * 100,
    "dead column": lambda x: x * (np.arange(x.shape[1]) != 0),
    "slow drift": lambda x: x + np.linspace(0, 1, len(x))[:, None] * _shifts(x),
    "unpaired": lambda x: x[::-1],
}
ALARMS = {"none": None, "missing": "missing", "unpaired": "agreement", "class mix": "prior", "relabelled": "error"}
FAULTS = ["none", "missing", *IN_VIEW, "class mix", "relabelled"]


def broken(fault: str, tables: Tables, truth: np.ndarray) -> tuple[Tables, np.ndarray]:
    view, *others = tables
    if fault in IN_VIEW:
        return tables | {view: IN_VIEW[fault](tables[view])}, truth
    if fault == "missing":
        return {name: tables[name] for name in others}, truth
    if fault == "class mix":  # half the classes become five times rarer
        kept = (truth % 2 == 0) | (np.arange(len(truth)) % 5 == 0)
        return {name: table[kept] for name, table in tables.items()}, truth[kept]
    return tables, (truth + 1) % (truth.max() + 1) if fault == "relabelled" else truth


class Peer:
    """One River detector on each of a few standardised columns, and one on the errors that labels show."""

    def __init__(self, detector: Callable, tables: Tables) -> None:
        self.scales = {name: (x.mean(0), x.std(0) + 1e-12) for name, x in tables.items()}
        self.columns = [
            (name, column)
            for name, x in tables.items()
            for column in np.unique(np.linspace(0, x.shape[1] - 1, PEER_COLUMNS).astype(int))
        ]
        self.detectors = {key: detector() for key in [*self.columns, "errors"]}

    def alarms(self, tables: Tables, wrong: list[bool], shown: np.ndarray) -> Iterator[int]:
        """The records at which any detector fires; those within 200 of the last count as one."""
        last, errors = -1000, self.detectors["errors"]
        for row in range(len(wrong)):
            fed = []
            for name, column in self.columns:
                if name in tables:
                    mean, deviation = self.scales[name]
                    fed.append(self.detectors[name, column])
                    fed[-1].update((tables[name][row, column] - mean[column]) / deviation[column])
            if row >= DELAY and shown[row - DELAY]:
                fed.append(errors)
                errors.update(float(wrong[row - DELAY]))
            if any(detector.drift_detected for detector in fed) and row - last > 200:
                yield (last := row) + 1


def faults(files: list[Path], scale: float) -> None:
    from river.drift import ADWIN, KSWIN

    for name, records, truth in sources(files, Stream(BEFORE + AFTER, width=24)):
        rng, tables = np.random.default_rng(0), as_tables(records)
        if len(tables) < 2 or len(truth) < BEFORE + AFTER:
            print(f"{name}: left out, for it needs two views of numbers and {BEFORE + AFTER:,} records")
            continue
        head, tail = np.split(rng.permutation(len(truth))[: BEFORE + AFTER], [BEFORE])
        early, late = ({view: table[rows] for view, table in tables.items()} for rows in (head, tail))
        shown = rng.random(BEFORE) < LABELLED
        start = Run().play(as_records(early), truth[head], shown)
        peers = [Peer(ADWIN, early), Peer(lambda: KSWIN(seed=0), early)]
        false = [len(start.raised), *(len([*peer.alarms(early, start.wrong, shown)]) for peer in peers)]
        print(f"{name}: records until the alarm, and the error of the last 1,000")
        print(f"{'fault':14}{'streamcot':>10}{'ADWIN':>8}{'KSWIN':>8}{'error':>8}{'no repair':>11}")
        for fault in FAULTS:
            after, labels = broken(fault, late, truth[tail])
            # Labels stop at the fault, unless only they can tell what is wrong.
            shown = rng.random(len(labels)) < LABELLED * (fault in ("unpaired", "relabelled"))
            run, plain = copy.deepcopy(start), copy.deepcopy(start)
            plain.repair = False
            errors = [np.mean(each.play(as_records(after), labels, shown).wrong[-1000:]) for each in (run, plain)]
            kind = ALARMS.get(fault, "input")
            found = [iter([a.at - BEFORE for a in run.raised if a.at > BEFORE and kind in (a.kind, None)])]
            found += [copy.deepcopy(peer).alarms(after, plain.wrong[BEFORE:], shown) for peer in peers]
            if kind is None:
                false = [count + len([*alarms]) for count, alarms in zip(false, found, strict=True)]
            ours, adwin, kswin = (next(alarms, "-") for alarms in found)
            print(f"{fault:14}{ours:>10}{adwin:>8}{kswin:>8}{errors[0]:8.3f}{errors[1]:11.3f}", flush=True)
        print(f"{'false alarms':14}{false[0]:>10}{false[1]:>8}{false[2]:>8}  in {BEFORE + AFTER:,} calm records")


def calm(files: list[Path], scale: float) -> None:
    stream, run, spent, observe = Stream(int(1_000_000 * scale), labelled=0.002), Run(), [], Monitor.observe

    def timed(monitor: Monitor, check: Check) -> None:
        began = time.process_time()
        observe(monitor, check)
        spent.append((time.process_time() - began) * (check.now.at > stream.records / 2))

    with patch.object(Monitor, "observe", timed):
        for clouds, shown, tables in stream.chunks():
            run.play(as_records(tables), clouds % stream.classes, shown)
    cost = 2e6 * sum(spent) / stream.records
    print(f"{stream.records:,} calm records: {len(run.raised)} alarms; {cost:.2f} µs a record in the second half")


def _cycled(tables: Tables, days: np.ndarray, spreads: Tables) -> Tables:
    """Each column swings by up to 1.5 deviations a day, at its own hour. The first view also steps at weekends."""
    cycled = {}
    for number, (name, table) in enumerate(tables.items()):
        size, hour, step = np.random.default_rng(number).random((3, table.shape[1]))
        swing = 1.5 * size * np.sin(2 * np.pi * (days[:, None] + hour / 3))
        cycled[name] = table + (swing + (days[:, None] % 7 >= 5) * 1.5 * step * (number == 0)) * spreads[name]
    return cycled


def cycles(files: list[Path], scale: float) -> None:
    print(
        f"{'records a day':>14}{'alarms in week 1':>18}{'in days 8 to 30':>17}{'records until the fault is named':>34}"
    )
    for daily in (144, 1440, int(43_200 * scale)):
        run, spreads, end = Run(), {}, 30 * daily
        stream = Stream(end + 3 * CHUNK, width=12, labelled=min(0.05, 1000 / end))
        for clouds, shown, tables in stream.chunks():
            spreads = spreads or {name: table.std(0) for name, table in tables.items()}
            days = (len(run.wrong) + np.arange(len(clouds))) / daily
            tables = _cycled(tables, days, spreads)
            tables["b"] = tables["b"] + (days[:, None] >= 30) * 2 * spreads["b"] * (-1) ** np.arange(stream.width)
            run.play(as_records(tables, DAY * days), clouds % stream.classes, shown)
        first, later = (sum(a < alarm.at <= b for alarm in run.raised) for a, b in ((0, 7 * daily), (7 * daily, end)))
        delay = next((a.at - end for a in run.raised if a.at > end and (a.kind, a.view) == ("input", "b")), "never")
        print(f"{daily:14,}{first:18}{later:17}{delay:>34}", flush=True)


def streams(files: list[Path], scale: float) -> None:
    print(f"{'stream':16}{'alarms in 10,000':>17}{'error':>7}{'no repair':>11}{'estimate miss':>15}{'in interval':>13}")
    for name, records, truth in sources(files, Stream(int(50_000 * scale), width=24, drift=100_000)):
        n = len(truth)
        shown = np.random.default_rng(0).random(n) < (0.01 if n >= 10_000 else 0.05)
        run, plain = (Run(repair).play(records, truth, shown) for repair in (True, False))
        true, estimate, low, high = np.array(run.estimates[len(run.estimates) // 4 :]).T
        error, plain_error = (np.mean(each.wrong[n // 10 :]) for each in (run, plain))
        miss, covered = np.abs(estimate - true).mean(), np.mean((low <= true) & (true <= high))
        rate = 1e4 * len(run.raised) / n
        print(f"{name:16}{rate:17.1f}{error:7.3f}{plain_error:11.3f}{miss:15.3f}{covered:13.0%}", flush=True)


def main() -> None:
    cases = {case.__name__: case for case in (faults, calm, cycles, streams)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="default: all")
    parser.add_argument("--files", nargs="+", type=Path, default=[], metavar="FILE")
    parser.add_argument("--scale", type=float, default=1.0, help="of the length of the long generated streams")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    if unknown := set(options.cases) - set(cases):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    for name in options.cases or cases:
        cases[name](options.files, options.scale)


if __name__ == "__main__":
    main()
