"""A real Schema Registry on loopback: Apicurio, through its Confluent-compatible interface."""

import json
import subprocess
import tarfile
import tempfile
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.servers.kafka import CACHE, INSTALL, LIGHT_JVM
from tests.servers.parts import free_port, require, unavailable, wait_for

VERSION = "2.3.1.Final"
NAME = f"apicurio-registry-app-{VERSION}"


def jar():
    """Maven fetches it once."""
    folder = CACHE / NAME
    if not folder.exists():
        CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as partial:
            goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy"
            artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
            command = [require("mvn", INSTALL), "-q", "-B", goal, artifact, f"-DoutputDirectory={partial}"]
            maven = subprocess.run(command, capture_output=True, text=True)
            if maven.returncode:
                unavailable(f"Maven could not fetch Apicurio from Maven Central: {maven.stdout[:300]}")
            with tarfile.open(Path(partial, f"{NAME}-all.tar.gz")) as archive:
                archive.extractall(Path(partial, NAME), filter="data")
            with suppress(OSError):  # Another test process was faster.
                Path(partial, NAME).rename(folder)
    return folder / f"{NAME}-runner.jar"


class Registry:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}/apis/ccompat/v6"

    def register(self, subject, schema, kind="AVRO", **more):
        """The five bytes that a message of this schema starts with."""
        body = {"schema": schema if isinstance(schema, str) else json.dumps(schema), "schemaType": kind, **more}
        return b"\0" + self._ask(f"subjects/{subject}/versions", json.dumps(body).encode())["id"].to_bytes(4)

    def answers(self):
        with suppress(OSError):
            return self._ask("subjects") is not None

    def _ask(self, path, body=None):
        request = urllib.request.Request(f"{self.url}/{path}", body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=120) as response:
            return json.load(response)


@contextmanager
def registry():
    port = free_port()
    options = ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}", "-Dquarkus.log.level=ERROR"]
    command = [require("java", INSTALL), *LIGHT_JVM, *options, "-jar", jar()]
    with tempfile.TemporaryDirectory() as directory, subprocess.Popen(command, cwd=directory) as process:
        try:
            running = Registry(port)
            wait_for(lambda: process.poll() is not None or running.answers(), "the registry")
            assert process.poll() is None, "the registry stopped"
            yield running
        finally:
            process.kill()
