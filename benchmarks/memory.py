"""Resident memory of one `replay` over a stream of ever-new ids, terms and categories; then, after a restart,
a label for its very first record.

    python benchmarks/memory.py [--records 10000000]

Needs Linux, and 230 bytes of temporary disk for each record.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CLASSES = 5
LABEL_EVERY = 1_000
LABEL_DELAY = 500_000  # far enough that most records have left memory when their labels come
REPLAY = [sys.executable, "-m", "streamcot", "replay"]


def write_stream(path: Path, records: int) -> None:
    draw = random.Random(0)
    arrays = [
        json.dumps([round(draw.gauss(2 * (column == n % CLASSES), 1), 2) for column in range(8)])
        for n in range(CLASSES * 2_000)
    ]
    labels = {}
    with path.open("w") as file:
        for n in range(records):
            row = draw.randrange(len(arrays))
            text = f"word{row % CLASSES if draw.random() < 0.7 else 0} term{n} common{draw.randrange(100)}"
            seller = f'{{"shop":"s{n}","age":{draw.randrange(50)}}}'
            file.write(f'{{"id":"r{n}","views":{{"size":{arrays[row]},"text":"{text}","seller":{seller}}}}}\n')
            if n % LABEL_EVERY == 1:
                labels[n + draw.choice([0, LABEL_DELAY + 1])] = {"id": f"r{n}", "label": row % CLASSES}
            if n in labels:
                file.write(json.dumps(labels.pop(n)) + "\n")


def megabytes(pid: int, name: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"{name}:\s+(\d+) kB", status)[0]) * 1024 / 1e6


def watch(events: Path, state: Path, records: int) -> None:
    """The pipe holds the replay back until its predictions are read, so it is still there to be measured."""
    print(f"{'records':>12} {'resident MB':>12} {'peak MB':>8} {'state MB':>9} {'seconds':>8}")
    began, done, marks = time.monotonic(), 0, [records * tenth // 10 for tenth in range(1, 11)]
    with subprocess.Popen([*REPLAY, events, "--state", state, "--predictions", "-"], stdout=subprocess.PIPE) as replay:
        while block := replay.stdout.read1(1 << 16):
            done += block.count(b"\n")
            if marks and done >= marks[0] - 5_000:
                resident, peak = megabytes(replay.pid, "VmRSS"), megabytes(replay.pid, "VmHWM")
                disk = int(subprocess.check_output(["du", "-sb", state]).split()[0]) / 1e6
                seconds = time.monotonic() - began
                print(f"{marks.pop(0):12,} {resident:12.0f} {peak:8.0f} {disk:9.0f} {seconds:8.0f}", flush=True)
    if replay.returncode or done != records:
        sys.exit(f"replay exited with {replay.returncode} after {done:,} predictions")


def label_the_first(events: Path, state: Path, records: int) -> None:
    with events.open("a") as file:
        file.write('{"id":"r0","label":0}\n')
    began = time.monotonic()
    summary = subprocess.check_output([*REPLAY, events, "--state", state], text=True)
    if not re.search(r"^labels +1$", summary, re.MULTILINE):  # The line would go on to give any other fate.
        sys.exit(f"the late label was not joined:\n{summary}")
    print(f"A label {records:,} records late was joined, {time.monotonic() - began:.1f} s with the restart.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--records", type=int, default=10_000_000)
    records = parser.parse_args().records
    with tempfile.TemporaryDirectory() as directory:
        events, state = Path(directory, "events.jsonl"), Path(directory, "state")
        write_stream(events, records)
        watch(events, state, records)
        label_the_first(events, state, records)


if __name__ == "__main__":
    main()
