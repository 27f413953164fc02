"""Anthropic's content blocks, and their neutral form."""

from typing import Any

from msgspec import Raw

from turntrace.model.messages import Message, Part, Summary, Text, Thinking, ToolCall, ToolResult
from turntrace.wire.decoding import ABSENT, Decoder, Shape, read_value
from turntrace.wire.normalize import by_speaker, inline_media, media_at, role_of, tool_result


class _Source(Shape):
    type: str | None = None
    media_type: str | None = None
    data: str | None = None
    url: str | None = None
    file_id: str | None = None
    content: Raw = ABSENT


class Refusal(Shape):
    category: str | None = None


class Block(Shape):
    type: str | None = None
    text: str | None = None
    thinking: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: Raw = ABSENT
    is_error: bool | None = None
    source: _Source | str | None = None
    file_id: str | None = None
    trigger: Refusal | None = None  # Why the model before a `fallback` block declined

    def is_call(self) -> bool:
        return (self.type or "").endswith("tool_use")

    def is_run_by_provider(self) -> bool:
        return (self.type or "").endswith(("_tool_use", "_tool_result"))


Content = str | list[Block] | None


class _Turn(Shape):
    role: str | None = None
    content: Content = None


_read_content: Decoder[Content] = Decoder(Content)


def read_entry(raw: bytes) -> list[Message]:
    turn = _Turn.from_json(raw)
    return [] if turn is None else by_speaker(role_of(turn.role), parts_of(turn.content))


def read_system(raw: bytes) -> list[Message]:
    return by_speaker("system", parts_of(_read_content(raw)))


def parts_of(content: Content) -> list[Part]:
    if isinstance(content, str):
        return [Text(content)] if content else []
    return [part for block in content or () for part in _parts(block)]


def _parts(block: Block) -> list[Part]:
    kind = block.type or ""
    if block.is_call():
        return [ToolCall(block.name or "", block.id, block.input, server_side=kind != "tool_use")]
    if kind == "tool_result":
        return [tool_result(block.tool_use_id, _inside(block.content), bool(block.is_error))]
    if kind.endswith("tool_result"):
        result = read_value(block.content) if block.content else None
        failed = bool(block.is_error) or _states_failure(result)
        return [ToolResult(block.tool_use_id, result, is_error=failed, server_side=True)]
    if kind == "compaction":
        return [Summary(part.text) for part in _inside(block.content) if isinstance(part, Text)]
    if block.thinking:
        return [Thinking(block.thinking)]
    if isinstance(block.source, _Source):
        return _attached(block.source, "image" if kind == "image" else "file")
    if block.file_id:
        return [media_at(block.file_id)]
    return [Text(block.text)] if block.text else _inside(block.content) if kind == "search_result" else []


def _states_failure(result: object) -> bool:
    """Whether the result of one of Anthropic's own tools is an error, or that of a command which failed."""
    return isinstance(result, dict) and bool(result.get("error_code") or result.get("return_code"))


def _inside(content: Raw) -> list[Part]:
    return parts_of(_read_content(content)) if content else []


def _attached(source: _Source, modality: str) -> list[Part]:
    if source.type == "text":
        return parts_of(source.data)
    if source.content:
        return _inside(source.content)
    if source.data:
        return [inline_media(source.data, modality, source.media_type)]
    return [media_at(source.url or source.file_id, modality, source.media_type)]
