"""Small seeded streams, as the lists of events that a file or a topic would hold."""

import json
import random
from pathlib import Path

WORDS = {"ant": ["nest", "queen", "march"], "bee": ["hive", "honey", "sting"], "cat": ["purr", "fur", "milk"]}


def events(records, seed=0, share=0.2, delay=40, first=0):
    """Records of three views and three classes. Labels come early, with their record or late, some twice."""
    draw, timed = random.Random(seed), []
    for n in range(first, first + records):
        number, label = draw.choice(list(enumerate(WORDS)))
        views = {
            "size": [round(draw.gauss(2 * (column == number), 1), 3) for column in range(4)],
            "text": " ".join(draw.choice(WORDS[label if draw.random() < 0.7 else "ant"]) for _ in range(3)),
            "owner": {"age": round(draw.gauss(number, 1), 2), "town": draw.choice(["Ulm", label])},
        }
        record = {"id": f"r{n}", "views": views}
        timed.append((n, record))
        if draw.random() < share:
            for lag in draw.choice([[], [-5], [delay], [delay], [1, delay]]):
                timed.append((n + lag + 0.5, {"id": f"r{n}", "label": label}))
            if timed[-1][1] is record:
                record["label"] = label
    return [event for _, event in sorted(timed, key=lambda pair: pair[0])]


def write(path: Path, stream) -> Path:
    path.write_text("".join(json.dumps(event) + "\n" for event in stream))
    return path


def read(path: Path):
    return [json.loads(line) for line in path.read_text().splitlines()]
