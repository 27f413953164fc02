"""CrewAI: tool calls, by function calling or written as text. Failures come back as results."""

import sys
from typing import Any

from turntrace.adapter import Call, current, reset_outcome
from turntrace.model.messages import ToolCall
from turntrace.records import Tool

# Releases without `ToolFailure` tell of these only in the result.
_FAILURES = {"Tool not found": "unknown_tool", "Error: Failed to parse tool arguments": "invalid_input"}


def requested(request: Any) -> ToolCall | None:
    """Return a tool call in any provider's shape, as the SDK reads it."""
    found = sys.modules["crewai.utilities.agent_utils"].extract_tool_call_info(request)
    if found is None:
        return None
    call_id, name, arguments = found
    if call_id == f"call_{id(request)}":  # The SDK made it up.
        call_id = getattr(getattr(request, "function_call", None), "id", None)
    return ToolCall(name, call_id, arguments)


def start_native(call: Call) -> Tool | None:
    if (name := call.kwargs.get("func_name")) is not None:
        return Tool(name=name, call_id=call.arg("call_id"), input=call.arg("func_args"))
    request = requested(call.arg("tool_call"))
    return None if request is None else Tool(name=request.name, call_id=request.id, input=request.arguments)


def finish_native(tool: Tool, outcome: Any) -> None:
    tool.output = result = outcome["result"] if isinstance(outcome, dict) else outcome.result
    if tool.outcome is not None or not isinstance(result, str):
        return
    if result.startswith("Tool execution blocked by hook."):
        tool.outcome = "cancelled"
    for opening, error_type in _FAILURES.items():
        if result.startswith(opening) and "crewai.tools.tool_failure" not in sys.modules:
            tool.fail(error_type, result)


def start_written(call: Call) -> Tool[Call] | None:
    if (tool := current()) and (first := tool.state_as(Call)) and first.instance is call.instance:
        reset_outcome(tool)  # The SDK is trying it again.
        return None
    request = call.arg("calling")
    if not hasattr(request, "tool_name"):
        return None
    # The SDK also runs a tool whose name is only much like the one that the model wrote.
    sanitized = sys.modules["crewai.utilities.string_utils"].sanitize_tool_name
    declared = sanitized(request.tool_name) in (sanitized(each.name) for each in call.instance.tools)
    return Tool(name=request.tool_name, input=request.arguments, state=call, declared=declared)


def finish_written(tool: Tool[Call], result: Any) -> None:
    tool.output = result
    _fail(tool, getattr(tool.state.instance, "last_failure", None))


def note_exception(call: Call) -> None:
    error = call.kwargs.get("error")
    if isinstance(tool := current(), Tool):
        tool.fail(type(error).__name__ if isinstance(error, BaseException) else "tool_error", str(error))


def note_unknown_tool(call: Call) -> None:
    if isinstance(tool := current(), Tool):
        tool.fail("unknown_tool")


def note_failure(call: Call) -> None:
    if isinstance(tool := current(), Tool):
        _fail(tool, call.arg("failure"))


def _fail(tool: Tool, failure: Any) -> None:
    if failure is not None and tool.outcome is None:
        tool.fail(failure.reason.value, failure.message)
