"""The serving side: a tool's work goes under the caller's span, or under one of its own if there is none."""

from typing import Any

from turntrace.adapter import Call, current
from turntrace.agents.mcp import meta
from turntrace.agents.mcp.results import CALL, METHOD_KEY, field, note_result
from turntrace.records import Scope, Span, Tool

# The `_meta` entries by which a caller in this process names its span.
_KEYS = ("tracestate", "claudecode/toolUseId")


def start_request(call: Call) -> Span | None:
    request = call.arg("req")  # Version 1's. Version 2 has the method and its parameters apart.
    if (field(request, "method") or call.arg("method")) != CALL:
        return None
    params = field(request, "params") or call.arg("params")
    entries = field(params, "_meta") if request is None else dict(params.meta or ())
    entries = entries if isinstance(entries, dict) else {}
    for key in _KEYS:
        if caller := meta.calls_in_flight.get(str(entries.get(key))):
            return Scope(parent=caller)
    trace = meta.trace_in(entries)
    parent = Scope(trace=trace) if trace.parent_id else None
    if trace.parent_is_ours:
        trace.under_tool = True
        return Scope(parent=parent)
    return Tool(
        name=str(field(params, "name")),
        input=field(params, "arguments"),
        attributes={METHOD_KEY: CALL},
        parent=parent,
        context=None if parent else trace.inherited,
        state=call,
    )


def _responder(span: Span) -> Any:
    """Return version 1's `RequestResponder` for the request that `span` serves."""
    return (call := span.state_as(Call)) and call.arg("message")


def finish_request(span: Span, result: Any) -> None:
    if isinstance(span, Tool) and result is not None:
        note_result(span, result)
    elif field(_responder(span), "cancelled"):
        span.outcome = "cancelled"


def note_response(call: Call) -> None:
    tool, response = current(), call.arg("response")
    if not isinstance(tool, Tool) or _responder(tool) is not call.instance:
        return
    if hasattr(response, "root"):
        note_result(tool, response.root)
    else:
        tool.fail("McpError", response.message)
