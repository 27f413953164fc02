"""Anthropic's Messages."""

from collections.abc import Iterable

import msgspec
from msgspec import Raw

from turntrace.model.calls import Request, RequestedTool
from turntrace.model.messages import Message
from turntrace.wire.anthropic.blocks import Block, Refusal, parts_of, read_entry, read_system
from turntrace.wire.anthropic.usage import Counts, note_usage
from turntrace.wire.decoding import ABSENT, Count, Decoder, Shape, Whole, Word, as_raw, present
from turntrace.wire.errors import Problem, note_problem
from turntrace.wire.normalize import PromptReaders, Sampling, arguments_from, model_in, parameters
from turntrace.wire.openai.content import read_tools
from turntrace.wire.openai.options import Metadata, ToolChoice, forced_by
from turntrace.wire.provider_tools import provider_tools
from turntrace.wire.reader import ReplyReader, marks_of
from turntrace.wire.streamed_blocks import StreamedBlocks


class _Effort(Shape):
    budget_tokens: Count = None
    effort: Word = None
    format: Raw = ABSENT


class _Request(Sampling):
    model: str | None = None
    anthropic_version: str | None = None  # On Bedrock and Vertex, where the path names the model.
    messages: list[Raw] | None = None
    system: Raw = ABSENT
    tools: Raw = ABSENT
    stream: bool | None = None
    max_tokens: Count = None
    thinking: _Effort | None = None
    output_config: _Effort | None = None
    output_format: Raw = ABSENT
    service_tier: Word = None
    stop_sequences: list[str] | None = None
    tool_choice: ToolChoice | str | None = None
    metadata: Metadata | None = None


_read_request = Decoder(_Request)
_prompts = PromptReaders(read_entry, read_system, read_tools)


def read_request(path: str, data: bytes) -> Request | None:
    body = _read_request(data)
    if body is None or body.messages is None or not (body.model or body.anthropic_version):
        return None
    schema = present(body.output_format) or (body.output_config and present(body.output_config.format))
    return Request(
        model=body.model or model_in(path),
        stream=bool(body.stream) or path.endswith("-stream"),
        parameters=parameters(
            {
                "max_tokens": body.max_tokens,
                "temperature": body.temperature,
                "top_p": body.top_p,
                "top_k": body.top_k,
                "reasoning.budget_tokens": body.thinking.budget_tokens if body.thinking else None,
                "reasoning.level": body.output_config.effort if body.output_config else None,
                "service_tier": body.service_tier,
            }
        ),
        forced_tool=forced_by(body.tool_choice),
        user=body.metadata.user() if body.metadata else None,
        output_type="json" if schema else None,
        stop_sequences=body.stop_sequences,
        prompt=_prompts.of(body.messages, body.system, body.tools),
    )


class _MissReason(Shape):
    type: Word = None
    cache_missed_input_tokens: Count = None


class _Diagnostics(Shape):
    cache_miss_reason: _MissReason | None = None


class _Message(Shape):
    id: str | None = None
    model: str | None = None
    content: list[Block] | None = None
    stop_reason: Word = None
    stop_details: Refusal | None = None
    usage: Counts | None = None
    diagnostics: _Diagnostics | None = None
    error: Problem | str | None = None


class _Delta(Shape):
    text: str | None = None
    thinking: str | None = None
    partial_json: str | None = None
    content: str | None = None  # A compaction's
    stop_reason: Word = None
    stop_details: Refusal | None = None


class _Event(Shape):
    type: str | None = None
    index: Whole = None
    delta: _Delta | None = None
    content_block: Block | None = None
    message: _Message | None = None
    usage: Counts | None = None
    error: Problem | str | None = None


_read_message = Decoder(_Message)


class Reader(ReplyReader[_Event]):
    decode = Decoder(_Event)
    marks = marks_of(rb'message_(?:start|delta|stop)"', rb'use(?:"|_id":)', rb'rror":')

    def prepare(self) -> None:
        self._whole = _Message()
        self._blocks = StreamedBlocks(_fill)

    def read_body(self, data: bytes) -> bool:
        message = _read_message(data)
        self._whole = message or self._whole
        return message is not None

    def has_content(self, event: _Event) -> bool:
        if block := event.content_block:
            return bool(block.is_call() or block.text or block.thinking)
        delta = event.delta or _Delta()
        return bool(delta.text or delta.thinking or delta.partial_json or delta.content)

    def read_events(self, events: Iterable[_Event]) -> None:
        deltas = self._blocks.deltas
        for event in events:
            if event.type != "content_block_delta":
                self._read_other_event(event)
            elif self.content and (delta := event.delta):
                text = delta.text or delta.thinking or delta.partial_json or delta.content or ""
                deltas[event.index].append(text)

    def _read_other_event(self, event: _Event) -> None:
        whole = self._whole = event.message or self._whole
        block = event.content_block
        if block and (self.content or block.type in ("tool_use", "fallback") or block.is_run_by_provider()):
            self._blocks[event.index] = block
        if event.usage:
            whole.usage = whole.usage.updated(event.usage) if whole.usage else event.usage
        if event.delta:
            whole.stop_reason = event.delta.stop_reason or whole.stop_reason
            whole.stop_details = event.delta.stop_details or whole.stop_details
        whole.error = event.error or whole.error
        if event.type == "message_stop" or (event.delta and event.delta.stop_reason):
            self.reply.complete = True

    def conclude(self) -> None:
        reply, whole = self.reply, self._whole
        reply.id, reply.model = whole.id or None, whole.model or None
        reply.finish_reasons = [whole.stop_reason] if whole.stop_reason else []
        note_problem(reply, whole.error)
        if stated := whole.diagnostics and whole.diagnostics.cache_miss_reason:
            reply.cache_miss_reason, reply.cache_missed_tokens = stated.type, stated.cache_missed_input_tokens
        blocks = whole.content = [*(whole.content or ()), *self._blocks.filled()]
        if whole.usage:
            note_usage(reply, whole.usage, whole.stop_details, blocks)
        reply.tool_calls = [
            RequestedTool(each.name or "", each.id) for each in blocks if each.type == "tool_use"
        ]
        reply.provider_tools = provider_tools(parts_of([*filter(Block.is_run_by_provider, blocks)]))
        reply.paused = whole.stop_reason in ("pause_turn", "compaction")
        if self.content and blocks:
            reply.choices = [Message("assistant", parts_of(blocks), whole.stop_reason)]
            reply.raw = msgspec.json.encode(whole) if self._blocks else None


def _fill(block: Block | None, text: str) -> Block:
    block = block or Block(type="text")
    if block.is_call():
        block.input = arguments_from(text) if text else block.input
    elif block.type == "thinking":
        block.thinking = (block.thinking or "") + text
    elif block.type == "compaction":
        block.content = as_raw(text)
    else:
        block.text = (block.text or "") + text
    return block
