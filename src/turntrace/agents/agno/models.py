"""Agno: calls to models that no transport sees, such as test and in-process ones."""

from typing import Any

from turntrace.adapter import Call, ModelReader
from turntrace.agents.agno.runs import adopt
from turntrace.agents.reading import usage_of
from turntrace.agents.wire_messages import CHAT, parts_in, prompt_in
from turntrace.model.messages import Prompt


class AgnoCall(ModelReader):
    api = "agno"
    on_the_wire = tuple(f"agno.models.{name}." for name in ("openai", "anthropic", "google"))
    name_fields = ("id",)

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        adopt(call.kwargs.get("run_response"))
        self.deltas: list[Any] = []

    def prompt(self) -> Prompt:
        return prompt_in(CHAT, map(_fields, self.call.kwargs["messages"]))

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
        calls = [call for piece in pieces for call in piece.tool_calls or () if _is_whole(call)]
        message = {"role": "assistant", "reasoning": thinking, "content": text, "tool_calls": calls}
        self.answer(parts_in(CHAT, message), usage)


def _fields(message: Any) -> dict[str, Any]:
    names = ("role", "reasoning_content", "tool_calls", "tool_call_id")
    return {name: getattr(message, name) for name in names} | {"content": message.get_content_string()}


def _is_whole(tool_call: Any) -> bool:
    """Return False for a piece of a streamed tool call."""
    return isinstance(tool_call, dict) and bool(tool_call.get("function", {}).get("name"))
