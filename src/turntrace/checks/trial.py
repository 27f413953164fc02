"""A small trace to each destination, all at once and within a time limit."""

import secrets
import threading
import time
from typing import NamedTuple
from urllib.parse import quote

from msgspec.structs import replace

from turntrace.checks import langfuse_check
from turntrace.checks.langfuse_check import Fault
from turntrace.checks.secrecy import without_secrets
from turntrace.destinations import clock, otlp
from turntrace.destinations.delivery.client import RequestFailed
from turntrace.destinations.delivery.connections import origin_of
from turntrace.destinations.delivery.outcomes import Accepted, Carrier, Failure
from turntrace.destinations.delivery.senders import folders_of
from turntrace.destinations.langfuse import spans as langfuse_spans
from turntrace.destinations.local import LocalDestination
from turntrace.model import keys
from turntrace.model.finished import Attributes, FinishedSpan, FlushReason
from turntrace.otlp.encoding import encode_spans
from turntrace.settings.load import resolve
from turntrace.settings.model import DestinationSettings, Settings
from turntrace.settings.sources import Sources
from turntrace.util.diagnostics import guard
from turntrace.util.printable import safe
from turntrace.util.runtime import runtime

_GRACE = 0.5  # For a request that the deadline has just ended to say so.


class Result(NamedTuple):
    name: str
    verdict: str  # ok, FAILED or skipped
    detail: str

    def __str__(self) -> str:
        lines = (safe(line) for line in without_secrets(self.detail).split("\n"))
        return f"{self.name:14}{self.verdict:9}" + f"\n{'':23}".join(lines)


def probe(timeout: float) -> list[Result]:
    sources = Sources(runtime.overrides)
    settings = resolve(sources, runtime.overrides)
    if not settings.enabled:
        return [Result("tracing", "FAILED", "it is switched off; `turntrace status` says by what")]
    deadline, trace = time.monotonic() + timeout, _trace(settings)
    late = f"no answer within {timeout:g} s"
    results = {each.name: Result(each.name, "FAILED", late) for each in settings.destinations}

    def attempt(destination: DestinationSettings) -> None:
        with guard(f"testing {destination.name}"):
            try:
                results[destination.name] = _send(trace, destination, settings, deadline)
            except Fault as fault:
                results[destination.name] = Result(destination.name, "FAILED", str(fault))

    # Daemon threads, since nothing can interrupt a name lookup.
    threads = [threading.Thread(target=attempt, args=(each,), daemon=True) for each in settings.destinations]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline + _GRACE - time.monotonic()))
    return [
        *(Result(kind, "FAILED", "its settings are faulty, as follows") for kind in sorted(sources.refused)),
        *(Result("settings", "warning", problem) for problem in sources.problems),
        *(results.values() or [Result("tracing", "FAILED", "TURNTRACE_DESTINATIONS is none")]),
    ]


def _send(trace: list[FinishedSpan], to: DestinationSettings, settings: Settings, deadline: float) -> Result:
    trace_id = f"{trace[0].trace_id:032x}"
    if to.kind == "local":
        store = LocalDestination(to, settings)
        for span in trace:
            store.add(span)
        store.seal(FlushReason.FLUSH)
        if error := store.status().error:
            raise Fault(f"{error}; set TURNTRACE_DIR to another folder")
        advice = (
            "\nno other destination is set; `turntrace setup` chooses one"
            if to.implicit and to.prints
            else ""
        )
        return Result(to.name, "ok", f"stored; see `turntrace show {trace_id[:8]}`{advice}")
    if to.traces is None:
        return Result(to.name, "skipped", "only the app itself can send to it")
    data = encode_spans(trace, settings)
    if to.kind != "langfuse":
        _deliver(otlp.SpanCarrier(to.traces), data, deadline)
        return Result(to.name, "ok", f"{origin_of(to.traces.url)} accepted trace {trace_id}")

    base = to.base_url or ""
    project = langfuse_check.project_of(to, deadline)
    route = langfuse_spans.Route(base, folders_of(to, settings.directory)["spans"])
    _deliver(langfuse_spans.SpanCarrier(to.traces, base, route, lambda *_: None), data, deadline)
    link = f"{base}/project/{quote(project.id, safe='')}/traces/{trace_id}"
    if not _appears(to, trace_id, deadline):
        raise Fault(f"accepted, but not readable in time; its worker may be down or behind\n{link}")
    return Result(to.name, "ok", f"sent to project {safe(project.name)} and read back\n{link}")


def _deliver(carrier: Carrier, data: bytes, deadline: float) -> None:
    carrier.client.deadline = clock.now() + deadline - time.monotonic()
    try:
        outcome = carrier.send(data)
    except RequestFailed as failure:
        raise langfuse_check.unreachable(failure, carrier.client.endpoint.url_setting) from None
    finally:
        carrier.client.close()
    if outcome != Accepted(0):
        raise Fault(outcome.reason if isinstance(outcome, Failure) else "the server rejected the spans")


def _appears(destination: DestinationSettings, trace_id: str, deadline: float) -> bool:
    route, pause = f"/v2/observations?traceId={trace_id}&limit=1", 0.25
    while True:
        answer = langfuse_check.get(destination, route, deadline)
        if answer.status == 200 and (answer.json().get("data") or answer.json().get("id") == trace_id):
            return True
        if answer.status == 404 and route.startswith("/v2/"):
            route = f"/traces/{trace_id}"  # Servers before version 4, and those in legacy write mode.
            continue
        if time.monotonic() + pause >= deadline:
            return False
        time.sleep(pause)
        pause = min(2 * pause, 3.0)  # Langfuse Cloud's free plan allows 30 such requests a minute.


def _trace(settings: Settings) -> list[FinishedSpan]:
    """A run with one tool. It has no model call, which would add to the backend's usage."""
    shared: Attributes = {keys.TRACE_NAME: "turntrace test", keys.OUTCOME: "ok"}
    if settings.environment:
        shared[keys.ENVIRONMENT] = settings.environment

    def attributes(operation: str, kind: str, name: str) -> Attributes:
        own = {
            keys.OPERATION: operation,
            keys.OBSERVATION_TYPE: kind,
            f"gen_ai.{kind}.name": name,
        }
        return {**shared, **own}

    now = time.time_ns()
    run = FinishedSpan(
        name="invoke_agent turntrace-test",
        trace_id=secrets.randbits(128),
        span_id=secrets.randbits(63) + 1,
        parent_id=0,
        start_ns=now - 2_000_000,
        end_ns=now,
        attributes=attributes("invoke_agent", "agent", "turntrace-test"),
        is_local_root=True,
    )
    tool = replace(
        run,
        name="execute_tool ping",
        span_id=run.span_id + 1,
        parent_id=run.span_id,
        start_ns=now - 1_000_000,
        attributes=attributes("execute_tool", "tool", "ping"),
        is_local_root=False,
    )
    return [tool, run]
