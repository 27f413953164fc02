"""Agno: tools, workflow steps and knowledge searches."""

from types import AsyncGeneratorType, GeneratorType
from typing import Any

from msgspec import Struct

from turntrace.adapter import Call, capturing, current, end, follow, start
from turntrace.records import Scope, Step, Tool


class _Execution(Struct):
    call: Any
    error_type: str = "tool_error"
    pieces: list[str] = []


def start_tool(call: Call) -> Tool:
    tool = _tool(call.instance)
    tool.state = _Execution(call.instance)
    return tool


def _tool(request: Any) -> Tool:
    return Tool(name=request.function.name, call_id=request.call_id, input=request.arguments)


def note_exception(call: Call) -> None:
    tool = current()
    if tool is not None and isinstance(tool.state, _Execution) and call.args:
        tool.state.error_type = type(call.args[0]).__name__


def finish_tool(tool: Tool, execution: Any) -> None:
    result = execution.result
    if execution.status == "failure":
        tool.fail(tool.state.error_type, execution.error)
        tool.output = execution.error
    elif isinstance(result, GeneratorType | AsyncGeneratorType):
        # A generator, such as a team's delegation, does its work later. The SDK reads it from either place.
        each = _read_piece if capturing() else None
        tool.state.call.result = execution.result = follow(tool, result, _join_pieces, each)
    else:
        tool.output = result.content if type(result).__name__ == "ToolResult" else result


def _read_piece(tool: Tool, item: Any) -> None:
    is_text_event = getattr(item, "event", None) in ("RunContent", "TeamRunContent")
    if isinstance(text := item.content if is_text_event else item, str):
        tool.state.pieces.append(text)


def _join_pieces(tool: Tool, _: None) -> None:
    tool.output = "".join(tool.state.pieces) or None


def start_choosing_tools(call: Call) -> Scope:
    messages = call.arg("messages")
    return Scope(state=(call.arg("assistant_message"), messages, len(messages)))


def finish_choosing_tools(scope: Scope, _: Any) -> None:
    """A call with an unknown name or unreadable arguments is answered at once, in a new message."""
    asking, messages, count = scope.state
    for answer in messages[count:]:
        asked = next(each["function"] for each in asking.tool_calls if each.get("id") == answer.tool_call_id)
        tool = Tool(name=asked["name"], call_id=answer.tool_call_id, input=asked.get("arguments"))
        tool.output = answer.content
        tool.fail("invalid_tool_call")
        end(start(tool))


def start_refused_tool(call: Call) -> Tool | None:
    """A failure that was not timed is a call that a human has refused."""
    if call.arg("success") or call.arg("timer") is not None:
        return None
    tool = _tool(call.arg("function_call"))
    tool.outcome = "cancelled"
    return tool


def start_step(call: Call) -> Step:
    given = call.arg("step_input")
    return Step(name=call.instance.name or "step", input=given.previous_step_content or given.input)


def finish_step(step: Step, item: Any) -> None:
    """A streamed step gives its output as its last item."""
    if type(item).__name__ != "StepOutput":
        return
    step.output = item.content
    if step.outcome != "paused":
        step.outcome = "ok"
        if not item.success:
            step.fail("step_error", item.error)


def start_search(call: Call) -> Step:
    owner = call.arg("agent") or call.arg("team")
    name = getattr(owner.knowledge_retriever, "__name__", None) or getattr(owner.knowledge, "name", None)
    return Step(kind="retriever", name=name or "knowledge", input=call.arg("query"))


def finish_search(step: Step, documents: Any) -> None:
    step.output = documents
