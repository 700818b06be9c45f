"""A fleet on a real broker: its error beside one process's, a broken view, and how many scorers a learner carries.

    python -m benchmarks.fleet error STREAM.jsonl.gz
    python -m benchmarks.fleet fault STREAM.jsonl.gz
    python -m benchmarks.fleet cost STREAM.jsonl.gz

Each line of the stream is {"id", "views", "label"}. Records are sent without their labels, and a share of those
follows on the labels topic, 100 records later.
"""

import argparse
import gzip
import json
import random
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from tests.servers.daemon import Daemon
from tests.servers.kafka import kafka
from tests.servers.parts import wait_for

DELAY = 100
PARTITIONS = 6
ONSET = 4000
CPU, POSITION = "process_cpu_seconds_total", "streamcot_position_records"


class Rig:
    def __init__(self, stack, rows, arguments):
        self.broker, self._stack, self._client = stack.enter_context(kafka()), stack, arguments.client
        self.directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.topic, self.labels, self.alarms = self.broker.topic(PARTITIONS), self.broker.topic(), self.broker.topic()
        self.rows, self._views = rows, [json.dumps(row["views"], separators=(",", ":")) for row in rows]

    def start(self, name, **settings):
        settings |= {"topic": self.topic, "labels_topic": self.labels, "kafka": {"client": self._client}}
        return self._stack.enter_context(Daemon(self.directory / name, brokers=self.broker.address, **settings))

    def record(self, n):
        """The stream is repeated as often as needed."""
        return f'{{"id":{n},"views":{self._views[n % len(self.rows)]}}}'

    def send(self, numbers, labelled, rate=None):
        began, size, step = time.monotonic(), len(self.rows), max(1, rate // 20) if rate else 1000
        for sent in range(0, len(numbers), step):
            time.sleep(max(0, began + sent / rate - time.monotonic()) if rate else 0)
            some = numbers[sent : sent + step]
            self.broker.produce(self.topic, [self.record(n).encode() for n in some], map(str, some))
            due = [n - DELAY for n in some if n - DELAY in labelled]
            self.broker.produce(self.labels, [{"id": n, "label": self.rows[n % size]["label"]} for n in due])

    def fleet(self, labelled, rate):
        """Send the stream to three scorers. Halfway, one is killed and another is started."""
        count, learner = len(self.rows), self.start("learner", role="learner", alarms_topic=self.alarms)
        scorers = [self.start(f"scorer-{n}", role="scorer") for n in range(3)]
        wait_for(lambda: learner.ready() and all("has partitions" in s.log() for s in scorers), "the fleet")
        self.send(range(count // 2), labelled, rate)
        scorers[0].kill()
        self.start("scorer-3", role="scorer")
        self.send(range(count // 2, count), labelled, rate)
        learner.wait_for(POSITION, count)
        return learner

    def mistakes(self, topic):
        """For each record, whether its first answer was wrong."""

        def complete():
            answers = {answer["id"]: answer["label"] for answer in reversed(self.broker.read(topic, len(self.rows)))}
            return len(answers) == len(self.rows) and answers

        answers = wait_for(complete, "every record's answer")
        return np.array([answers[n] != row["label"] for n, row in enumerate(self.rows)])


def drawn(count, share, seed):
    draw = random.Random(seed)
    return {n for n in range(count) if draw.random() < share}


def error(stack, rows, arguments):
    """Over all but the first tenth, with labels for 1% of the records (5% of a stream under 10,000)."""
    rig, labelled = Rig(stack, rows, arguments), drawn(len(rows), 0.01 if len(rows) >= 10_000 else 0.05, arguments.seed)
    alone = f"{rig.topic}.alone"
    wait_for(rig.start("alone", group=alone, predictions_topic=alone).ready, "the plain run")
    learner = rig.fleet(labelled, arguments.rate)
    one, fleet = (rig.mistakes(topic)[len(rows) // 10 :].mean() for topic in (alone, f"{rig.topic}.predictions"))
    due = sum(n + DELAY < len(rows) for n in labelled)
    learner.wait_for("streamcot_labels_learned_total", due)
    print(f"error {fleet:.3f} in the fleet and {one:.3f} in one process: {fleet - one:+.3f}; all {due} labels learned")


def fault(stack, rows, arguments):
    """The stream is shuffled, 5% of the first 4,000 records get labels, and then one view moves by 2 σ."""
    random.Random(arguments.seed).shuffle(rows)
    view = arguments.view or next(iter(rows[0]["views"]))
    keys = list(first) if isinstance(first := rows[0]["views"][view], dict) else range(len(first))
    for key in keys:
        spread = float(np.std([row["views"][view][key] for row in rows]))
        for row in rows[ONSET:]:
            row["views"][view][key] += 2 * spread
    rig = Rig(stack, rows, arguments)
    rig.fleet(drawn(ONSET - DELAY, 0.05, arguments.seed), arguments.rate).stop()
    print(f'view "{view}" moves at record {ONSET}')
    for alarm in rig.broker.read(rig.alarms):
        print(f"{alarm['at']:7} {alarm['kind']} {alarm['view']} {alarm['state']}: {alarm['message']}")
    wrong = rig.mistakes(f"{rig.topic}.predictions")
    before, during, last = (part.mean() for part in (wrong[ONSET - 1000 : ONSET], wrong[ONSET:][:500], wrong[-2000:]))
    print(f"error {before:.3f} just before, {during:.3f} over the next 500 records, {last:.3f} over the last 2,000")


def microseconds(daemon, counter, until):
    """A daemon's CPU for each record, from now until it has read them all."""
    wait_for(daemon.ready, "a start")
    seconds, count = daemon.metric(CPU), daemon.metric(counter)
    assert count < until, "the backlog was over before the measurement began; give more --records"
    while daemon.metric(counter) < until:
        time.sleep(0.5)
    return (daemon.metric(CPU) - seconds) / (until - count) * 1e6


def cost(stack, rows, arguments):
    """A scorer works through a backlog flat out, and then the learner through its reports and the labels.

    Refits and the monitor's checks grow rarer as a model ages, so it is first taken through `--warm` records.
    """
    rig, warm, total = Rig(stack, rows, arguments), arguments.warm, arguments.warm + arguments.records
    history, labelled = rig.directory / "history.jsonl", drawn(len(rows), 0.05, arguments.seed)
    with history.open("w") as file:
        for n in range(warm):
            label = json.dumps({"id": n, "label": rows[n]["label"]}) + "\n" if n in labelled else ""
            file.write(f"{rig.record(n)}\n{label}")
    state = rig.directory / "learner" / "state"
    subprocess.run(
        [sys.executable, "-m", "streamcot", "replay", history, "--state", state], check=True, capture_output=True
    )
    learner = rig.start("learner", role="learner")
    rig.send(range(warm, total), drawn(total, arguments.label_share, arguments.seed + 1) - set(range(warm)))
    wait_for(learner.ready, "the learner")
    idle = learner.metric(CPU)
    time.sleep(10)
    idle = (learner.metric(CPU) - idle) / 10
    scorer = rig.start("scorer", role="scorer")
    learner.wait_for(POSITION, warm + 20_000)  # A new scorer sends its first records whole.
    learner.stop()
    serving = microseconds(scorer, "streamcot_predictions_total", arguments.records)
    scorer.stop()
    learner.start()
    learning = microseconds(learner, POSITION, total)
    print(f"CPU a record: scorer {serving:.1f} µs, learner {learning:.2f} µs; waiting takes {idle:.1%} of a core")
    print(f"one core of a learner carries {(1 - idle) * serving / learning:.0f} busy scorers")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measure", choices=["error", "fault", "cost"])
    parser.add_argument("stream", type=Path)
    parser.add_argument("--client", default="kafka-python", choices=["kafka-python", "confluent"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rate", type=int, default=100, help="records a second, for error and fault")
    parser.add_argument("--view", help="the view that breaks; by default the first")
    parser.add_argument("--records", type=int, default=2_000_000, help="for cost")
    parser.add_argument("--warm", type=int, default=200_000, help="for cost")
    parser.add_argument("--label-share", type=float, default=0.0001, help="for cost")
    arguments = parser.parse_args()
    with (gzip.open if arguments.stream.suffix == ".gz" else open)(arguments.stream, "rt") as file:
        rows = [json.loads(line) for line in file]
    with ExitStack() as stack:
        {"error": error, "fault": fault, "cost": cost}[arguments.measure](stack, rows, arguments)


if __name__ == "__main__":
    main()
