"""Agent Framework: calls to chat clients that no transport sees, such as test and in-process ones."""

from typing import Any

from turntrace.adapter import ModelReader
from turntrace.agents.reading import field, usage_of
from turntrace.model.messages import Message, Part, Prompt, Text, Thinking, ToolCall, ToolResult
from turntrace.wire.normalize import inline_media, role_of


class ChatClientCall(ModelReader):
    api = "agent-framework"
    on_the_wire = ("agent_framework_openai.", "agent_framework_anthropic.")

    def model_name(self) -> object:
        return field(self.call.arg("options"), "model") or super().model_name()

    def streams(self) -> bool:
        return bool(self.call.arg("stream"))

    def prompt(self) -> Prompt | None:
        messages, instructions = self.call.arg("messages"), field(self.call.arg("options"), "instructions")
        system = [Message("system", [Text(instructions)])] if isinstance(instructions, str) else []
        return Prompt.of(system + _neutral(messages)) if isinstance(messages, list | tuple) else None

    def each(self, update: Any) -> None:
        self.note_chunk(any(each.text or each.type == "function_call" for each in update.contents))

    def finish(self, response: Any) -> None:
        if not hasattr(response, "messages"):
            return
        self.reply.model, self.reply.id = response.model, response.response_id
        self.reply.finish_reasons = [response.finish_reason] if response.finish_reason else []
        kinds = ("input", "output", "cache_read_input", "cache_creation_input", "reasoning_output")
        usage = usage_of(*((response.usage_details or {}).get(f"{kind}_token_count") or 0 for kind in kinds))
        self.answer(_parts([each for message in response.messages for each in message.contents]), usage)


def _neutral(messages: Any) -> list[Message]:
    return [
        Message(role_of(each.role), _parts(each.contents)) for each in messages if hasattr(each, "contents")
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
            return inline_media(None, mime_type=content.media_type)
    return None
