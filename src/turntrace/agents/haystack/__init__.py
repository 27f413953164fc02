"""Haystack: tools, and where to patch. Its model calls are read at the wire."""

from typing import Any

from turntrace.adapter import (
    AS_LABELLED,
    Adapter,
    Call,
    Patch,
    compaction,
    current_state,
    enclosing,
    keep_output,
)
from turntrace.agents.haystack import runs
from turntrace.agents.pending_tools import PendingTools, tool_record
from turntrace.records import Run, Scope, Tool


def start_tool_calls(call: Call) -> Scope:
    requests = (request for message in call.arg("messages") for request in message.tool_calls)
    return Scope(state=PendingTools((_call_id(each), each.tool_name, each.arguments) for each in requests))


def _call_id(request: Any) -> str | None:
    """With the Responses API, `id` is the output item's."""
    call_id: str | None = (request.extra or {}).get("call_id") or request.id
    return call_id


def start_tool(call: Call) -> Tool | None:
    tool = call.instance
    # A loop around a bare generator is inferred from its requests, tools included.
    if enclosing(Run) is None:
        return None
    if (holder := current_state(runs.Holder)) and holder.owner is tool:
        return None  # `invoke_async` has come down to `invoke`.
    record = tool_record(tool.name, call.kwargs)
    record.state = runs.Holder(tool.name, getattr(tool, "_component", None), tool)
    return record


_PIPELINE = "haystack.core.pipeline.pipeline:Pipeline"
_ASYNC_PIPELINE = "haystack.core.pipeline.async_pipeline:AsyncPipeline"  # Part of Pipeline from Haystack 3.
_AGENTS = "haystack.components.agents.agent"
_INVOKER = "haystack.components.tools.tool_invoker:ToolInvoker"  # Gone in Haystack 3.

ADAPTER = Adapter(
    requires=["haystack-ai>=2.22"],
    origin=AS_LABELLED,  # A run narrows this when it fills in templates.
    patches=[
        Patch(f"{_PIPELINE}.run", runs.start_pipeline, runs.finish_pipeline),
        # `run_async` and `stream` come here.
        Patch(
            (f"{_PIPELINE}.run_async_generator", f"{_ASYNC_PIPELINE}.run_async_generator"),
            runs.start_pipeline,
            each=runs.finish_pipeline,
        ),
        *(
            Patch(target, runs.start_component, runs.finish_component, raised=runs.note_cause)
            for target in (
                f"{_PIPELINE}._run_component",
                (f"{_PIPELINE}._run_component_async", f"{_ASYNC_PIPELINE}._run_component_async"),
            )
        ),
        Patch(f"{_AGENTS}:Agent.run,run_async", runs.start_agent, runs.finish_agent),
        Patch((f"{_AGENTS}:_run_tool", f"{_INVOKER}.run"), start_tool_calls),
        Patch((f"{_AGENTS}:_run_tool_async", f"{_INVOKER}.run_async"), start_tool_calls),
        Patch(
            "haystack.tools.tool:Tool.invoke,invoke_async",
            start_tool,
            keep_output,
            raised=runs.note_cause,
            opaque=True,
            optional=True,
        ),
        compaction(
            "haystack.hooks.compaction.summarization:SummarizationCompactor.compact,compact_async",
            optional=True,
        ),
    ],
    pauses=["BreakpointException"],
)
