"""Content parts and tool definitions, which Chat Completions and Responses write nearly alike."""

from typing import Any

from turntrace.model.calls import first_given
from turntrace.model.messages import Media, Part, Text, Thinking, ToolDefinition, text_in
from turntrace.wire.decoding import Decoder, Shape
from turntrace.wire.normalize import inline_media, media_at, tool_result


class Attachment(Shape):
    url: str | None = None
    data: str | None = None
    format: str | None = None
    file_data: str | None = None
    file_id: str | None = None
    transcript: str | None = None


class Piece(Shape):
    type: str | None = None
    text: str | None = None
    refusal: str | None = None
    transcript: str | None = None  # Realtime
    thinking: "Content" = None  # Mistral
    image_url: Attachment | str | None = None
    video_url: Attachment | str | None = None
    audio_url: Attachment | str | None = None
    document_url: str | None = None
    input_audio: Attachment | None = None
    file: Attachment | None = None
    file_data: str | None = None
    file_id: str | None = None
    file_url: str | None = None
    tool_use_id: str | None = None  # Some gateways pass Anthropic's blocks through.
    content: "Content" = None
    is_error: bool | None = None


Content = str | list[Piece | str] | None


class _Tool(Shape):
    type: str | None = None
    name: str | None = None
    description: str | None = None
    parameters: Any = None
    input_schema: Any = None  # Anthropic
    function: "_Tool | None" = None
    custom: "_Tool | None" = None
    tools: "list[_Tool] | None" = None  # A namespace


_read_tools = Decoder(list[_Tool])


def read_tools(raw: bytes) -> list[ToolDefinition]:
    tools = [inner for tool in _read_tools(raw) or () for inner in tool.tools or [tool]]
    return [_definition(tool.function or tool.custom or tool, tool.type) for tool in tools]


def _definition(tool: _Tool, kind: str | None) -> ToolDefinition:
    schema = first_given(tool.parameters, tool.input_schema)
    # Anthropic calls a function `custom`. OpenAI's `custom` tools take free text, and have no schema.
    kind = "function" if not kind or tool.input_schema is not None else kind
    return ToolDefinition(tool.name or tool.type or "", tool.description, schema, kind)


def parts_of(content: Content) -> list[Part]:
    if not content:
        return []
    if isinstance(content, str):
        return [Text(content)]
    return [part for piece in content if piece and (part := _part(piece)) is not None]


def text_of(content: Content, between: str = "") -> str:
    return text_in(parts_of(content), between)


def audio_of(audio: Attachment) -> Media:
    return inline_media(audio.data, "audio", audio.format and f"audio/{audio.format}")


def _part(piece: Piece | str) -> Part | None:
    if isinstance(piece, str):
        return Text(piece)
    if piece.type == "tool_result":
        return tool_result(piece.tool_use_id, parts_of(piece.content), bool(piece.is_error))
    if piece.type in ("thinking", "reasoning"):
        thought = text_of(piece.thinking) or piece.text
        return Thinking(thought) if thought else None
    if text := piece.text or piece.refusal:
        return Text(text)
    if piece.input_audio:
        return audio_of(piece.input_audio)
    for modality, link in ("image", piece.image_url), ("video", piece.video_url), ("audio", piece.audio_url):
        if link:
            return media_at(link if isinstance(link, str) else link.url, modality)
    file = piece.file or piece
    if file.file_data and not file.file_data.startswith(("data:", "https://")):
        return inline_media(file.file_data, "file")
    location = file.file_data or file.file_id or piece.file_url or piece.document_url
    return media_at(location, "image" if piece.type == "input_image" else "file") if location else None
