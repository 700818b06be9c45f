"""`streamcot run` as a process, as an operator starts it."""

import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.servers.parts import free_port, wait_for


class Daemon:
    """Keeps its settings, state and log in `directory`. As a context manager, it is started and in the end killed."""

    def __init__(self, directory, wrapper=(), **settings):
        directory.mkdir(parents=True, exist_ok=True)
        self.port, self.state = free_port(), directory / "state"
        self._wrapper = wrapper  # a command that ends by becoming the daemon
        self._config, self._log = directory / "settings.yaml", directory / "daemon.log"
        self._config.write_text(yaml.safe_dump({"state": str(self.state), "port": self.port} | settings))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, failure, *_):
        self.kill()
        if failure:
            print(self.log())

    def start(self):
        with self._log.open("a") as log:
            command = [*self._wrapper, sys.executable, "-m", "streamcot", "run", self._config]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Send SIGTERM, and give the exit status."""
        self.process.terminate()
        return self.process.wait(120)

    def cpu_seconds(self):
        user, system = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def log(self):
        return self._log.read_text()

    def events(self):
        return [json.loads(line) for line in self.log().splitlines()]

    def get(self, path):
        """A page's text, or None if the answer is an error or there is none."""
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=30) as response:
                return response.read().decode()
        except OSError:
            return None

    def ready(self):
        assert self.process.poll() is None, self.log()
        return self.get("/readyz") is not None

    def metric(self, name, **labels):
        """The sum of a metric's series that have these labels."""
        assert self.process.poll() is None, self.log()
        lines = [line for line in (self.get("/metrics") or "").split("\n") if line.startswith(name)]  # Parsing is slow.
        families = text_string_to_metric_families("\n".join(lines))
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def wait_for(self, name, value, **labels):
        wait_for(lambda: self.metric(name, **labels) >= value, f"{name} to reach {value}")
