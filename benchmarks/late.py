"""Late positives and no negatives: what learning them as they come is worth, and each part of the rewritten risk.

    python benchmarks/late.py [--only WAY...] [--records 180000]
    python benchmarks/late.py FILE --positive CLASS --wait DAYS [--only WAY...]

FILE is JSON Lines in order of time, and each record has `id`, `views`, `time` in seconds, and its `label`. Only the
positives are shown, each between a fifteenth of the wait and the whole wait late. Figures are over all but the first
quarter. With no FILE, the fraud guide's payments meet two new shops on day 120, of which one is mostly fraud.

streamcot    as it ships
uncorrected  the young records' real labels that are still to come are not allowed for, and b is not estimated
settled      b = 0: a record is learned only when its wait is over
at-once      a record has the default label from the start, until a real one comes
"""

import argparse
import gzip
import io
import os
import random
import time
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import jobs
import msgspec
import numpy as np
import pyarrow as pa
from sklearn.metrics import average_precision_score

from streamcot.cli.replaying import play
from streamcot.labelling.delays import Delays
from streamcot.settings.root import Settings

DAY, OPENING, THRESHOLD = jobs.DAY, 120, 0.2
WAYS = {
    "streamcot": nullcontext(),
    "uncorrected": patch("streamcot.learning.learner.rewritten", lambda labelled, **_: labelled),
    "settled": patch.object(Delays, "arrived", lambda _, ages: 0 * ages),
    "at-once": patch.object(Delays, "arrived", lambda _, ages: 0 * ages + 1),
}
Record = dict[str, Any]


def with_new_shops(count: int) -> tuple[list[Record], np.ndarray, np.ndarray]:
    """The records, which are fraud, and when each would be reported. Each shop gets 3% of the payments."""
    data, rng = jobs.payments(count, days=OPENING + 45), np.random.default_rng(1)
    lots = np.where((data.times > jobs.START + OPENING * DAY) & ~data.frauds, rng.random(count), 1)
    shops = np.select([lots < 0.03, lots < 0.06], ["vouchers", "tickets"], data.transactions["merchant"])
    views = [pa.table(columns).to_pylist() for columns in (data.transactions | {"merchant": shops}, data.devices)]
    records = [
        {"id": n, "time": at, "views": {"transaction": transaction, "device": device}}
        for n, (at, transaction, device) in enumerate(zip(data.times.tolist(), *views, strict=True))
    ]
    return records, data.frauds | (lots < 0.8 * 0.03), data.reported


def replayed(records: list[Record], truth: np.ndarray, reported: np.ndarray, wait: float) -> np.ndarray:
    """Each record's probability of being positive."""
    shown = np.flatnonzero(truth & (reported <= records[-1]["time"])).tolist()
    events = records + [{"id": records[n]["id"], "time": float(reported[n]), "label": "yes"} for n in shown]
    labels, output = {"default": "no", "default_after": wait}, {"positive": "yes", "probabilities": True}
    with TemporaryDirectory() as scratch, redirect_stdout(io.StringIO()):
        source, sink = Path(scratch, "events.jsonl"), Path(scratch, "predictions.jsonl")
        source.write_bytes(msgspec.json.Encoder().encode_lines(sorted(events, key=lambda event: event["time"])))
        play(str(source), Settings.model_validate({"labels": labels, "output": output}), str(sink), *[None] * 4)
        lines = msgspec.json.Decoder().decode_lines(sink.read_bytes())
    return np.array([line["probabilities"].get("yes", 0) for line in lines])


def new_shops(records: list[Record], chances: np.ndarray) -> dict[str, float]:
    shops = np.array([record["views"]["transaction"]["merchant"] for record in records])
    days = np.array([record["time"] - jobs.START for record in records]) // DAY - OPENING
    flagged = [np.mean(chances[(shops == "vouchers") & (days == day)] >= THRESHOLD) for day in range(45)]
    return {
        "days until most of its payments are flagged": next((day for day in range(45) if flagged[day] > 0.5), np.inf),
        "its mean probability on days 15 to 30 (truly 0.8)": chances[(shops == "vouchers") & (days // 15 == 1)].mean(),
        "flagged at the honest shop": np.mean(chances[shops == "tickets"] >= THRESHOLD),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE")
    parser.add_argument("--positive", metavar="CLASS")
    parser.add_argument("--wait", type=float, default=45, metavar="DAYS")
    parser.add_argument("--records", type=int, default=180_000)
    parser.add_argument("--only", nargs="+", choices=WAYS, default=list(WAYS), metavar="WAY")
    options = parser.parse_args()
    wait = options.wait * DAY
    if options.file:
        with (gzip.open if options.file.suffix == ".gz" else open)(options.file, "rb") as file:
            records, draw = msgspec.json.Decoder().decode_lines(file.read()), random.Random(0)
        truth = np.array([str(record.pop("label")) == options.positive for record in records])
        reported = np.array([record["time"] + draw.uniform(1 / 15, 1) * wait for record in records])
    else:
        records, truth, reported = with_new_shops(options.records)
    scored, ends = slice(len(records) // 4, None), np.array([record["time"] + wait for record in records])
    for way in options.only:
        began = time.process_time()
        with WAYS[way]:
            chances = replayed(records, truth, ends if way == "settled" else reported, wait)
        figures = {
            "average precision": average_precision_score(truth[scored], chances[scored]),
            "log loss": -np.log(np.where(truth, chances, 1 - chances)[scored].clip(1e-3)).mean(),
            "first answer on day": (records[(chances > 0).argmax()]["time"] - records[0]["time"]) // DAY,
            **({} if options.file else new_shops(records, chances)),
            "CPU seconds": round(time.process_time() - began),
        }
        print(f"{way:12}", ", ".join(f"{name} {value:.4g}" for name, value in figures.items()), flush=True)


if __name__ == "__main__":
    main()
