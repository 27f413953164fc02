"""Spans for the local store, as the pipeline would make them."""

import itertools
import json
import time

from turntrace.destinations.local import LocalDestination
from turntrace.model.finished import FinishedSpan, FlushReason
from turntrace.settings.load import load_settings

_ids = itertools.count(1)
_TYPES = {"invoke_agent": "agent", "chat": "generation", "execute_tool": "tool"}
_SUBJECTS = {"agent": "gen_ai.agent.name", "generation": "gen_ai.request.model", "tool": "gen_ai.tool.name"}
_SHORT = {
    "input": "gen_ai.usage.input_tokens",
    "output": "gen_ai.usage.output_tokens",
    "cached": "gen_ai.usage.cache_read.input_tokens",
    "written": "gen_ai.usage.cache_write.input_tokens",
    "reasoning": "gen_ai.usage.reasoning.output_tokens",
    "cost": "gen_ai.usage.cost",
    "saving": "turntrace.usage.cache_saving",
    "amounts": "langfuse.observation.cost_details",
    "premium": "turntrace.usage.cache_write_premium",
    "partial": "turntrace.usage.partial",
    "excludes": "turntrace.cost.excludes",
    "reasons": "gen_ai.response.finish_reasons",
    "first": "turntrace.time_to_first_token",
    "session": "session.id",
    "agent": "gen_ai.agent.name",
    "prompt": "gen_ai.input.messages",
    "answer": "gen_ai.output.messages",
    "system": "gen_ai.system_instructions",
    "result": "gen_ai.tool.call.result",
    "user": "user.id",
    "tenant": "turntrace.tenant",
    "release": "langfuse.release",
    "plan": "langfuse.trace.metadata.Plan",
    "findings": "turntrace.findings",
    "miss": "turntrace.cache.miss",
    "miss_at": "turntrace.cache.miss_at",
    "miss_cost": "turntrace.cache.miss_cost",
    "missed": "turntrace.cache.missed_tokens",
    "earlier": "turntrace.cache.earlier_call",
    "added_by": "turntrace.context.added_by",
    "added": "turntrace.context.added_tokens",
    "request_bytes": "turntrace.request.bytes",
    "offered": "turntrace.request.tools",
    "requested": "turntrace.response.tools",
}


def span(name, parent=None, start=0.0, seconds=1.0, *, age=60, error=None, **facts):
    """`start` is in seconds after the parent's start. A root started `age` seconds ago."""
    operation, _, subject = name.partition(" ")
    kind = _TYPES[operation]
    start_ns = (parent.start_ns if parent else time.time_ns() - int(age * 1e9)) + int(start * 1e9)
    attributes = {"langfuse.observation.type": kind, _SUBJECTS[kind]: subject}
    if parent and "session.id" in parent.attributes:
        attributes["session.id"] = parent.attributes["session.id"]
    attributes |= (
        {"turntrace.outcome": "error", "error.type": error} if error else {"turntrace.outcome": "ok"}
    )
    return FinishedSpan(
        name=name,
        trace_id=parent.trace_id if parent else next(_ids) * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128,
        span_id=next(_ids),
        parent_id=parent.span_id if parent else 0,
        start_ns=start_ns,
        end_ns=start_ns + int(seconds * 1e9),
        attributes=attributes | {_SHORT[key]: value for key, value in facts.items()},
        failed=bool(error),
        status_message=error or "",
        is_local_root=parent is None,
    )


def said(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def store(*batches):
    """Write each list of spans as one batch of one process."""
    settings = load_settings({"destinations": "local"})
    destination = LocalDestination(settings.destinations[0], settings)
    for batch in batches:
        for each in batch:
            destination.add(each)
        destination.seal(FlushReason.DUE)
    return destination


def trip(age=60, session="s1"):
    """A run of four seconds with two model calls and a failed tool, in the order in which they end."""
    run = span("invoke_agent planner", seconds=4, age=age, session=session)
    figures = {"input": 1500, "cached": 1000, "written": 200, "output": 90, "reasoning": 40}
    first = span("chat gpt-5", run, 0, 2, first=1.0, cost=0.02, saving=0.005, agent="planner", **figures)
    tool = span("execute_tool search", first, 2, 1, error="TimeoutError")
    return [first, tool, span("chat local-llama", run, 3, 1, input=10, output=5, agent="planner"), run]


def hex_id(spans):
    return f"{spans[0].trace_id:032x}"
