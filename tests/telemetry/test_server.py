import json
import socket
import subprocess
import sys
from contextlib import ExitStack
from http.client import HTTPConnection

import pytest

from streamcot.telemetry.recorder import Recorder
from streamcot.telemetry.server import MAX_CONNECTIONS, serving
from tests.telemetry.readings import reading


@pytest.fixture
def served():
    recorder = Recorder()
    with serving(recorder, "127.0.0.1", 0) as port:

        def ask(path, method="GET"):
            connection = HTTPConnection("127.0.0.1", port, timeout=120)
            connection.request(method, path)
            with connection.getresponse() as response:
                return response.status, response.read().decode()

        yield recorder, ask, port


def test_ready_only_while_serving_but_healthy_while_waiting(served):
    recorder, ask, _ = served
    assert ask("/readyz") == (503, "waiting: starting\n")
    assert {ask(path)[0] for path in ("/healthz", "/metrics", "/", "/status.json")} == {200}
    recorder.publish(reading())
    assert ask("/readyz?verbose") == (200, "ok\n")
    recorder.publish(reading(waiting="broker"))
    assert ask("/readyz") == (503, "waiting: broker\n")
    assert ask("/healthz") == (200, "ok\n")
    assert 'streamcot_waiting{cause="broker"} 1.0' in ask("/metrics")[1]
    assert json.loads(ask("/status.json")[1])["state"] == "waiting"


def test_a_loop_that_stopped_turning_is_unhealthy(served, monkeypatch):
    recorder, ask, _ = served
    recorder.publish(reading())
    monkeypatch.setattr("streamcot.telemetry.server.STUCK_SECONDS", -1)
    assert ask("/healthz") == (503, "stuck\n")


def test_the_port_is_read_only_and_serves_no_files(served):
    _, ask, _ = served
    assert {ask("/metrics", method)[0] for method in ("POST", "PUT", "DELETE")} == {501}
    assert ask("/page.html")[0] == 404


CRAMPED = """
import resource, sys
from streamcot.telemetry.recorder import Recorder
from streamcot.telemetry.server import MAX_CONNECTIONS, serving
resource.setrlimit(resource.RLIMIT_NOFILE, (2 * MAX_CONNECTIONS,) * 2)
with serving(Recorder(), "127.0.0.1", 0) as port:
    print(port, flush=True)
    sys.stdin.read()
    open(sys.executable, "rb").close()
"""


def test_idle_connections_use_up_neither_descriptors_nor_the_health_check():
    command = [sys.executable, "-c", CRAMPED]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process, ExitStack() as stack:
        address = "127.0.0.1", int(process.stdout.readline())
        for _ in range(4 * MAX_CONNECTIONS):
            stack.enter_context(socket.create_connection(address))
        probe = stack.enter_context(socket.create_connection(address, timeout=120))
        probe.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        assert b" 200 " in probe.recv(100)
        process.stdin.close()
        assert process.wait() == 0


def test_an_idle_connection_is_closed(served, monkeypatch):
    monkeypatch.setattr("streamcot.telemetry.server.Handler.timeout", 0.05)
    with socket.create_connection(("127.0.0.1", served[2]), timeout=120) as idle:
        assert idle.recv(1) == b""


def test_a_busy_port_is_an_error(served):
    with pytest.raises(OSError), serving(Recorder(), "127.0.0.1", served[2]):
        pass
