"""A worker's HTTP port: Prometheus metrics, liveness and readiness."""

import errno
import logging
import threading
import time
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest

from unskew.agents.health import Health
from unskew.agents.worker.metrics import WorkerMetrics
from unskew.schemas.errors import UnskewError
from unskew.schemas.settings import Settings

DEFAULT_PORTS = range(9464, 9464 + 256)


class Routes(BaseHTTPRequestHandler):
    timeout = 10

    def __init__(self, registry: CollectorRegistry, health: Health, stalled_s: float, *request: Any) -> None:
        self.registry, self.health, self.stalled_s = registry, health, stalled_s
        super().__init__(*request)

    def do_GET(self) -> None:
        # A worker that is restoring polls nothing, and restarting it would only begin the restore again.
        stalled = self.health.ready and time.monotonic() - self.health.beat > self.stalled_s
        match self.path.partition("?")[0]:
            case "/metrics":
                self.answer(HTTPStatus.OK, generate_latest(self.registry))
            case "/livez" | "/readyz" if stalled:
                self.answer(HTTPStatus.SERVICE_UNAVAILABLE, b"stalled\n")
            case "/readyz" if not self.health.ready:
                self.answer(HTTPStatus.SERVICE_UNAVAILABLE, b"joining the group or restoring\n")
            case "/livez" | "/readyz":
                self.answer(HTTPStatus.OK, b"ok\n")
            case _:
                self.answer(HTTPStatus.NOT_FOUND, b"The routes are /metrics, /livez and /readyz.\n")

    def answer(self, status: HTTPStatus, body: bytes) -> None:
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        """Probes and scrapes would drown the log."""


def start_monitor(settings: Settings, health: Health) -> ThreadingHTTPServer:
    """Serves from its own thread, so that it answers while a batch occupies the event loop."""
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(WorkerMetrics(health))
    host, port = settings.monitor.host, settings.monitor.port
    routes = partial(Routes, registry, health, settings.monitor.stalled_s)
    for candidate in [port] if port else DEFAULT_PORTS:
        try:
            server = ThreadingHTTPServer((host, candidate), routes)
        except OSError as error:
            if port or error.errno != errno.EADDRINUSE:
                problem = f"cannot serve metrics on {host}:{candidate}: {error.strerror}"
                raise UnskewError(f"{problem}; change monitor.host or monitor.port") from error
        else:
            threading.Thread(target=server.serve_forever, name="monitor", daemon=True).start()
            logging.getLogger("unskew").info("serving metrics", extra={"url": f"http://{host}:{candidate}/metrics"})
            return server
    raise UnskewError(f"every port from {DEFAULT_PORTS[0]} to {DEFAULT_PORTS[-1]} is busy; set monitor.port")
