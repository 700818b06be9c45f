from http.client import HTTPConnection

import pytest

from streamcot.telemetry.recorder import Recorder
from streamcot.telemetry.server import serving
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
    assert {ask(path)[0] for path in ("/healthz", "/metrics", "/")} == {200}
    recorder.publish(reading())
    assert ask("/readyz?verbose") == (200, "ok\n")
    recorder.publish(reading(waiting="broker"))
    assert ask("/readyz") == (503, "waiting: broker\n")
    assert ask("/healthz") == (200, "ok\n")
    assert 'streamcot_waiting{cause="broker"} 1.0' in ask("/metrics")[1]
    assert "Waiting: broker" in ask("/")[1]


def test_a_loop_that_stopped_turning_is_unhealthy(served, monkeypatch):
    recorder, ask, _ = served
    recorder.publish(reading())
    monkeypatch.setattr("streamcot.telemetry.server.STUCK_SECONDS", -1)
    assert ask("/healthz") == (503, "stuck\n")


def test_the_port_is_read_only_and_serves_no_files(served):
    _, ask, _ = served
    assert {ask("/metrics", method)[0] for method in ("POST", "PUT", "DELETE")} == {501}
    assert ask("/page.html")[0] == 404


def test_a_busy_port_is_an_error(served):
    with pytest.raises(OSError), serving(Recorder(), "127.0.0.1", served[2]):
        pass
