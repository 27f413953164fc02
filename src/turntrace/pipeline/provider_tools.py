"""Gives a span to each tool that a provider ran inside a model call."""

from collections.abc import Iterator

from turntrace.model import keys
from turntrace.model.messages import Prompt, ToolCall, parts_in
from turntrace.pipeline.inferred_spans import derive
from turntrace.privacy import snapshot, tool_names
from turntrace.records import Generation, Tool

# How far back in a request's history to look for the call that a result answers.
MAX_EARLIER_ENTRIES = 50


def provider_tools_of(call: Generation) -> Iterator[Tool]:
    request, reply = call.request, call.reply
    assert request is not None and reply is not None
    if request.purpose == "compaction":
        return  # Its reply repeats items of earlier calls.
    for each in reply.provider_tools:
        result = each.result
        if result is None and call.outcome in (None, "ok") and (reply.paused or reply.tool_calls):
            continue  # It gets its span under the later call that brings its result.
        asked = each.call or _earlier_call(request.prompt or Prompt(), result.id if result else None)
        tool = Tool(name=asked.name, call_id=asked.id, run=call.run, parent=call, requested=call.requested)
        derive(tool, call, call.start_ns, call.start_ns)  # Providers do not say how long it took.
        tool.note(keys.TOOL_TYPE, "extension")
        if result is None:
            tool.outcome = "unknown"
        elif result.is_error:
            tool.fail("tool_error")
        if tool.settings.captured:
            tool.input = asked.arguments
            tool.input = snapshot.of_input(tool)
            tool.output = snapshot.of_output(tool, result.result) if result else None
        yield tool


def _earlier_call(prompt: Prompt, call_id: str | None) -> ToolCall:
    entries = reversed(prompt.history[-MAX_EARLIER_ENTRIES:])
    parts = (part for entry in entries for part in parts_in(prompt.read_entry(entry)))
    calls = (part for part in parts if isinstance(part, ToolCall) and part.id == call_id)
    return next(calls, ToolCall(tool_names.UNKNOWN, call_id))
