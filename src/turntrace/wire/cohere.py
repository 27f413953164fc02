"""Cohere's chat, in both versions. Its events are put into Chat Completions' terms and read as those."""

from msgspec import Raw, field

from turntrace.model.calls import Request
from turntrace.model.messages import Message, Prompt, Text, ToolCall, ToolResult, present
from turntrace.wire.decoding import ABSENT, Decoder, Number, Shape, Translator, Whole, Word
from turntrace.wire.normalize import role_of
from turntrace.wire.openai import chat
from turntrace.wire.openai.content import Piece, read_tools
from turntrace.wire.openai.items import read_instructions
from turntrace.wire.openai.options import Options
from turntrace.wire.openai.turns import Call, Function, Turn, read_entry
from turntrace.wire.reader import marks_of
from turntrace.wire.tasks.results import Meta


class Body(Options):
    messages: list[Raw] | None = None
    tools: Raw = ABSENT
    top_p: Number = field(default=None, name="p")
    top_k: Whole = field(default=None, name="k")
    message: Raw = ABSENT  # Version 1, as are the rest.
    preamble: Raw = ABSENT
    chat_history: list[Raw] | None = None
    tool_results: Raw = ABSENT
    conversation_id: str | None = None


class _Call(Call):
    name: str | None = None  # Version 1, as is the next.
    parameters: object = None

    def function_call(self, index: int) -> Call:
        return Call(index, self.id, self.function or Function(self.name, self.parameters))


class _OldTurn(Shape):
    role: str | None = None
    message: str | None = None
    tool_calls: list[_Call] | None = None
    tool_results: list[object] | None = None


_read_old_turn: Decoder[_OldTurn | list[object] | str] = Decoder(_OldTurn | list[object] | str)


def read_request(path: str, body: Body) -> Request | None:
    if not (body.messages or body.message or body.tool_results):
        return None
    if not body.model and "/v1/" not in path:  # Only version 1 has a default.
        return None
    older = [*(body.chat_history or ()), *filter(present, (body.message, body.tool_results))]
    read = read_entry if body.messages else _read_old_entry
    prompt = Prompt(body.messages or older, read, body.preamble, read_instructions, body.tools, read_tools)
    return Request(output_type=body.output_type(), conversation=body.conversation_id, prompt=prompt)


def _read_old_entry(raw: bytes) -> list[Message]:
    turn = _read_old_turn(raw)
    if not isinstance(turn, _OldTurn):
        turn = _OldTurn(tool_results=turn) if isinstance(turn, list) else _OldTurn(message=turn)
    if turn.tool_results:
        return [Message("tool", [ToolResult(None, result) for result in turn.tool_results])]
    role = "assistant" if (turn.role or "").upper() == "CHATBOT" else role_of(turn.role)
    calls = [ToolCall(call.name or "", None, call.parameters) for call in turn.tool_calls or ()]
    return [Message(role, [Text(turn.message or ""), *calls])]


class _Block(Shape):
    text: str | None = None
    thinking: str | None = None


class _Message(Shape):
    content: list[_Block] | _Block | None = None
    tool_plan: str | None = None
    tool_calls: list[_Call] | _Call | None = None


class _Event(Shape):
    """A whole reply, or an event, which has part of one as its `delta` or all of one as its `response`."""

    id: str | None = None
    index: Whole = None
    message: _Message | str | None = None
    finish_reason: Word = None
    usage: Meta | None = None
    error: str | None = None
    delta: "_Event | None" = None
    event_type: Word = None  # Version 1, as are the rest.
    response_id: str | None = None
    text: str | None = None
    tool_calls: list[_Call] | None = None
    meta: Meta | None = None
    response: "_Event | None" = None


def _as_completion(event: _Event) -> chat.Completion:
    body = event.delta or event.response or event
    if isinstance(message := body.message, _Message):
        blocks = [message.content] if isinstance(message.content, _Block) else message.content or []
        calls = [message.tool_calls] if isinstance(message.tool_calls, _Call) else message.tool_calls
        turn = Turn(content=[Piece(text=block.text) for block in blocks if block.text])
        turn.reasoning = "".join(block.thinking or "" for block in blocks) + (message.tool_plan or "")
    else:
        # Version 1 repeats its text in later events, and gives its tool calls whole in the last.
        turn = Turn(content=event.text if event.event_type in (None, "text-generation") else None)
        calls = body.tool_calls if event.event_type in (None, "stream-end") else None
    turn.tool_calls = [call.function_call(at) for at, call in enumerate(calls or (), event.index or 0)]
    usage, reason = body.usage or body.meta, body.finish_reason or event.finish_reason
    return chat.Completion(
        id=event.id or body.response_id,
        choices=[chat.Choice(index=0, delta=turn, finish_reason=reason)],
        usage=usage.billed_units if usage else None,
        error=body.error,
    )


class Reader(chat.Reader):
    decode = Translator(_Event, _as_completion)
    marks = marks_of(rb'_reason":"', rb"call-start")

    def conclude(self) -> None:
        super().conclude()
        reply = self.reply
        reply.foreign = reply.complete and not (reply.finish_reasons or reply.usage)
