"""Cleaned content as each backend reads it: OpenTelemetry's GenAI JSON, and the chat that Langfuse draws.

The `messages` functions give JSON without the outer brackets, so that cached pieces can be joined.
"""

import base64
import hashlib
from typing import Any

import msgspec

from turntrace.model import keys
from turntrace.model.finished import Encoded, MediaUpload
from turntrace.model.messages import (
    Media,
    Message,
    Summary,
    Text,
    Thinking,
    ToolCall,
    ToolDefinition,
    ToolResult,
    parts_in,
    text_in,
)
from turntrace.privacy.cutting import MARK
from turntrace.privacy.media import Image


def array(pieces: list[bytes], opening: bytes = b"[", closing: bytes = b"]") -> bytes:
    pieces = pieces.copy() or [b""]  # The brackets go on the pieces, as the whole is costly to copy.
    pieces[0] = opening + pieces[0]
    pieces[-1] += closing
    return b",".join(pieces)


def media_token(upload: MediaUpload) -> str:
    media_id = base64.urlsafe_b64encode(hashlib.sha256(upload.data).digest())[:22].decode()
    return f"@@@langfuseMedia:type={upload.mime_type}|id={media_id}|source=bytes@@@"


class Shape:
    def __init__(self) -> None:
        self._encode = msgspec.json.Encoder(enc_hook=self.image).encode

    def image(self, image: Image) -> str:
        raise NotImplementedError

    def text_of(self, value: Any) -> str:
        """Encode a value as JSON. Text stays as it is, unless it would pass for broken JSON."""
        if isinstance(value, Image):
            return self.image(value)
        is_cut_json = isinstance(value, str) and value[:1] in "{[" and MARK in value
        return value if isinstance(value, str) and not is_cut_json else self._encode(value).decode()

    def messages(self, messages: list[Message]) -> bytes:
        return self._items(self._chat(messages))

    def _chat(self, messages: list[Message]) -> list[dict[str, Any]]:
        raise NotImplementedError

    def _items(self, items: list[Any]) -> bytes:
        return self._encode(items)[1:-1]


class GenAi(Shape):
    raw_keys = ("turntrace.raw.request", "turntrace.raw.response")
    tool_keys = (keys.TOOL_ARGUMENTS, keys.TOOL_RESULT)

    def image(self, image: Image) -> str:
        return f"data:{image.upload.mime_type};base64,{image.base64}"

    def _chat(self, messages: list[Message], unstated_reason: str | None = None) -> list[dict[str, Any]]:
        encoded: list[dict[str, Any]] = []
        for message in messages:
            role = message.role
            if role == "user" and {ToolResult}.issuperset(map(type, message.parts)):
                role = "tool"
            encoded.append({"role": role, "parts": self._parts(message.parts)})
            if unstated_reason is not None:
                encoded[-1]["finish_reason"] = message.finish_reason or unstated_reason
        return encoded

    def instructions(self, messages: list[Message]) -> bytes:
        return self._items(self._parts(parts_in(messages)))

    def tools(self, tools: list[ToolDefinition]) -> bytes:
        return self._items([{"type": tool.type, **_function(tool)} for tool in tools])

    def request(self, system: list[bytes], history: list[bytes], tools: bytes) -> Encoded:
        found = {
            keys.SYSTEM_INSTRUCTIONS: system,
            keys.INPUT_MESSAGES: history,
            keys.TOOL_DEFINITIONS: [tools] if tools else [],
        }
        return {key: array(pieces) for key, pieces in found.items() if pieces}

    def reply(self, messages: list[Message]) -> Encoded:
        return {keys.OUTPUT_MESSAGES: self._encode(self._chat(messages, unstated_reason=""))}

    def side(self, field: str, value: Any, messages: list[Message] | None) -> Encoded:
        """Encode a run's or step's input or output. Phoenix reads the `value` keys."""
        found: Encoded = {f"{field}.value": self.text_of(value)}
        if not isinstance(value, str):
            found[f"{field}.mime_type"] = "application/json"
        if messages:
            reason = "stop" if field == "output" else None
            found[f"gen_ai.{field}.messages"] = self._encode(self._chat(messages, reason))
        return found

    def conversation(self, field: str, messages: list[Message]) -> Encoded:
        return self.side(field, text_in(parts_in(messages)), messages)

    def _parts(self, parts: list[Any]) -> list[dict[str, Any]]:
        encoded: list[dict[str, Any]] = []
        for part in parts:
            if isinstance(part, (Text, Summary)):
                encoded.append({"type": "text", "content": part.text})
            elif isinstance(part, Thinking):
                encoded.append({"type": "reasoning", "content": part.text})
            elif isinstance(part, ToolCall):
                call = _present(type="tool_call", id=part.id, name=part.name, arguments=part.arguments)
                if part.server_side:
                    details = _present(type=part.name, arguments=call.pop("arguments", None))
                    call |= {"type": "server_tool_call", "server_tool_call": details}
                encoded.append(call)
            elif isinstance(part, ToolResult) and part.server_side:
                key = "server_tool_call_response"
                encoded.append(
                    _present(type=key, id=part.id) | {key: {"type": "result", "result": part.result}}
                )
            elif isinstance(part, ToolResult):
                encoded.append(_present(type="tool_call_response", id=part.id) | {"response": part.result})
                encoded += self._parts(part.media)
            elif isinstance(part, Media):
                encoded.append(
                    _present(type="uri", modality=part.modality, mime_type=part.mime_type, uri=part.uri)
                )
            else:
                mime_type = part.upload.mime_type
                encoded.append(
                    _present(type="blob", modality="image", mime_type=mime_type, content=part.base64)
                )
        return encoded


