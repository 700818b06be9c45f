"""Write generated data for the two guides, in shapes of their own as a user's would be.

    python benchmarks/jobs.py listings DIR    history.parquet, sorted by category, and live.jsonl
    python benchmarks/jobs.py answer DIR      labels.jsonl, with the categories that DIR/queries.jsonl asks for
    python benchmarks/jobs.py fraud DIR       payments.jsonl, with chargebacks 3 to 45 days late

`listings` and `fraud` also write settings.yaml, which maps those shapes to views.
"""

import argparse
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

DAY = 86_400
START = 1_767_225_600  # 2026-01-01

LISTINGS = """\
id: sku
time: listed
label: category
views:
  text: [title, description]
  image: embedding
labels:
  ask_per_day: 500
"""
FRAUD = """\
id: payment
time: at
label: outcome
views:
  transaction: transaction
  device: device
labels:
  default: legitimate
  default_after: 45 days
output:
  positive: fraud
  threshold: 0.2
"""


@dataclass(frozen=True)
class Listings:
    """Categories of Zipf frequencies, in families of ten that share words and looks."""

    categories: np.ndarray  # (n,)
    titles: list[str]
    descriptions: list[str]
    embeddings: np.ndarray  # (n, width)

    def table(self, rows: np.ndarray) -> pa.Table:
        width = self.embeddings.shape[1]
        return pa.table(
            {
                "sku": [f"sku-{row}" for row in rows],
                "title": [self.titles[row] for row in rows],
                "description": [self.descriptions[row] for row in rows],
                "embedding": pa.FixedSizeListArray.from_arrays(self.embeddings[rows].ravel(), width),
                "category": [f"category-{category}" for category in self.categories[rows]],
            }
        )

    def write_live(self, path: Path, rows: np.ndarray, labelled: np.ndarray, per_day: int = 10_000) -> None:
        """These rows as a stream, in which the `labelled` ones carry their category."""
        events = self.table(rows).drop_columns("embedding").to_pylist()
        for n, (event, row) in enumerate(zip(events, rows, strict=True)):
            event |= {
                "listed": START + n * DAY / per_day,
                "embedding": self.embeddings[row].astype(float).round(3).tolist(),
            }
            if not labelled[n]:
                del event["category"]
        _write(path, events)


def listings(count: int, classes: int = 300, width: int = 512, seed: int = 0) -> Listings:
    rng, hidden = np.random.default_rng(seed), 32
    families = rng.permutation(classes) // 10
    centres = 0.7 * rng.normal(size=(classes, hidden))[families] + 0.45 * rng.normal(size=(classes, hidden))
    mix = (rng.normal(size=(hidden, width)) / np.sqrt(hidden)).astype(np.float32)
    words = np.array(["".join(letters) for letters in rng.choice(list(ascii_lowercase), (8000, 6)).tolist()], object)
    own, shared = rng.integers(len(words), size=(2, classes, 20))
    categories = _zipf(rng, classes, count)

    def texts(length: int, telling: float) -> list[str]:
        kind, word = rng.random((count, length)), _zipf(rng, 20, (count, length))
        chosen = np.select(
            [kind < telling, kind < 3 * telling],
            [own[categories[:, None], word], shared[families[categories][:, None], word]],
            _zipf(rng, len(words), (count, length)),
        )
        return [" ".join(text) for text in words[chosen].tolist()]

    looks = (centres[categories] + rng.normal(size=(count, hidden))).astype(np.float32)
    embeddings = np.tanh(looks @ mix) + 0.3 * rng.standard_normal((count, width), np.float32)
    return Listings(categories, texts(5, 0.12), texts(15, 0.04), embeddings)


