"""Run every benchmark in turn, on a machine that is otherwise idle.

    python benchmarks/all.py [FILE...] [--only NAME...]

The FILEs are JSON Lines in which every record carries its label. Without any, a generated stream stands in.
The benchmarks on Kafka start their own broker, and need Java and Maven.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from generated import Stream


def commands(files: list[Path]) -> dict[str, list[list]]:
    return {
        "speed": [["benchmarks/speed.py"]],
        "peers": [["benchmarks/peers.py", *files]],
        "ablation": [["benchmarks/ablation.py", *files]],
        "calibration": [["benchmarks/calibration.py", *files]],
        "papers": [["benchmarks/papers.py", *files]],
        "labels": [["benchmarks/labels.py", "--files", *files]],
        "late": [["benchmarks/late.py"]],
        "alarms": [["benchmarks/alarms.py", "--files", *files]],
        "memory": [["benchmarks/memory.py"]],
        "kafka": [["-m", "benchmarks.kafka"]],
        "fleet": [["-m", "benchmarks.fleet", case, files[0]] for case in ("error", "fault", "cost")],
        "bursts": [["-m", "benchmarks.bursts", case] for case in ("labels", "memory")],
        "chaos": [["-m", "benchmarks.chaos"]],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE")
    parser.add_argument("--only", nargs="+", choices=list(commands([Path()])))
    options, failed = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as directory:
        files = [file.absolute() for file in options.files] or [Path(directory, "generated.jsonl")]
        if not options.files:
            Stream(records=20_000, width=24, labelled=1).write(files[0])
        for name, runs in commands(files).items():
            for arguments in runs if name in (options.only or [name]) else []:
                print(f"\n## python {' '.join(map(str, arguments))}", flush=True)
                if subprocess.run([sys.executable, *arguments], cwd=Path(__file__).parents[1]).returncode:
                    failed.append(name)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
