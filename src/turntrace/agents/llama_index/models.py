"""LlamaIndex: an agent's calls to models that no transport sees, such as test and in-process ones."""

from typing import Any

from turntrace.adapter import Call, capturing
from turntrace.model.calls import Reply, Request, RequestedTool
from turntrace.model.messages import Message, Part, Prompt, Role, Text, Thinking, ToolCall, ToolResult
from turntrace.records import Generation

_ON_THE_WIRE = tuple(f"llama_index.llms.{name}." for name in ("openai", "anthropic", "google_genai"))
_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "chatbot": "assistant",
    "model": "assistant",
}


def start_call(call: Call) -> Generation | None:
    model = call.instance.llm
    if type(model).__module__.startswith(_ON_THE_WIRE):
        return None
    name = vars(model).get("model") or vars(model).get("model_name")
    request = Request(
        model=name if isinstance(name, str) else type(model).__name__, stream=call.instance.streaming
    )
    if capturing():
        request.prompt = Prompt.of([_message(each) for each in call.arg("current_llm_input")])
    return Generation(fallback=True, api="llama-index", request=request, reply=Reply())


def finish_call(generation: Generation, response: Any) -> None:
    """A response has no field for usage: each model puts its own counts, or guesses, where it likes."""
    if (reply := generation.reply) is None or generation.silent:
        return
    parts = _parts(response.message)
    reply.complete = True
    reply.tool_calls = [RequestedTool(part.name, part.id) for part in parts if isinstance(part, ToolCall)]
    if capturing():
        reply.choices = [Message("assistant", parts)]


def _message(message: Any) -> Message:
    if (role := _ROLES.get(message.role.value)) is None:
        return Message("tool", [ToolResult(message.additional_kwargs.get("tool_call_id"), message.content)])
    return Message(role, _parts(message))


def _parts(message: Any) -> list[Part]:
    parts: list[Part] = []
    for block in message.blocks:
        if block.block_type == "text" and block.text:
            parts.append(Text(block.text))
        elif block.block_type == "thinking" and block.content:
            parts.append(Thinking(block.content))
        elif block.block_type == "tool_call":
            parts.append(ToolCall(block.tool_name, block.tool_call_id, block.tool_kwargs))
    return parts