@dataclass(frozen=True)
class Payments:
    """Two kinds of fraud, stolen cards and taken-over accounts, each of which shows a little in both views."""

    times: np.ndarray  # (n,)
    frauds: np.ndarray  # (n,) bool
    reported: np.ndarray  # (n,) the time at which a fraud's chargeback comes
    transactions: dict[str, np.ndarray]  # columns
    devices: dict[str, np.ndarray]

    def write(self, path: Path) -> None:
        views = [pa.table(columns).to_pylist() for columns in (self.transactions, self.devices)]
        events: list[dict[str, Any]] = [
            {"payment": n, "at": at, "transaction": transaction, "device": device}
            for n, (at, transaction, device) in enumerate(zip(self.times.tolist(), *views, strict=True))
        ]
        for n in np.flatnonzero(self.frauds & (self.reported < self.times[-1])).tolist():
            events.append({"payment": n, "at": int(self.reported[n]), "outcome": "fraud"})
        _write(path, sorted(events, key=lambda event: event["at"]))


def payments(count: int, days: int = 180, share: float = 0.003, seed: int = 0) -> Payments:
    rng = np.random.default_rng(seed)
    times = START + np.sort(rng.integers(days * DAY, size=count))
    frauds = rng.random(count) < share
    stolen = frauds & (rng.random(count) < 0.6)
    taken = frauds & ~stolen

    def measure(if_stolen: float, if_taken: float) -> np.ndarray:
        return rng.normal(size=count) + if_stolen * stolen + if_taken * taken

    def choice(names: list[str], usual: list[float], in_fraud: list[float]) -> np.ndarray:
        return np.where(frauds, rng.choice(names, count, p=in_fraud), rng.choice(names, count, p=usual))

    transactions = {
        "amount": np.exp(3.5 + measure(0.8, 1.6)).round(2),
        "km_from_home": np.exp(2 + 1.2 * measure(1.6, 0.3)).round(1),
        "hours_since_last": np.exp(3 + measure(-1.4, -0.4)).round(2),
        "merchant_risk": measure(1.0, 0.8).round(2),
        "merchant": choice(["food", "fuel", "travel", "gadgets"], [0.5, 0.25, 0.15, 0.1], [0.15, 0.15, 0.3, 0.4]),
    }
    devices = {
        "age_days": np.exp(5 + measure(-0.9, -1.8)).round(1),
        "typing_speed": measure(0.3, 1.3).round(2),
        "address_risk": measure(1.1, 1.1).round(2),
        "system": choice(["android", "ios", "windows", "other"], [0.4, 0.35, 0.2, 0.05], [0.35, 0.15, 0.3, 0.2]),
    }
    return Payments(times, frauds, times + DAY * (3 + 42 * rng.beta(1.5, 2.5, count)), transactions, devices)


def write_listings(directory: Path, records: int = 50_000) -> None:
    live = records // 5
    data = listings(records + live)
    pq.write_table(data.table(np.argsort(data.categories[:records], kind="stable")), directory / "history.parquet")
    data.write_live(directory / "live.jsonl", records + np.arange(live), np.zeros(live, bool))
    (directory / "settings.yaml").write_text(LISTINGS)
    np.save(directory / "categories.npy", data.categories)


def write_answers(directory: Path, *_: int) -> None:
    categories = np.load(directory / "categories.npy")
    skus = [query["id"] for query in msgspec.json.Decoder().decode_lines((directory / "queries.jsonl").read_bytes())]
    answers = [{"sku": sku, "category": f"category-{categories[int(sku.removeprefix('sku-'))]}"} for sku in skus]
    _write(directory / "labels.jsonl", answers)


def write_fraud(directory: Path, records: int = 200_000) -> None:
    payments(records).write(directory / "payments.jsonl")
    (directory / "settings.yaml").write_text(FRAUD)


def _zipf(rng: np.random.Generator, values: int, size: int | tuple[int, int]) -> np.ndarray:
    odds = 1 / np.arange(1, values + 1)
    return rng.choice(values, size, p=odds / odds.sum())


def _write(path: Path, events: Iterable[dict[str, Any]]) -> None:
    path.write_bytes(msgspec.json.Encoder().encode_lines(events))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    writers = {"listings": write_listings, "answer": write_answers, "fraud": write_fraud}
    parser.add_argument("job", choices=writers)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--records", type=int, help="of history, 50,000 by default; or payments, 200,000")
    arguments = parser.parse_args()
    arguments.directory.mkdir(parents=True, exist_ok=True)
    writers[arguments.job](arguments.directory, *filter(None, [arguments.records]))


if __name__ == "__main__":
    main()
