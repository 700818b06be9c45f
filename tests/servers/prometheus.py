"""A real Prometheus and a real Alertmanager on loopback."""

import json
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import yaml

from tests.servers.parts import free_port, require, wait_for

CONFIG = Path(__file__).parents[2] / "config" / "prometheus"


@dataclass
class Prometheus:
    address: str

    def query(self, expression: str) -> list[dict]:
        """The series of an instant query, each as {"metric": labels, "value": number}."""
        result = _get(f"http://{self.address}/api/v1/query?{urlencode({'query': expression})}")["data"]["result"]
        return [{"metric": series["metric"], "value": float(series["value"][1])} for series in result]

    def wait_for(self, expression: str) -> list[dict]:
        return wait_for(lambda: self.query(expression), f"Prometheus to find {expression}")


@dataclass
class Alertmanager:
    address: str

    def firing(self) -> list[dict]:
        return _get(f"http://{self.address}/api/v2/alerts")


@contextmanager
def prometheus(
    directory: Path, targets: Sequence[str], rules: Path | None = None, alertmanager: Alertmanager | None = None
) -> Iterator[Prometheus]:
    """Scrape the targets twice a second, as the job `streamcot`."""
    program = require("prometheus", "apt-get install prometheus")
    settings = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "scrape_configs": [{"job_name": "streamcot", "static_configs": [{"targets": list(targets)}]}],
        "rule_files": [str(rules)] if rules else [],
    }
    if alertmanager:
        settings["alerting"] = {"alertmanagers": [{"static_configs": [{"targets": [alertmanager.address]}]}]}
    with _running(program, directory / "prometheus", settings, "--storage.tsdb.path=data") as address:
        yield Prometheus(address)


@contextmanager
def alertmanager(directory: Path) -> Iterator[Alertmanager]:
    """Run with the routing that the project ships."""
    program = require("prometheus-alertmanager", "apt-get install prometheus-alertmanager")
    settings = yaml.safe_load((CONFIG / "alertmanager.yml").read_text())
    with _running(
        program, directory / "alertmanager", settings, "--storage.path=data", "--cluster.listen-address="
    ) as address:
        yield Alertmanager(address)


def promtool(*arguments: str | Path, text: str | None = None) -> None:
    program = require("promtool", "apt-get install prometheus")
    done = subprocess.run([program, *arguments], input=text, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def _running(program: str, home: Path, settings: dict, *flags: str) -> Iterator[str]:
    home.mkdir(parents=True)
    (home / "settings.yml").write_text(yaml.safe_dump(settings))
    address = f"127.0.0.1:{free_port()}"
    command = [program, "--config.file=settings.yml", f"--web.listen-address={address}", *flags]
    with (home / "log").open("w") as log, subprocess.Popen(command, cwd=home, stdout=log, stderr=log) as process:

        def ready() -> bool:
            assert process.poll() is None, (home / "log").read_text()
            with suppress(OSError), urlopen(f"http://{address}/-/ready", timeout=30):
                return True
            return False

        try:
            wait_for(ready, f"{home.name} to start")
            yield address
        finally:
            process.kill()


def _get(url: str):
    with urlopen(url, timeout=30) as response:
        return json.load(response)
