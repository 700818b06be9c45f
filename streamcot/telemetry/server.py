"""The read-only HTTP port: metrics, health checks, the page and its status."""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from socketserver import ThreadingTCPServer
from threading import Condition, Lock, Thread
from typing import Any

from prometheus_client import MetricsHandler

from streamcot.telemetry import report
from streamcot.telemetry.metrics import registry
from streamcot.telemetry.problems import STUCK_SECONDS
from streamcot.telemetry.recorder import Recorder
from streamcot.telemetry.status import status

MAX_CONNECTIONS = 64  # Each takes a thread and a file descriptor, of which a process often has 1,024.
IDLE_SECONDS = 10


class Server(ThreadingTCPServer):
    """At the limit, a new connection replaces the oldest idle one, so that idle clients cannot lock out a probe."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1024  # The kernel holds these, and they take no descriptor.

    def __init__(self, recorder: Recorder, title: str, host: str, port: int) -> None:
        self.recorder, self.title = recorder, title
        self.rendering = Lock()  # However many pages are open, they take one thread's turns from the loop.
        self.connections: dict[socket.socket, bool] = {}  # oldest first: whether it has made its request
        self._changed = Condition()
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), Handler.factory(registry(recorder)))

    def process_request(self, request: Any, client_address: Any) -> None:
        with self._changed:
            if len(self.connections) >= MAX_CONNECTIONS:
                with suppress(OSError):
                    min(self.connections, key=self.connections.__getitem__).shutdown(socket.SHUT_RDWR)
                self._changed.wait_for(lambda: len(self.connections) < MAX_CONNECTIONS)
            self.connections[request] = False
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        with self._changed:
            super().shutdown_request(request)
            self.connections.pop(request, None)
            self._changed.notify()


class Handler(MetricsHandler):
    server: Server
    timeout = IDLE_SECONDS

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        server, frame = self.server, self.server.recorder.frame
        server.connections[self.request] = True
        match self.path.partition("?")[0]:
            case "/metrics":
                super().do_GET()
            case "/healthz":
                self._check("stuck" if frame and time.time() - frame.time > STUCK_SECONDS else None)
            case "/readyz":
                cause = frame.reading.waiting if frame else "starting"
                self._check(cause and f"waiting: {cause}")
            case "/":
                with server.rendering:
                    page = report.page(status(server.recorder, server.title), polls=True)
                self._send(HTTPStatus.OK, page.encode(), "text/html")
            case "/status.json":
                with server.rendering:
                    body = report.encode(status(server.recorder, server.title))
                self._send(HTTPStatus.OK, body, "application/json")
            case _:
                self._send(HTTPStatus.NOT_FOUND, b"Try /, /status.json, /metrics, /healthz or /readyz.\n")

    def _check(self, trouble: str | None) -> None:
        self._send(HTTPStatus.SERVICE_UNAVAILABLE if trouble else HTTPStatus.OK, f"{trouble or 'ok'}\n".encode())

    def _send(self, code: HTTPStatus, body: bytes, kind: str = "text/plain") -> None:
        self.send_response(code)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def serving(recorder: Recorder, host: str, port: int, title: str = "streamcot") -> Iterator[int]:
    """Serve on a thread, and give the port. Raises OSError if it cannot be had."""
    with Server(recorder, title, host, port) as server:
        Thread(target=server.serve_forever, args=(0.1,), name="http", daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
