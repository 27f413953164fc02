"""Agno: calls to models that no transport sees, such as test and in-process ones."""

from typing import Any

from turntrace.adapter import Call, ModelReader
from turntrace.agents.agno.runs import adopt
from turntrace.agents.reading import usage_of
from turntrace.model.messages import Message, Part, Prompt, Role, Text, Thinking, ToolCall, ToolResult

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
}


class AgnoCall(ModelReader):
    api = "agno"
    on_the_wire = tuple(f"agno.models.{name}." for name in ("openai", "anthropic", "google"))

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        adopt(call.kwargs.get("run_response"))
        self.deltas: list[Any] = []

    def model_name(self) -> object:
        return self.model.id

    def prompt(self) -> Prompt:
        return Prompt.of([_message(each) for each in self.call.kwargs["messages"]])

    def each(self, delta: Any) -> None:
        self.note_chunk(delta.content or delta.reasoning_content or delta.tool_calls)
        self.deltas.append(delta)

    def finish(self, response: Any) -> None:
        pieces, usage = self.deltas if response is None else [response], None
        counts = [piece.response_usage for piece in pieces if piece.response_usage]
        # Models differ on whether the input includes cached tokens, and on whether a stream's counts add up.
        if len(counts) == 1 and not (counts[0].cache_read_tokens or counts[0].cache_write_tokens):
            (count,) = counts
            usage = usage_of(count.input_tokens, count.output_tokens, reasoning=count.reasoning_tokens)
        thinking = "".join(piece.reasoning_content or "" for piece in pieces)
        text = "".join(piece.content for piece in pieces if isinstance(piece.content, str))
        calls = [call for piece in pieces for call in _tool_calls(piece)]
        self.answer([*_parts(thinking, text), *calls], usage)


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
