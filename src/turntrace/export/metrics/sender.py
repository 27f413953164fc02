"""Sends the metrics from a thread of their own, so that nobody waits longer than they chose to."""

import os
import threading
from contextlib import suppress
from http import HTTPStatus
from math import inf
from queue import Empty, Queue, SimpleQueue
from typing import Any

import requests
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from turntrace.diagnostics import guard, warn_once
from turntrace.export.threads import leave_signals_to_the_app, threads_are_real
from turntrace.settings.model import Endpoint

_DEFAULT_INTERVAL = 60.0
_RETRY = Retry(
    total=2,
    connect=0,
    read=0,
    allowed_methods=None,
    status_forcelist=(429, 502, 503, 504),
    backoff_factor=0.25,
    respect_retry_after_header=False,
    raise_on_status=False,
)


class _Session(requests.Session):
    """Holds the stock exporter to our settings, and keeps failures from it.

    Left alone it adds headers from the environment, whichever URL they were meant for, takes a
    redirect for success, and logs each of its retries.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__()
        self._endpoint = endpoint
        self.time_limit = endpoint.timeout
        for scheme in ("http://", "https://"):
            self.mount(scheme, HTTPAdapter(max_retries=_RETRY))

    def request(self, method: Any, url: Any, *args: Any, **options: Any) -> requests.Response:
        endpoint = self._endpoint
        self.headers.clear()
        headers = {**endpoint.headers, "Content-Type": "application/x-protobuf"}
        if endpoint.compression != "none":
            headers["Content-Encoding"] = endpoint.compression
        own, key = endpoint.client_certificate, endpoint.client_key
        try:
            with super().request(
                "POST",
                endpoint.url,
                data=options["data"],
                headers=headers,
                # Any `auth` stops requests from sending a password out of ~/.netrc.
                auth=lambda request: request,
                timeout=self.time_limit,
                allow_redirects=False,
                stream=True,
                verify=endpoint.certificate or True,
                cert=(own, key) if own and key else own,
            ) as answer:
                if answer.status_code >= 300:
                    complain(endpoint, f"HTTP {answer.status_code}", answer.status_code in (401, 403))
        except (OSError, ValueError) as error:
            complain(endpoint, type(error).__name__)
        self.close()  # Exports are too far apart for a connection to last.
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
        # An event to set after the next export, or None to make that export the last.
        # Only a SimpleQueue is safe in a finalizer, but waiting on one stops every greenlet.
        self._requests: SimpleQueue[threading.Event | None] | Queue[threading.Event | None]
        self._requests = SimpleQueue() if threads_are_real() else Queue()
        self._thread = threading.Thread(target=self._run, name="turntrace-metrics", daemon=True)

    def start(self) -> None:
        with suppress(RuntimeError):  # The interpreter is exiting.
            self._thread.start()

    def stop(self) -> None:
        self._requests.put(None)

    def flush(self, timeout: float, exiting: bool) -> None:
        if self._thread.is_alive():
            done = threading.Event()
            self._requests.put(done)
            if not done.wait(timeout) and exiting:
                complain(self._endpoint, "no answer before exit")
        elif timeout > 0:
            self._session.time_limit = min(timeout, self._endpoint.timeout)
            self._export()

    def _run(self) -> None:
        leave_signals_to_the_app()
        interval = _interval()
        waiting: list[threading.Event | None] = []
        while None not in waiting:
            waiting = []
            with suppress(Empty):
                waiting.append(self._requests.get(timeout=interval))
                while True:
                    waiting.append(self._requests.get_nowait())
            self._export()
            for done in filter(None, waiting):
                done.set()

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
