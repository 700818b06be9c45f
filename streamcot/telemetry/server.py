"""The read-only HTTP port: metrics, health checks and the page."""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from socketserver import ThreadingTCPServer
from threading import Thread

from prometheus_client import MetricsHandler

from streamcot.telemetry import report
from streamcot.telemetry.metrics import registry
from streamcot.telemetry.recorder import Recorder

STUCK_SECONDS = 300  # The loop turns every second or so, even through an outage.


class Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, recorder: Recorder, host: str, port: int) -> None:
        self.recorder = recorder
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), Handler.factory(registry(recorder)))


class Handler(MetricsHandler):
    server: Server
    timeout = 30  # A silent client must not hold a thread for good.

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        frame = self.server.recorder.frame
        match self.path.partition("?")[0]:
            case "/metrics":
                super().do_GET()
            case "/healthz":
                self._check("stuck" if frame and time.time() - frame.time > STUCK_SECONDS else None)
            case "/readyz":
                cause = frame.reading.waiting if frame else "starting"
                self._check(cause and f"waiting: {cause}")
            case "/":
                self._send(HTTPStatus.OK, report.render(self.server.recorder, "streamcot", live=True), "text/html")
            case "/plotly.js":
                self._send(HTTPStatus.OK, report.library(), "text/javascript", cache="max-age=86400")
            case _:
                self._send(HTTPStatus.NOT_FOUND, "Try /, /metrics, /healthz or /readyz.\n")

    def _check(self, trouble: str | None) -> None:
        self._send(HTTPStatus.SERVICE_UNAVAILABLE if trouble else HTTPStatus.OK, f"{trouble or 'ok'}\n")

    def _send(self, status: HTTPStatus, text: str, kind: str = "text/plain", cache: str = "no-store") -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", cache)
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def serving(recorder: Recorder, host: str, port: int) -> Iterator[int]:
    """Serve on a thread, and give the port. Raises OSError if it cannot be had."""
    with Server(recorder, host, port) as server:
        Thread(target=server.serve_forever, args=(0.1,), name="http", daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
