"""A small trace to each destination, all at once and within a time limit."""

import secrets
import time
from functools import partial
from typing import NamedTuple

from turntrace.checks.secrecy import without_secrets
from turntrace.destinations import otlp
from turntrace.destinations.base import open_destination
from turntrace.destinations.delivery.client import RequestFailed
from turntrace.destinations.delivery.outcomes import Accepted, Failure, Uploader
from turntrace.model import keys
from turntrace.model.finished import Attributes, FinishedSpan, FlushReason
from turntrace.otlp.encoding import encode_spans
from turntrace.settings.destination_types import load
from turntrace.settings.load import resolve
from turntrace.settings.model import DestinationSettings, Settings
from turntrace.settings.sources import Sources
from turntrace.util import clock
from turntrace.util.diagnostics import guard
from turntrace.util.printable import safe
from turntrace.util.runtime import runtime
from turntrace.util.threads import start_thread
from turntrace.util.urls import origin_of

_GRACE = 0.5  # For a request that the deadline has just ended to say so.


class Result(NamedTuple):
    name: str
    verdict: str  # ok, FAILED or skipped
    detail: str

    def __str__(self) -> str:
        lines = (safe(line) for line in without_secrets(self.detail).split("\n"))
        return f"{self.name:14}{self.verdict:9}" + f"\n{'':23}".join(lines)


class CheckFailed(Exception):
    """Its text gives the kind of fault, then what happened and what to do."""


class Trial(NamedTuple):
    """What a destination's check is given."""

    destination: DestinationSettings
    settings: Settings
    spans: list[FinishedSpan]
    deadline: float

    @property
    def trace_id(self) -> str:
        return f"{self.spans[0].trace_id:032x}"

    def upload(self, uploader: Uploader) -> None:
        """Send the spans once, past the spool. Raise `CheckFailed` unless all are accepted."""
        uploader.client.deadline = self.deadline
        try:
            outcome = uploader.send(encode_spans(self.spans, self.settings), len(self.spans))
        except RequestFailed as failure:
            raise unreachable(failure, uploader.client.endpoint.url_setting) from None
        finally:
            uploader.client.close()
        if outcome != Accepted(0):
            raise CheckFailed(
                outcome.reason if isinstance(outcome, Failure) else "the server rejected the spans"
            )


def probe(timeout: float) -> list[Result]:
    sources = Sources(runtime.overrides)
    settings = resolve(sources)
    if not settings.enabled:
        return [Result("tracing", "FAILED", "it is switched off; `turntrace status` says by what")]
    deadline, trace = clock.now() + timeout, _trace(settings)
    late = f"no answer within {timeout:g} s"
    results = {each.name: Result(each.name, "FAILED", late) for each in settings.destinations}

    def attempt(to: DestinationSettings) -> None:
        if to.type.check is None:
            results[to.name] = Result(to.name, "skipped", "only the app itself can send to it")
            return
        with guard(f"testing {to.name}"):
            try:
                detail = load(to.type.check)(Trial(to, settings, trace, deadline))
                results[to.name] = Result(to.name, "ok", detail)
            except CheckFailed as fault:
                results[to.name] = Result(to.name, "FAILED", str(fault))

    # Daemon threads, since nothing can interrupt a name lookup.
    threads = [start_thread(partial(attempt, each), "turntrace-test") for each in settings.destinations]
    for thread in filter(None, threads):
        thread.join(deadline + _GRACE - clock.now())
    return [
        *(Result(kind, "FAILED", "its settings are faulty, as follows") for kind in sorted(sources.refused)),
        *(Result("settings", "warning", problem) for problem in sources.problems),
        *(results.values() or [Result("tracing", "FAILED", "TURNTRACE_DESTINATIONS is none")]),
    ]


def check_local(trial: Trial) -> str:
    to = trial.destination
    store = open_destination(to, trial.settings)
    for span in trial.spans:
        store.add(span)
    store.seal(FlushReason.FLUSH)
    if error := store.status().error:
        raise CheckFailed(f"{error}; set TURNTRACE_DIR to another folder")
    advice = (
        "\nno other destination is set; `turntrace setup` chooses one" if to.implicit and to.prints else ""
    )
    return f"stored; see `turntrace show {trial.trace_id[:8]}`{advice}"


def check_otlp(trial: Trial) -> str:
    endpoint = trial.destination.traces
    assert endpoint is not None
    trial.upload(otlp.SpanUploader(endpoint))
    return f"{origin_of(endpoint.url)} accepted trace {trial.trace_id}"


def unreachable(failure: RequestFailed, url_setting: str) -> CheckFailed:
    reason = str(failure)
    if "certificate" in reason:
        return CheckFailed(
            f"TLS fault: {reason}; if its authority is your own, name that file in REQUESTS_CA_BUNDLE"
        )
    if any(word in reason for word in ("SSL", "TLS", "WRONG_VERSION", "RECORD_LAYER", "UNEXPECTED_EOF")):
        return CheckFailed(f"TLS fault: {reason}; check whether {url_setting} should start with http://")
    if "in time" in reason:
        return CheckFailed(f"no answer: {reason}; check {url_setting} and any firewall")
    return CheckFailed(f"wrong host: {reason}; check {url_setting}")


def _trace(settings: Settings) -> list[FinishedSpan]:
    """Make a run with one tool. It has no model call, which would add to the backend's usage."""
    shared: Attributes = {keys.TRACE_NAME: "turntrace test", keys.OUTCOME: "ok"}
    if settings.environment:
        shared[keys.ENVIRONMENT] = settings.environment
    trace_id, run_id, now = secrets.randbits(128), secrets.randbits(63) + 1, time.time_ns()

    def span(operation: str, kind: str, name: str, depth: int) -> FinishedSpan:
        own = {keys.OPERATION: operation, keys.OBSERVATION_TYPE: kind, f"gen_ai.{kind}.name": name}
        return FinishedSpan(
            name=f"{operation} {name}",
            trace_id=trace_id,
            span_id=run_id + depth,
            parent_id=run_id if depth else 0,
            start_ns=now - (2 - depth) * 1_000_000,
            end_ns=now,
            attributes={**shared, **own},
            is_local_root=not depth,
        )

    return [
        span("execute_tool", "tool", "ping", depth=1),
        span("invoke_agent", "agent", "turntrace-test", depth=0),
    ]
