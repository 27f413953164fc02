"""Agent Framework: calls to chat clients that no transport sees, such as test and in-process ones."""

from typing import Any

from turntrace.adapter import Call, capturing
from turntrace.agents.reading import defined_outside, note_chunk, reply_to_fill, usage_of
from turntrace.model.calls import Reply, Request, RequestedTool, Usage
from turntrace.model.messages import Media, Message, Part, Prompt, Text, Thinking, ToolCall, ToolResult
from turntrace.records import Generation

may_be_off_the_wire = defined_outside("agent_framework_openai.", "agent_framework_anthropic.")


def start_call(call: Call) -> Generation:
    client, options = call.instance, call.arg("options") or {}
    name = options.get("model") or getattr(client, "model", None)
    request = Request(
        model=name if isinstance(name, str) else type(client).__name__,
        stream=bool(call.arg("stream")),
    )
    if capturing() and isinstance(messages := call.arg("messages"), list | tuple):
        instructions = options.get("instructions")
        system = [Message("system", [Text(instructions)])] if isinstance(instructions, str) else []
        request.prompt = Prompt.of(system + _neutral(messages))
    return Generation(fallback=True, api="agent-framework", request=request, reply=Reply())


def read_update(generation: Generation, update: Any) -> None:
    if (reply := reply_to_fill(generation)) is not None and not reply.first_content_ns:
        note_chunk(reply, any(each.text or each.type == "function_call" for each in update.contents))


def finish_call(generation: Generation, response: Any) -> None:
    if (reply := reply_to_fill(generation)) is None or not hasattr(response, "messages"):
        return
    reply.complete, reply.model, reply.id = True, response.model, response.response_id
    reply.finish_reasons = [response.finish_reason] if response.finish_reason else []
    reply.usage = _usage(response.usage_details or {})
    contents = [content for message in response.messages for content in message.contents]
    reply.tool_calls = [
        RequestedTool(each.name, each.call_id) for each in contents if each.type == "function_call"
    ]
    if capturing():
        reply.choices = [Message("assistant", _parts(contents))]


def _usage(details: dict[str, int | None]) -> Usage | None:
    kinds = ("input", "output", "cache_read_input", "cache_creation_input", "reasoning_output")
    return usage_of(*(details.get(f"{kind}_token_count") or 0 for kind in kinds))


def _neutral(messages: Any) -> list[Message]:
    return [
        Message(each.role if each.role in ("user", "assistant", "tool") else "system", _parts(each.contents))
        for each in messages
        if hasattr(each, "contents")
    ]


def _parts(contents: list[Any]) -> list[Part]:
    return [part for part in map(_part, contents) if part is not None]


def _part(content: Any) -> Part | None:
    match content.type:
        case "text":
            return Text(content.text or "")
        case "text_reasoning":
            return Thinking(content.text or "")
        case "function_call":
            return ToolCall(content.name, content.call_id, content.arguments)
        case "function_result":
            return ToolResult(content.call_id, content.result, is_error=bool(content.exception))
        case "data" | "uri":
            kind = (content.media_type or "").partition("/")[0]
            return Media(kind if kind in ("image", "audio", "video") else "file", content.media_type)
    return None
