"""Sends the metrics from a thread of their own, so that nobody waits longer than they chose to."""

import os
import time
from _queue import SimpleQueue
from contextlib import closing, suppress
from http import HTTPStatus
from math import inf
from queue import Empty, Queue
from typing import Any

import requests
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

from turntrace.destinations import clock
from turntrace.destinations.delivery.client import Client, RequestFailed
from turntrace.destinations.delivery.connections import prepare
from turntrace.settings.model import Endpoint
from turntrace.util import threads
from turntrace.util.diagnostics import guard, warn_once

_DEFAULT_INTERVAL = 60.0
_RETRY_PAUSES = (0.0, 0.5)
_RETRY_STATUSES = (429, 502, 503, 504)


class _Session(requests.Session):
    """Sends the stock exporter's requests through our own client, and keeps failures from it.

    Left alone it adds headers from the environment, whichever URL they were meant for, takes a
    redirect for success, and logs each of its retries.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__()
        prepare(endpoint)
        self.client = Client(endpoint)

    def request(self, method: Any, url: Any, *args: Any, **options: Any) -> requests.Response:
        endpoint = self.client.endpoint
        headers = {"Content-Type": "application/x-protobuf"}
        if endpoint.compression != "none":
            headers["Content-Encoding"] = endpoint.compression
        try:
            with closing(self.client):  # Exports are too far apart for a connection to last.
                for pause in (*_RETRY_PAUSES, None):
                    status = self.client.request("POST", endpoint.url, options["data"], headers).status
                    if pause is None or status not in _RETRY_STATUSES:
                        break
                    time.sleep(pause)
            if status >= 300:
                complain(endpoint, f"HTTP {status}", status in (401, 403))
        except RequestFailed as error:
            complain(endpoint, str(error))
        accepted = requests.Response()
        accepted.status_code = HTTPStatus.OK
        return accepted


def complain(endpoint: Endpoint, cause: str, credentials: bool = False) -> None:
    setting = endpoint.credentials_setting if credentials else endpoint.url_setting
    advice = f"; check {setting}" if setting else ""
    warn_once(f"metrics were not delivered ({cause}){advice}", key="metrics were not delivered")


class Sender:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._session = _Session(endpoint)
        exporter = OTLPMetricExporter(
            endpoint.url,
            timeout=endpoint.timeout,
            compression=Compression(endpoint.compression),
            session=self._session,
        )
        # With no interval the reader starts no thread, and does nothing in a forked child.
        self.reader = PeriodicExportingMetricReader(exporter, inf, export_timeout_millis=30_000)
        # A lock to release after the next export, or None to make that export the last.
        # Only a SimpleQueue is safe in a finalizer, but waiting on one stops every greenlet.
        self._requests: Any = SimpleQueue() if threads.uses_system_threads() else Queue()
        self._running = False

    def start(self) -> None:
        self._running = threads.pool.start(self._run)

    def stop(self) -> None:
        self._requests.put(None)

    def flush(self, timeout: float, exiting: bool) -> None:
        if self._running:
            done = threads.new_lock()
            done.acquire()
            self._requests.put(done)
            if not threads.acquire(done, timeout) and exiting:
                complain(self._endpoint, "no answer before exit")
        elif timeout > 0:
            self._session.client.deadline = clock.now() + timeout
            self._export()

    def _run(self) -> None:
        interval = _interval()
        waiting: list[Any] = []
        while None not in waiting:
            waiting = []
            with suppress(Empty):
                waiting.append(self._requests.get(timeout=interval))
                while True:
                    waiting.append(self._requests.get_nowait())
            self._export()
            for done in filter(None, waiting):
                done.release()
        self._running = False

    def _export(self) -> None:
        with guard("exporting metrics"):
            self.reader.collect()


def _interval() -> float:
    text = os.environ.get("OTEL_METRIC_EXPORT_INTERVAL", "").strip()
    with suppress(ValueError):
        if float(text) > 0:
            return min(max(float(text) / 1000, 0.05), 86400)
    if text:
        warn_once("OTEL_METRIC_EXPORT_INTERVAL must be a number of milliseconds above 0; using 60000")
    return _DEFAULT_INTERVAL
