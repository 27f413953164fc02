"""LangChain: calls to chat models that no transport sees, such as fake and in-process ones."""

from typing import Any

from turntrace.adapter import Call, Patch, capturing, current, discard
from turntrace.agents.langgraph.values import ids_of, labels_of
from turntrace.agents.reading import field, note_chunk, reply_to_fill, usage_of
from turntrace.model.calls import Reply, Request, RequestedTool, Usage
from turntrace.model.messages import Media, Message, Part, Prompt, Role, Text, Thinking, ToolCall, ToolResult
from turntrace.records import Generation, Identity

_ALWAYS_ON_THE_WIRE = ("langchain_openai.", "langchain_anthropic.")
_ROLES: dict[str, Role] = {
    **dict.fromkeys(("human", "user"), "user"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("ai", "assistant", "AIMessageChunk"), "assistant"),
}


def start_call(call: Call) -> Generation | None:
    model, streams = call.instance, "stream" in call.function.__name__
    ids = None
    if current() is None:  # No run carries the config's ids to this call.
        ids = ids_of(labels_of(call) if streams else field(call.arg("run_manager"), "metadata") or {})
        ids = None if ids == Identity() else ids
    if ids is None and type(model).__module__.startswith(_ALWAYS_ON_THE_WIRE):
        return None
    names = (getattr(model, key, None) for key in ("model_name", "model", "model_id"))
    name = next((each for each in names if isinstance(each, str)), type(model).__name__)
    return Generation(
        fallback=True,
        api="langchain",
        request=Request(model=name, stream=streams, offers_tools=bool(call.kwargs.get("tools"))),
        reply=Reply(),
        context=ids,
        state=(model, call.arg("input" if streams else "messages"), []),
    )


def read_chunk(generation: Generation, chunk: Any) -> None:
    if (reply := reply_to_fill(generation)) is not None:
        generation.state[2].append(chunk)
        note_chunk(reply, chunk.content or chunk.tool_calls)


def finish_call(generation: Generation, result: Any) -> None:
    if (reply := reply_to_fill(generation)) is None:
        return
    reply.complete = not isinstance(result, BaseException)
    model, given, chunks = generation.state
    request = generation.request
    # A stream that gave nothing may have refused its input.
    if capturing() and request is not None and (chunks or not request.stream):
        messages = model._convert_input(given).to_messages()
        request.prompt = Prompt.of([_message(each) for each in messages])
    if chunks:
        answers = [chunks[0] + chunks[1:] if chunks[1:] else chunks[0]]
    else:
        answers = [each.message for each in getattr(result, "generations", ())]
    if not answers:
        return
    calls = field(answers[0], "tool_calls") or ()
    reply.tool_calls = [RequestedTool(each["name"], each.get("id")) for each in calls]
    reply.usage = _usage(field(answers[0], "usage_metadata"))
    if capturing():
        reply.choices = [_message(each) for each in answers]


def note_cache_hit(call: Call) -> None:
    """No model was called, and the usage that comes with the answer was counted the first time."""
    if isinstance(generation := current(), Generation) and generation.fallback:
        discard(generation)


def _usage(usage: Any) -> Usage | None:
    if not usage:
        return None
    details = usage.get("input_token_details") or {}
    read, written = details.get("cache_read") or 0, details.get("cache_creation") or 0
    reasoning = (usage.get("output_token_details") or {}).get("reasoning") or 0
    return usage_of(usage["input_tokens"], usage["output_tokens"], read, written, reasoning)


def _message(message: Any) -> Message:
    role = _ROLES.get(getattr(message, "role", message.type))
    if role is None:
        failed = field(message, "status") == "error"
        return Message("tool", [ToolResult(field(message, "tool_call_id"), message.content, is_error=failed)])
    return Message(role, [part for block in message.content_blocks if (part := _part(block))])


def _part(block: dict[str, Any]) -> Part | None:
    match block["type"]:
        case "text":
            return Text(block["text"])
        case "reasoning":
            return Thinking(block.get("reasoning", ""))
        case "tool_call" | "tool_call_chunk":
            return ToolCall(block.get("name") or "", block.get("id"), block.get("args"))
        case "image" | "audio" | "video" | "file" as modality:
            return Media(modality, block.get("mime_type"), block.get("base64"), block.get("url"))
    return None


_MODEL = "langchain_core.language_models.chat_models:BaseChatModel"

MODEL_PATCHES = [
    *(
        Patch(f"{_MODEL}.{method}", start_call, finish_call, read_chunk, raised=finish_call)
        for method in ("_generate_with_cache", "_agenerate_with_cache", "stream", "astream")
    ),
    Patch(f"{_MODEL}._convert_cached_generations", note_cache_hit),
]