class Langfuse(Shape):
    raw_keys = ("langfuse.observation.metadata.rawInput", "langfuse.observation.metadata.rawOutput")
    tool_keys = (keys.OBSERVATION_INPUT, keys.OBSERVATION_OUTPUT)

    def image(self, image: Image) -> str:
        return media_token(image.upload)

    instructions = Shape.messages

    def tools(self, tools: list[ToolDefinition]) -> bytes:
        return self._items([{"type": "function", "function": _function(tool)} for tool in tools])

    def request(self, system: list[bytes], history: list[bytes], tools: bytes) -> Encoded:
        if not (system or history or tools):
            return {}
        around = (b'{"messages":[', b'],"tools":[%b]}' % tools) if tools else ()
        return {self.tool_keys[0]: array(system + history, *around)}

    def reply(self, messages: list[Message]) -> Encoded:
        chat = self._chat(messages)
        return {self.tool_keys[1]: self.text_of(chat[0] if len(chat) == 1 else chat)}

    def side(self, field: str, value: Any, messages: list[Message] | None) -> Encoded:
        return {f"langfuse.observation.{field}": self.text_of(value)}

    def conversation(self, field: str, messages: list[Message]) -> Encoded:
        chat = self._chat(messages)
        is_plain = len(chat) == 1 and len(chat[0]) == 2 and isinstance(chat[0]["content"], str)
        return self.side(field, chat[0]["content"] if is_plain else chat, None)

    def _chat(self, messages: list[Message]) -> list[dict[str, Any]]:
        chat = []
        for message in messages:
            content, calls, thinking, results = [], [], [], []
            for part in message.parts:
                if isinstance(part, Thinking):
                    thinking.append({"type": "thinking", "content": part.text})
                elif isinstance(part, ToolCall):
                    arguments = "{}" if part.arguments is None else self.text_of(part.arguments)
                    function = {"name": part.name, "arguments": arguments}
                    calls.append(_present(id=part.id, type="function", function=function))
                elif isinstance(part, ToolResult):
                    text = [] if part.result is None else [Text(self.text_of(part.result))]
                    result = self._content([*text, *part.media])
                    results.append(_present(role="tool", tool_call_id=part.id, content=result))
                else:
                    content.append(part)
            own = []
            if content or calls or thinking:
                extra = _present(tool_calls=calls or None, thinking=thinking or None)
                own = [{"role": message.role, "content": self._content(content), **extra}]
            chat += own + results if message.role == "assistant" else results + own
        return chat

    def _content(self, parts: list[Any]) -> str | list[dict[str, Any]]:
        if all(isinstance(part, Text | Summary) for part in parts):
            return "\n".join(part.text for part in parts)
        return [
            {"type": "text", "text": part.text}
            if isinstance(part, Text | Summary)
            else {"type": "text", "text": part.uri}
            if isinstance(part, Media) and part.modality != "image"
            else {"type": "image_url", "image_url": {"url": part.uri if isinstance(part, Media) else part}}
            for part in parts
        ]


def _function(tool: ToolDefinition) -> dict[str, Any]:
    return _present(name=tool.name, description=tool.description, parameters=tool.parameters)


def _present(**fields: Any) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


SHAPES: dict[str, GenAi | Langfuse] = {"genai": GenAi(), "langfuse": Langfuse()}
