"""What a request's `_meta` tells a server of the trace.

Any server learns the trace and span ids, and how far privacy is narrowed. Session, user, tenant, tags and
trace name go only to a server that the app itself starts with tracing.
"""

import os
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any
from weakref import WeakSet

import msgspec

from turntrace.adapter import Call, carrier_of, suppress, tenant_here, trace_from
from turntrace.records import Identity, Scope, Span, Trace

# Not `baggage`, which is the app's, which version 2 overwrites, and which servers pass on to others.
_BAGGAGE = "turntrace/baggage"
# A tenant decides where data goes, so a server believes it only with the key that it was started with.
_TENANT, _KEY_VARIABLE = "turntrace/tenant", "TURNTRACE_MCP_CLIENT_KEY"
_key = os.urandom(16).hex()
_LAUNCHERS = ("opentelemetry-instrument", "turntrace")
_SETTINGS = ("TURNTRACE_", "LANGFUSE_")

_streams_to_own_servers: WeakSet[Any] = WeakSet()
# For a server in this process: the open calls, by a `_meta` value that names them.
calls_in_flight: dict[str, Span] = {}


def start_server_process(call: Call) -> Scope | None:
    server = call.arg("server")
    launched = any(PurePath(word).stem in _LAUNCHERS for word in (server.command, *server.args))
    configured = any(name.startswith(_SETTINGS) for name in server.env or ())
    if not (launched or configured):
        return None
    call.replace("server", server.model_copy(update={"env": {**(server.env or {}), _KEY_VARIABLE: _key}}))
    return Scope()


def note_own_server(scope: Scope, streams: tuple[Any, Any]) -> None:
    _streams_to_own_servers.add(streams[1])


def additions(tool: Span, session: Any, given: Mapping[str, Any]) -> dict[str, str]:
    """Return the entries to send beside those that the app has `given`."""
    carrier = carrier_of(tool)
    entries = {}
    in_our_trace = f"{tool.trace.id:032x}" in str(given.get("traceparent", carrier["traceparent"]))
    if in_our_trace:
        entries = {key: carrier[key] for key in ("traceparent", "tracestate")}
    baggage = carrier.get("baggage", "")
    if not (in_our_trace and _is_own_server(session)):
        baggage = next((each for each in baggage.split(",") if each.startswith("turntrace.capture=")), "")
    if baggage:
        entries[_BAGGAGE] = baggage
    return {key: value for key, value in entries.items() if key not in given} | _tenant_for(session)


def without_content(session: Any) -> dict[str, str]:
    """Return the entries for a call whose tracing is off. No request can switch a server off."""
    return {_BAGGAGE: "turntrace.capture=nothing"} | _tenant_for(session)


def _is_own_server(session: Any) -> bool:
    return getattr(getattr(session, "_dispatcher", session), "_write_stream", None) in _streams_to_own_servers


def _tenant_for(session: Any) -> dict[str, str]:
    if not _is_own_server(session) or not (owner := tenant_here()).tenant:
        return {}
    return {_TENANT: msgspec.json.encode((_key, owner.tenant, owner.tenant_is_routed)).decode()}


def _tenant_in(meta: Mapping[str, str]) -> Identity:
    with suppress(KeyError, ValueError):
        key, tenant, is_routed = msgspec.json.decode(meta[_TENANT], type=tuple[str, str, bool])
        if key == os.environ[_KEY_VARIABLE]:
            return Identity(tenant=tenant, tenant_is_routed=is_routed)
    return Identity()


def trace_in(meta: Mapping[str, Any]) -> Trace:
    """Return the caller's trace. Its id is 0 if `meta` names none."""
    text = {key: value for key, value in meta.items() if isinstance(value, str)}
    text["baggage"] = ",".join(filter(None, (text.get("baggage"), text.get(_BAGGAGE))))
    # The client's own OpenTelemetry span may have put itself between the tool and us.
    parent, state = text.get("traceparent", "").split("-"), text.get("tracestate", "")
    if len(parent) == 4 and state.startswith("turntrace="):
        parent[2] = state.partition(",")[0].removeprefix("turntrace=")
        text["traceparent"] = "-".join(parent)
    trace = trace_from(text)
    trace.inherited = _tenant_in(text).over(trace.inherited)
    return trace
