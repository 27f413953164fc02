"""What a request's `_meta` tells a server of the trace.

Any server learns the trace and span ids, and how far privacy is narrowed. Session, user, tags and trace
name go only to a server that the app itself starts with tracing.
"""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any
from weakref import WeakSet

from turntrace.adapter import Call, carrier_of, trace_from
from turntrace.records import Scope, Span, Trace

# Not `baggage`, which is the app's, which version 2 overwrites, and which servers pass on to others.
_BAGGAGE = "turntrace/baggage"
# For a call whose tracing the app has switched off. No request can switch a server off, but it can narrow it.
NO_CONTENT = {_BAGGAGE: "turntrace.capture=nothing"}
_LAUNCHERS = ("opentelemetry-instrument", "turntrace")
_SETTINGS = ("TURNTRACE_", "LANGFUSE_")

_streams_to_own_servers: WeakSet[Any] = WeakSet()
# For a server in this process: the open calls, by a `_meta` value that names them.
calls_in_flight: dict[str, Span] = {}


def start_server_process(call: Call) -> Scope | None:
    server = call.arg("server")
    launched = any(PurePath(word).stem in _LAUNCHERS for word in (server.command, *server.args))
    configured = any(name.startswith(_SETTINGS) for name in server.env or ())
    return Scope() if launched or configured else None


def note_own_server(scope: Scope, streams: tuple[Any, Any]) -> None:
    _streams_to_own_servers.add(streams[1])


def additions(tool: Span, session: Any, given: Mapping[str, Any]) -> dict[str, str]:
    """Return the entries to send beside those that the app has `given`."""
    carrier = carrier_of(tool)
    entries = {}
    in_our_trace = f"{tool.trace.id:032x}" in str(given.get("traceparent", carrier["traceparent"]))
    if in_our_trace:
        entries = {key: carrier[key] for key in ("traceparent", "tracestate")}
    stream = getattr(getattr(session, "_dispatcher", session), "_write_stream", None)
    baggage = carrier.get("baggage", "")
    if not (in_our_trace and stream in _streams_to_own_servers):
        baggage = next((each for each in baggage.split(",") if each.startswith("turntrace.capture=")), "")
    if baggage:
        entries[_BAGGAGE] = baggage
    return {key: value for key, value in entries.items() if key not in given}


def trace_in(meta: Mapping[str, Any]) -> Trace:
    """Return the caller's trace. Its id is 0 if `meta` names none."""
    text = {key: value for key, value in meta.items() if isinstance(value, str)}
    text["baggage"] = ",".join(filter(None, (text.get("baggage"), text.get(_BAGGAGE))))
    # The client's own OpenTelemetry span may have put itself between the tool and us.
    parent, state = text.get("traceparent", "").split("-"), text.get("tracestate", "")
    if len(parent) == 4 and state.startswith("turntrace="):
        parent[2] = state.partition(",")[0].removeprefix("turntrace=")
        text["traceparent"] = "-".join(parent)
    return trace_from(text)
