"""The neutral message model that every wire parser and agent adapter fills."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

# Quotes inside a JSON string are escaped, so this is found only in an entry's structure.
_ROLE = re.compile(rb'"role"\s*:\s*"(?:(system|developer)|\w+)"')
_END_BYTES = 200
_EMPTY = (b"", b"null", b"[]", b"{}", b'""')


class Text(Struct, tag="text"):
    text: str


class Thinking(Struct, tag="thinking"):
    text: str


class Media(Struct, tag="media"):
    modality: str  # image, audio, video or file
    mime_type: str | None = None
    base64: str | None = None
    uri: str | None = None  # A URL or the provider's file id.


class ToolCall(Struct, tag="tool_call"):
    name: str
    id: str | None = None
    arguments: Any = None  # JSON text as the model wrote it, or a decoded value.
    server_side: bool = False


class ToolResult(Struct, tag="tool_result"):
    id: str | None = None
    result: Any = None  # Text or a JSON value.
    media: list[Media] = []
    is_error: bool = False
    server_side: bool = False


class Summary(Struct, tag="summary"):
    """Text that retells a conversation, such as a compaction, and so may hold every kind of content."""

    text: str


Part = Text | Thinking | Media | ToolCall | ToolResult | Summary
Role = Literal["system", "user", "assistant", "tool"]


class Message(Struct):
    role: Role
    parts: list[Part]
    finish_reason: str | None = None


def text_in(parts: Iterable[Part], between: str = "\n") -> str:
    return between.join(part.text for part in parts if isinstance(part, Text))


def parts_in(messages: Iterable[Message]) -> list[Part]:
    return [part for message in messages for part in message.parts]


class ToolDefinition(Struct):
    name: str
    description: str | None = None
    parameters: Any = None
    type: str = "function"  # Or a built-in tool's own, such as `web_search`.


_read_messages = msgspec.json.Decoder(list[Message]).decode
_read_tools = msgspec.json.Decoder(list[ToolDefinition]).decode


def _as_json(value: Any) -> Raw:
    """A tool's values may be any object, and text may hold half an emoji."""
    try:
        return Raw(msgspec.json.encode(value, enc_hook=str))
    except UnicodeEncodeError:
        import json

        return Raw(
            json.dumps(msgspec.to_builtins(value, enc_hook=str), ensure_ascii=False).encode(errors="replace")
        )


def present(raw: Raw | None) -> Raw | None:
    """Return None for JSON that is missing, null or empty."""
    return None if raw is None or (len(raw) <= 4 and bytes(raw) in _EMPTY) else raw


class Prompt(Struct):
    """A request's content, still as JSON, with the functions that decode it.

    An agent resends its history with every call. Keeping each entry as bytes lets the privacy gate
    know one that it has already masked without decoding it, so the readers must be pure, long-lived
    functions: they are part of its cache key.
    """

    history: Sequence[bytes] = ()
    read_entry: Callable[[bytes], list[Message]] = _read_messages
    system: Raw | None = None
    read_system: Callable[[bytes], list[Message]] = _read_messages
    tools: Raw | None = None
    read_tools: Callable[[bytes], list[ToolDefinition]] = _read_tools

    def __post_init__(self) -> None:
        if self.system is not None or self.tools is not None:
            self.system, self.tools = present(self.system), present(self.tools)

    @classmethod
    def of(cls, messages: Sequence[Message], tools: Sequence[ToolDefinition] = ()) -> "Prompt":
        """For an adapter that has the messages already, system messages included."""
        return cls(
            history=[_as_json([message]) for message in messages],
            tools=_as_json(tools) if tools else None,
        )


def is_system(entry: bytes) -> bool:
    """Return whether a history's entry is system text, without decoding it. Its role is near an end."""
    role = _ROLE.search(entry, 0, _END_BYTES) or _ROLE.search(entry, len(entry) - _END_BYTES)
    return role is not None and role[1] is not None
