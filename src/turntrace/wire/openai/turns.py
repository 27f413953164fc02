"""A Chat Completions message, whole or as a delta, and its neutral form."""

from typing import Any

from turntrace.model.calls import ProviderTool
from turntrace.model.messages import Message, Part, Text, Thinking, ToolCall, ToolResult
from turntrace.wire.decoding import Shape, Typed, Whole, Word
from turntrace.wire.normalize import chat_message
from turntrace.wire.openai.content import Attachment, Content, Piece, audio_of, parts_of


class Function(Shape):
    name: str | None = None
    arguments: Any = None
    input: str | None = None  # A custom tool's


class Call(Shape):
    index: Whole = None
    id: str | None = None
    function: Function | None = None
    custom: Function | None = None


class _Thought(Shape):
    text: str | None = None
    summary: str | None = None


class ExecutedTool(Shape):
    """A tool that Groq ran. A stream sends it as it begins, and again with its output."""

    index: Whole = None
    type: Word = None
    name: Word = None
    arguments: Any = None
    output: Any = None

    def as_provider_tool(self) -> ProviderTool:
        call = ToolCall(self.name or self.type or "server_tool", None, self.arguments, server_side=True)
        result = None if self.output is None else ToolResult(None, self.output, server_side=True)
        return ProviderTool(call=call, result=result)


class Turn(Shape):
    role: str | None = None
    content: Content = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_text: str | None = None  # GitHub Copilot
    reasoning_details: list[_Thought] | None = None  # OpenRouter
    refusal: str | None = None
    tool_calls: list[Call] | None = None
    function_call: Function | None = None
    tool_call_id: str | None = None
    audio: Attachment | None = None
    images: list[Piece | str] | None = None  # OpenRouter
    executed_tools: list[ExecutedTool] | None = None
    annotations: list[Typed] | None = None

    def thought(self) -> str:
        plain = self.reasoning_content or self.reasoning or self.reasoning_text
        if plain or not self.reasoning_details:
            return plain or ""
        return "".join(each.text or each.summary or "" for each in self.reasoning_details)

    def server_tools(self) -> set[str]:
        """Return the provider's own tools that left a sign in the turn, which does not count their uses."""
        tools = {each.type or "server_tool" for each in self.executed_tools or ()}
        cites = any(each.type == "url_citation" for each in self.annotations or ())
        return (tools - {"mcp"}) or ({"grounding"} if cites and not tools else set())

    def calls(self) -> list[Call]:
        return self.tool_calls or ([Call(function=self.function_call)] if self.function_call else [])

    def parts(self) -> list[Part]:
        parts: list[Part] = [Thinking(thought)] if (thought := self.thought()) else []
        parts += parts_of(self.content) + parts_of(self.refusal) + parts_of(self.images)
        if self.audio and self.audio.transcript:
            parts.append(Text(self.audio.transcript))
        if self.audio and self.audio.data:
            parts.append(audio_of(self.audio))
        for call in self.calls():
            function = call.function or call.custom or Function()
            parts.append(ToolCall(function.name or "", call.id or None, function.input or function.arguments))
        return parts


def read_entry(raw: bytes) -> list[Message]:
    turn = Turn.from_json(raw)
    return [] if turn is None else [chat_message(turn.role, turn.tool_call_id, turn.parts())]
