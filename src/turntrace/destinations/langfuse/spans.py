"""Spans go to Langfuse by OTLP, unless a self-hosted server shows that only legacy ingestion works."""

import time
from collections.abc import Callable
from typing import Literal
from urllib.parse import urlsplit

from turntrace.destinations import otlp
from turntrace.destinations.delivery.outcomes import Accepted, Failure, Outcome, Undecided, Unwanted
from turntrace.destinations.delivery.spool import Folder
from turntrace.destinations.langfuse.api import ApiUploader
from turntrace.destinations.langfuse.legacy import events_of
from turntrace.model.finished import FinishedSpan
from turntrace.settings.model import Endpoint
from turntrace.util import clock, threads
from turntrace.util.clock import iso_time
from turntrace.util.diagnostics import warn_once

MAX_WAIT_SECONDS, MAX_EXIT_WAIT_SECONDS = 30.0, 3.0  # For a trace sent by OTLP to show up.
_HOUR_NS = 3600 * 10**9
_REMEMBERED_SECONDS = {"otlp": 30 * 86_400, "legacy": 86_400}


class Route:
    """Remembers whether a server takes spans by OTLP or legacy ingestion. `way` is None until known."""

    def __init__(self, base_url: str, folder: Folder) -> None:
        self.is_cloud = f".{urlsplit(base_url).hostname}".rstrip(".").endswith(".langfuse.com")
        self.way: str | None = "otlp" if self.is_cloud else None
        self._folder = folder
        noted = None if self.is_cloud else folder.noted("route")
        if noted and abs(time.time() - noted[1]) < _REMEMBERED_SECONDS.get(noted[0], 0):
            self.way = noted[0]
        self.is_remembered = self.way is not None

    def choose(self, way: Literal["otlp", "legacy"], remember: bool = True) -> None:
        self.way, self.is_remembered = way, False
        self._folder.note("route", way if remember else None)


class _RoutedUploader(ApiUploader, otlp.SpanUploader):
    def __init__(self, endpoint: Endpoint, base_url: str, route: Route) -> None:
        super().__init__(endpoint, base_url)
        self.route = route

    def _leave_legacy_if_new(self) -> Failure | None:
        """Choose OTLP on Langfuse 4, where a late trace means a slow worker, and a copy would count twice."""
        version = self.version()
        if isinstance(version, Failure):
            return version
        if version >= (4,):
            self.route.choose("otlp")
        return None

    def _has_legacy_api(self) -> bool | Failure:
        """Ask whether the server has the legacy API. One in `events_only` mode answers 404."""
        # Some servers refuse a list with no start, and on any it is the costlier query.
        response = self.call("GET", f"/traces?limit=1&fromTimestamp={iso_time(time.time_ns() - _HOUR_NS)}")
        failure = self.failure(response)
        return (
            failure if failure and failure.tries > 1 and response.status > 400 else "data" in response.json()
        )

    def _send_legacy(self, data: bytes) -> Outcome:
        outcome = self.ingest([event for span in _decoded(data) for event in events_of(span)])
        # The server may have been upgraded since, and then refuses every event.
        if outcome != Accepted(0) and self._has_legacy_api() is False:
            self.route.choose("otlp")
            return Undecided(0)
        return outcome


class RoutedSpanUploader(_RoutedUploader):
    def __init__(
        self, endpoint: Endpoint, base_url: str, route: Route, keep_copy: Callable[[bytes, int], None]
    ) -> None:
        super().__init__(endpoint, base_url, route)
        self._keep_copy, self._copied_bytes = keep_copy, 0

    def send(self, data: bytes, count: int) -> Outcome:
        if (
            self.route.way == "legacy"
            and self.route.is_remembered
            and (failed := self._leave_legacy_if_new())
        ):
            return failed
        if self.route.way == "legacy":
            return self._send_legacy(data)
        response = otlp.post(self.client, data)
        if response.status in (404, 405) and not self.route.is_cloud and self._has_legacy_api() is True:
            # Not remembered, since the next process learns it from one request.
            self.route.choose("legacy", remember=False)
            return self._send_legacy(data)
        outcome = self.judge(response)
        if isinstance(outcome, Accepted) and self.route.way != "otlp":
            self._copied_bytes += len(data)
            if self._copied_bytes <= (self.client.endpoint.max_fallback_bytes or self._copied_bytes):
                self._keep_copy(data, count)
            else:
                warn_once("langfuse: past PI_LANGFUSE_MAX_FALLBACK_TOTAL_BYTES, spans go only by OTLP")
        return outcome


class CopyUploader(_RoutedUploader):
    """Holds copies of what went by OTLP until the first trace shows up, and resends them if none does."""

    signal = "unconfirmed"
    essential = False
    _missing_since: float | None = None

    def send(self, data: bytes, count: int) -> Outcome:
        if self.route.way is None and (outcome := self._choose_route(data)):
            return outcome
        return self._send_legacy(data) if self.route.way == "legacy" else Unwanted()

    def _choose_route(self, data: bytes) -> Outcome | None:
        if self._missing_since is None:
            if (failure := self._leave_legacy_if_new()) or self.route.way:
                return failure
            legacy = self._has_legacy_api()
            if isinstance(legacy, Failure):
                return legacy
            if not legacy:
                self.route.choose("otlp")
                return None
            self._missing_since = clock.now()
        spans = _decoded(data)
        first = next((span for span in spans if not span.parent_id), spans[0])
        response = self.call("GET", f"/traces/{first.trace_id:032x}")
        waited = clock.now() - self._missing_since
        if response.status != 404:
            if (failure := self.failure(response)) is None:
                self.route.choose("otlp")
            return failure
        if waited < (MAX_EXIT_WAIT_SECONDS if self.exiting else MAX_WAIT_SECONDS):
            return Undecided(0.25 if self.exiting else 1.0)
        # A short wait is reason to send this data again, but not to decide for later processes.
        self.route.choose("legacy", remember=waited >= MAX_WAIT_SECONDS)
        return None


def _decoded(data: bytes) -> list[FinishedSpan]:
    with threads.importing:
        from turntrace.otlp.decoding import decode_spans
    return decode_spans(data)
