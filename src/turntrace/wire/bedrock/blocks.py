"""Converse's content blocks and tool definitions, and their neutral form."""

from typing import Any

import msgspec
from msgspec import field

from turntrace.model.messages import Media, Message, Part, Text, Thinking, ToolCall, ToolDefinition
from turntrace.wire.decoding import CamelShape, Decoder
from turntrace.wire.normalize import by_speaker, role_of, tool_result


class _Location(CamelShape):
    uri: str | None = None


class _Source(CamelShape):
    data: str | None = field(default=None, name="bytes")
    s3_location: _Location | None = field(default=None, name="s3Location")
    text: str | None = None


class _Attachment(CamelShape):
    format: str | None = None
    source: _Source | None = None


class Reasoning(CamelShape):
    text: str | None = None  # In a delta
    reasoning_text: "Reasoning | None" = None


class ToolUse(CamelShape):
    tool_use_id: str | None = None
    name: str | None = None
    input: Any = None
    type: str | None = None


class _ToolResult(CamelShape):
    tool_use_id: str | None = None
    content: "list[Block] | None" = None
    status: str | None = None
    type: str | None = None  # Only a server-side tool's result has one.


class Block(CamelShape):
    text: "str | Block | None" = None
    json: Any = None
    reasoning_content: Reasoning | None = None
    tool_use: ToolUse | None = None
    tool_result: "_ToolResult | list[Block] | None" = None  # A list in a delta
    image: _Attachment | None = None
    video: _Attachment | None = None
    audio: _Attachment | None = None
    document: _Attachment | None = None
    guard_content: "Block | None" = None
    citations_content: _ToolResult | None = None


class Turn(CamelShape):
    role: str | None = None
    content: list[Block] | None = None


class _Schema(CamelShape):
    json: Any = None


class _Spec(CamelShape):
    name: str | None = None
    description: str | None = None
    input_schema: _Schema | None = None


class _Tool(CamelShape):
    tool_spec: _Spec | None = None
    system_tool: _Spec | None = None


_read_blocks, _read_tools = Decoder(list[Block]), Decoder(list[_Tool])


def read_entry(raw: bytes) -> list[Message]:
    turn = Turn.from_json(raw)
    return [] if turn is None else by_speaker(role_of(turn.role), parts_of(turn.content))


def read_system(raw: bytes) -> list[Message]:
    return by_speaker("system", parts_of(_read_blocks(raw)))


def read_tools(raw: bytes) -> list[ToolDefinition]:
    definitions = []
    for tool in _read_tools(raw) or ():
        if spec := tool.tool_spec or tool.system_tool:
            name, schema = spec.name or "", spec.input_schema and spec.input_schema.json
            definitions.append(
                ToolDefinition(name, spec.description, schema, "function" if tool.tool_spec else name)
            )
    return definitions


def parts_of(blocks: list[Block] | None) -> list[Part]:
    return [part for block in blocks or () for part in _parts(block)]


def _parts(block: Block) -> list[Part]:
    if use := block.tool_use:
        return [ToolCall(use.name or "", use.tool_use_id, use.input, use.type == "server_tool_use")]
    if isinstance(answer := block.tool_result, _ToolResult):
        result = tool_result(answer.tool_use_id, parts_of(answer.content), answer.status == "error")
        result.server_side = answer.type is not None
        return [result]
    if reasoning := block.reasoning_content:
        thought = (reasoning.reasoning_text or reasoning).text
        return [Thinking(thought)] if thought else []
    if block.json is not None:
        return [Text(msgspec.json.encode(block.json).decode())]
    if block.citations_content:
        return parts_of(block.citations_content.content)
    if isinstance(text := block.text or block.guard_content, Block):
        return _parts(text)
    files = {"image": block.image, "video": block.video, "audio": block.audio, "file": block.document}
    return [Text(text)] if text else [_attached(kind, file) for kind, file in files.items() if file]


def _attached(modality: str, file: _Attachment) -> Part:
    source = file.source or _Source()
    if source.text:
        return Text(source.text)
    mime_type = file.format and f"{'application' if modality == 'file' else modality}/{file.format}"
    return Media(modality, mime_type, source.data, source.s3_location.uri if source.s3_location else None)
