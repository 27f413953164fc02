"""Gemini's contents and tool definitions, and their neutral form.

Requests may spell each field in either case, and google-genai itself mixes the two.
"""

from typing import Any

from msgspec import Raw

from turntrace.model.messages import (
    Media,
    Message,
    Part,
    Text,
    Thinking,
    ToolCall,
    ToolDefinition,
    ToolResult,
)
from turntrace.wire.decoding import Decoder, Shape
from turntrace.wire.normalize import by_speaker, inline_media, media_at, role_of

_STANDARD_ALPHABET = str.maketrans("-_", "+/")
_FAILED_OUTCOMES = ("OUTCOME_FAILED", "OUTCOME_DEADLINE_EXCEEDED")


class _File(Shape):
    data: str | None = None
    mime_type: str | None = None
    mimeType: str | None = None
    file_uri: str | None = None
    fileUri: str | None = None


class Function(Shape):
    id: str | None = None
    name: str | None = None
    toolType: str | None = None
    args: Any = None
    partialArgs: Any = None
    response: Any = None
    parts: "list[Piece] | None" = None


class Piece(Shape):
    text: str | None = None
    thought: bool | None = None
    inlineData: _File | None = None
    inline_data: _File | None = None
    fileData: _File | None = None
    file_data: _File | None = None
    functionCall: Function | None = None
    function_call: Function | None = None
    functionResponse: Function | None = None
    function_response: Function | None = None
    toolCall: Function | None = None  # A server-side tool's
    toolResponse: Function | None = None
    executableCode: Any = None
    executable_code: Any = None
    codeExecutionResult: Any = None
    code_execution_result: Any = None

    def is_run_by_provider(self) -> bool:
        return bool(self.toolCall or self.toolResponse or self.executableCode or self.codeExecutionResult)


class Content(Shape):
    role: str | None = None
    parts: list[Piece] | Piece | None = None

    def pieces(self) -> list[Piece]:
        return [self.parts] if isinstance(self.parts, Piece) else self.parts or []


class _Declaration(Shape):
    name: str | None = None
    description: str | None = None
    parameters: Any = None
    parametersJsonSchema: Any = None
    parameters_json_schema: Any = None


_read_content: Decoder[Content | str] = Decoder(Content | str)
_read_tools: Decoder[list[dict[str, Raw]] | dict[str, Raw]] = Decoder(list[dict[str, Raw]] | dict[str, Raw])
_read_declarations = Decoder(list[_Declaration])


def read_entry(raw: bytes) -> list[Message]:
    content = _content(raw)
    return by_speaker(role_of(content.role), parts_of(content.pieces()))


def read_system(raw: bytes) -> list[Message]:
    return by_speaker("system", parts_of(_content(raw).pieces()))


def read_tools(raw: bytes) -> list[ToolDefinition]:
    tools = _read_tools(raw) or []
    definitions = []
    for tool in tools if isinstance(tools, list) else [tools]:
        for kind, value in tool.items():
            if kind not in ("functionDeclarations", "function_declarations"):
                definitions.append(ToolDefinition(kind, type=kind))
                continue
            for each in _read_declarations(value) or ():
                schema = each.parameters or each.parametersJsonSchema or each.parameters_json_schema
                definitions.append(ToolDefinition(each.name or "", each.description, schema))
    return definitions


def parts_of(pieces: list[Piece]) -> list[Part]:
    return [part for part in map(part_of, pieces) if part is not None]


def part_of(piece: Piece) -> Part | None:
    if piece.text:
        return Thinking(piece.text) if piece.thought else Text(piece.text)
    if call := piece.functionCall or piece.function_call or piece.toolCall:
        arguments = call.partialArgs or call.args
        return ToolCall(call.name or call.toolType or "", call.id, arguments, call is piece.toolCall)
    if answer := piece.functionResponse or piece.function_response or piece.toolResponse:
        media = [part for part in parts_of(answer.parts or []) if isinstance(part, Media)]
        failed = isinstance(answer.response, dict) and bool(answer.response.get("error"))
        return ToolResult(answer.id, answer.response, media, failed, answer is piece.toolResponse)
    if code := piece.executableCode or piece.executable_code:
        return ToolCall("code_execution", None, code, server_side=True)
    if outcome := piece.codeExecutionResult or piece.code_execution_result:
        failed = isinstance(outcome, dict) and outcome.get("outcome") in _FAILED_OUTCOMES
        return ToolResult(None, outcome, is_error=failed, server_side=True)
    if file := piece.inlineData or piece.inline_data or piece.fileData or piece.file_data:
        mime_type = file.mimeType or file.mime_type
        if file.data:  # google-genai writes the URL-safe alphabet.
            return inline_media(file.data.translate(_STANDARD_ALPHABET), None, mime_type)
        return media_at(file.fileUri or file.file_uri, None, mime_type)
    return None


def _content(raw: bytes) -> Content:
    content = _read_content(raw) or Content()
    return Content(parts=Piece(content)) if isinstance(content, str) else content
