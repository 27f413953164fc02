"""Agno: calls to models that no transport sees, such as test and in-process ones."""

from typing import Any

from turntrace.adapter import Call, capturing
from turntrace.agents.agno.runs import adopt
from turntrace.agents.reading import note_chunk, reply_to_fill, usage_of
from turntrace.model.calls import Reply, Request, RequestedTool
from turntrace.model.messages import Message, Part, Prompt, Role, Text, Thinking, ToolCall, ToolResult
from turntrace.records import Generation

_ON_THE_WIRE = tuple(f"agno.models.{name}." for name in ("openai", "anthropic", "google"))
_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
}


def start_call(call: Call) -> Generation | None:
    adopt(call.kwargs.get("run_response"))
    if type(call.instance).__module__.startswith(_ON_THE_WIRE):
        return None
    request = Request(model=call.instance.id, stream="stream" in call.function.__name__)
    if capturing():
        request.prompt = Prompt.of([_message(each) for each in call.kwargs["messages"]])
    return Generation(fallback=True, api="agno", request=request, reply=Reply(), state=[])


def read_delta(generation: Generation, delta: Any) -> None:
    if (reply := reply_to_fill(generation)) is not None:
        note_chunk(reply, delta.content or delta.reasoning_content or delta.tool_calls)
        generation.state.append(delta)


def finish_call(generation: Generation, response: Any) -> None:
    if (reply := reply_to_fill(generation)) is None:
        return
    pieces = generation.state if response is None else [response]
    calls = [call for piece in pieces for call in _tool_calls(piece)]
    reply.complete, reply.tool_calls = True, [RequestedTool(call.name, call.id) for call in calls]
    counts = [piece.response_usage for piece in pieces if piece.response_usage]
    # Models differ on whether cached tokens are part of the input, and on whether a stream's counts add up.
    if len(counts) == 1 and not (counts[0].cache_read_tokens or counts[0].cache_write_tokens):
        (count,) = counts
        reply.usage = usage_of(count.input_tokens, count.output_tokens, reasoning=count.reasoning_tokens)
    if capturing():
        thinking = "".join(piece.reasoning_content or "" for piece in pieces)
        text = "".join(piece.content for piece in pieces if isinstance(piece.content, str))
        reply.choices = [Message("assistant", [*_parts(thinking, text), *calls])]


def _message(message: Any) -> Message:
    if (role := _ROLES.get(message.role)) is None:
        return Message("tool", [ToolResult(message.tool_call_id, message.content)])
    return Message(
        role, [*_parts(message.reasoning_content, message.get_content_string()), *_tool_calls(message)]
    )


def _parts(thinking: str | None, text: str) -> list[Part]:
    return [part for part in (Thinking(thinking or ""), Text(text)) if part.text]


def _tool_calls(holder: Any) -> list[ToolCall]:
    return [
        ToolCall(call["function"]["name"], call.get("id"), call["function"].get("arguments"))
        for call in holder.tool_calls or ()
        if isinstance(call, dict) and call.get("function", {}).get("name")
    ]
