"""One small exchange in each format, plain and streamed: a thought, two words and a tool call."""

import base64
import json
import struct
import zlib
from dataclasses import dataclass

from turntrace import wire
from turntrace.model.calls import Usage

WORDS = ("Grüß ", 'dich, "usage": {}\n')
ANSWER, THOUGHT, ARGUMENTS = "".join(WORDS), "Hmm.", {"city": "Oslo"}
SSE, JSON, FRAMES = "text/event-stream", "application/json", "application/vnd.amazon.eventstream"
_HALVES = ('{"city": ', '"Oslo"}')


def encoded(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def sse(event):
    name = b"event: %b\n" % event["type"].encode() if "type" in event else b""
    return name + b"data: %b\n\n" % encoded(event)


def frame(name, payload, kind="event"):
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in {f":{kind}-type": name, ":content-type": JSON, ":message-type": kind}.items()
    )
    body = payload if isinstance(payload, bytes) else encoded(payload)
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def converse_frame(event):
    return frame(*next(iter(event.items()), ("unknown", {})))


def invoke_frame(event):
    return frame("chunk", {"bytes": base64.b64encode(encoded(event)).decode()})


@dataclass
class Sample:
    api: str
    path: str
    request: dict
    body: dict
    events: list[dict]
    first_content: int  # The index of that event.
    text_event: int  # The index of one that only has text, which may be repeated.
    usage: Usage
    finish_reason: str
    content_type: str = SSE
    framing: object = sse
    ending: bytes = b""

    def chunks(self, events=None):
        return [*map(self.framing, self.events if events is None else events), *filter(None, [self.ending])]

    def long(self, count):
        at = self.text_event
        return self.chunks(self.events[:at] + [self.events[at]] * count + self.events[at:])

    def read(self, chunks, content=False, content_type=None, status=200):
        """Feed the chunks one by one, as if read at the times 1, 2, 3…"""
        reader = wire.reply_reader(self.api, content_type or self.content_type, status, content)
        for time, chunk in enumerate(chunks, 1):
            reader.feed([chunk], [time])
        return reader.finish()

    def read_plain(self, body=None, content=False):
        return self.read([encoded(self.body if body is None else body)], content, JSON)


def _chat():
    head = {"id": "reply-1", "object": "chat.completion.chunk", "created": 1, "model": "served-model"}
    usage = {
        "prompt_tokens": 100,
        "completion_tokens": 20,
        "total_tokens": 120,
        "prompt_tokens_details": {"cached_tokens": 60},
        "completion_tokens_details": {"reasoning_tokens": 5},
    }

    def chunk(delta, reason=None):
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}], "usage": None}

    def call(arguments):
        return {"id": "call-1", "type": "function", "function": {"name": "weather", "arguments": arguments}}

    message = {"role": "assistant", "content": ANSWER, "reasoning_content": THOUGHT}
    choice = {"index": 0, "message": {**message, "tool_calls": [call("".join(_HALVES))]}}
    return Sample(
        "openai.chat",
        "/v1/chat/completions",
        {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}]},
        {
            **head,
            "object": "chat.completion",
            "choices": [{**choice, "finish_reason": "tool_calls"}],
            "usage": usage,
        },
        [
            chunk({"role": "assistant", "content": ""}),
            chunk({"reasoning_content": THOUGHT}),
            *(chunk({"content": word}) for word in WORDS),
            chunk({"tool_calls": [{"index": 0, **call("")}]}),
            *(chunk({"tool_calls": [{"index": 0, "function": {"arguments": half}}]}) for half in _HALVES),
            chunk({}, "tool_calls"),
            {**head, "choices": [], "usage": usage},
        ],
        *(1, 2, Usage(input=40, cache_read=60, output=20, reasoning=5), "tool_calls"),
        ending=b"data: [DONE]\n\n",
    )


def _responses():
    text = {"type": "output_text", "text": ANSWER, "annotations": []}
    thought = {"type": "reasoning", "id": "rs", "summary": [{"type": "summary_text", "text": THOUGHT}]}
    message = {"type": "message", "id": "msg", "role": "assistant", "status": "completed", "content": [text]}
    call = {
        "type": "function_call",
        "id": "fc",
        "call_id": "call-1",
        "name": "weather",
        "arguments": "".join(_HALVES),
    }
    opening = {
        "id": "reply-1",
        "object": "response",
        "model": "served-model",
        "status": "in_progress",
        "output": [],
    }
    usage = {
        "input_tokens": 100,
        "output_tokens": 20,
        "total_tokens": 120,
        "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 10},
        "output_tokens_details": {"reasoning_tokens": 5},
    }
    body = {
        **opening,
        "status": "completed",
        "output": [thought, message, call],
        "usage": usage,
        "error": None,
    }

    def event(kind, index, **fields):
        return {"type": f"response.{kind}", "output_index": index, "content_index": 0, **fields}

    return Sample(
        "openai.responses",
        "/v1/responses",
        {"model": "gpt-4o", "input": "Hi"},
        body,
        [
            {"type": "response.created", "response": opening},
            event("output_item.added", 0, item={**thought, "summary": []}),
            event("reasoning_summary_text.delta", 0, delta=THOUGHT),
            event("output_item.done", 0, item=thought),
            event("output_item.added", 1, item={**message, "content": []}),
            event("content_part.added", 1, part={**text, "text": ""}),
            *(event("output_text.delta", 1, delta=word, item_id="msg", logprobs=[]) for word in WORDS),
            event("output_item.done", 1, item=message),
            event("output_item.added", 2, item={**call, "arguments": ""}),
            *(event("function_call_arguments.delta", 2, delta=half) for half in _HALVES),
            event("output_item.done", 2, item=call),
            {"type": "response.completed", "response": body},
        ],
        *(2, 6, Usage(input=30, cache_read=60, cache_write=10, output=20, reasoning=5), "completed"),
    )


def _anthropic():
    head = {"id": "reply-1", "type": "message", "role": "assistant", "model": "served-model"}
    usage = {
        "input_tokens": 30,
        "cache_read_input_tokens": 60,
        "cache_creation_input_tokens": 10,
        "cache_creation": {"ephemeral_1h_input_tokens": 4, "ephemeral_5m_input_tokens": 6},
    }
    thought = {"type": "thinking", "thinking": THOUGHT, "signature": ""}
    call = {"type": "tool_use", "id": "call-1", "name": "weather", "input": ARGUMENTS}

    def block(index, start, kind, field, pieces):
        deltas = [{"type": kind, field: piece} for piece in pieces]
        return [
            {"type": "content_block_start", "index": index, "content_block": start},
            *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
            {"type": "content_block_stop", "index": index},
        ]

    content = [thought, {"type": "text", "text": ANSWER}, call]
    return Sample(
        "anthropic.messages",
        "/v1/messages",
        {"model": "claude-sonnet-4-6", "max_tokens": 64, "messages": [{"role": "user", "content": "Hi"}]},
        {**head, "content": content, "stop_reason": "tool_use", "usage": {**usage, "output_tokens": 20}},
        [
            {
                "type": "message_start",
                "message": {**head, "content": [], "usage": {**usage, "output_tokens": 1}},
            },
            *block(0, {**thought, "thinking": ""}, "thinking_delta", "thinking", [THOUGHT]),
            *block(1, {"type": "text", "text": ""}, "text_delta", "text", WORDS),
            *block(2, {**call, "input": {}}, "input_json_delta", "partial_json", _HALVES),
            {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 20}},
            {"type": "message_stop"},
        ],
        *(2, 5, Usage(input=30, cache_read=60, cache_write=10, cache_write_1h=4, output=20), "tool_use"),
    )


def _gemini():
    counts = {"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 15}
    counts |= {"thoughtsTokenCount": 5, "totalTokenCount": 120}
    thought = {"text": THOUGHT, "thought": True}
    call = {"functionCall": {"id": "call-1", "name": "weather", "args": ARGUMENTS}}

    def event(*parts, last=False):
        candidate = {"content": {"role": "model", "parts": parts}} | (
            {"finishReason": "STOP"} if last else {}
        )
        usage = counts if last else {"trafficType": "ON_DEMAND"}
        head = {"responseId": "reply-1", "modelVersion": "served-model"}
        return json.loads(json.dumps({"candidates": [candidate], "usageMetadata": usage, **head}))

    return Sample(
        "gemini.generate",
        "/v1beta/models/gemini-2.5-flash:streamGenerateContent",
        {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]},
        event(thought, {"text": ANSWER}, call, last=True),
        [
            event({"text": ""}),
            event(thought),
            *(event({"text": word}) for word in WORDS),
            event(call, last=True),
        ],
        *(1, 2, Usage(input=40, cache_read=60, output=20, reasoning=5), "STOP"),
        framing=lambda event: b"data: %b\r\n\r\n" % encoded(event),
    )


def _interactions():
    head = {"id": "reply-1", "model": "served-model", "object": "interaction"}
    usage = {"total_input_tokens": 100, "total_cached_tokens": 60, "total_output_tokens": 15}
    end = {
        **head,
        "status": "requires_action",
        "usage": usage | {"total_thought_tokens": 5, "total_tokens": 120},
    }
    thought = {"type": "text", "text": THOUGHT}
    call = {"type": "function_call", "id": "call-1", "name": "weather", "arguments": ARGUMENTS}

    def step(index, start, *deltas):
        return [
            {"event_type": "step.start", "index": index, "step": start},
            *({"event_type": "step.delta", "index": index, "delta": delta} for delta in deltas),
            {"event_type": "step.stop", "index": index},
        ]

    answer = {"type": "model_output", "content": [{"type": "text", "text": ANSWER}]}
    return Sample(
        "gemini.interactions",
        "/v1beta/interactions",
        {"model": "gemini-2.5-flash", "input": "Hi"},
        {**end, "steps": [{"type": "thought", "summary": [thought]}, answer, call]},
        [
            {"event_type": "interaction.created", "interaction": {**head, "status": "in_progress"}},
            *step(0, {"type": "thought"}, {"type": "thought_summary", "content": thought}),
            *step(1, {"type": "model_output"}, *({"type": "text", "text": word} for word in WORDS)),
            *step(
                2,
                call | {"arguments": {}},
                *({"type": "arguments_delta", "arguments": half} for half in _HALVES),
            ),
            {"event_type": "interaction.completed", "interaction": end},
        ],
        *(2, 5, Usage(input=40, cache_read=60, output=20, reasoning=5), "requires_action"),
        ending=b"event: done\ndata: [DONE]\n\n",
    )


def _converse():
    usage = {"inputTokens": 30, "outputTokens": 20, "totalTokens": 120, "cacheReadInputTokens": 60}
    usage |= {"cacheWriteInputTokens": 10, "cacheDetails": [{"ttl": "1h", "inputTokens": 4}]}
    use = {"toolUseId": "call-1", "name": "weather"}
    content = [
        {"reasoningContent": {"reasoningText": {"text": THOUGHT}}},
        {"text": ANSWER},
        {"toolUse": {**use, "input": ARGUMENTS}},
    ]

    def delta(index, value):
        return {"contentBlockDelta": {"contentBlockIndex": index, "delta": value}}

    return Sample(
        "bedrock.converse",
        "/model/us.amazon.nova-pro-v1:0/converse-stream",
        {"messages": [{"role": "user", "content": [{"text": "Hi"}]}]},
        {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": "tool_use",
            "usage": usage,
        },
        [
            {"messageStart": {"role": "assistant"}},
            delta(0, {"reasoningContent": {"text": THOUGHT}}),
            *(delta(1, {"text": word}) for word in WORDS),
            {"contentBlockStart": {"contentBlockIndex": 2, "start": {"toolUse": use}}},
            *(delta(2, {"toolUse": {"input": half}}) for half in _HALVES),
            {"messageStop": {"stopReason": "tool_use"}},
            {"metadata": {"usage": usage, "metrics": {"latencyMs": 1}}},
        ],
        *(1, 2, Usage(input=30, cache_read=60, cache_write=10, cache_write_1h=4, output=20), "tool_use"),
        content_type=FRAMES,
        framing=converse_frame,
    )


def _ollama():
    calls = [{"id": "call-1", "function": {"name": "weather", "arguments": ARGUMENTS}}]
    end = {"done": True, "done_reason": "stop", "prompt_eval_count": 100, "eval_count": 20}

    def line(**message):
        return {
            "model": "served-model",
            "message": {"role": "assistant", "content": "", **message},
            "done": False,
        }

    return Sample(
        "ollama.chat",
        "/api/chat",
        {"model": "qwen3", "messages": [{"role": "user", "content": "Hi"}]},
        line(content=ANSWER, thinking=THOUGHT, tool_calls=calls) | end,
        [
            line(),
            line(thinking=THOUGHT),
            *(line(content=word) for word in WORDS),
            line(tool_calls=calls),
            line() | end,
        ],
        *(1, 2, Usage(input=100, output=20), "stop"),
        content_type="application/x-ndjson",
        framing=lambda event: encoded(event) + b"\n",
    )


CHAT, RESPONSES, ANTHROPIC = _chat(), _responses(), _anthropic()
GEMINI, INTERACTIONS, CONVERSE, OLLAMA = _gemini(), _interactions(), _converse(), _ollama()
ANTHROPIC_ON_BEDROCK = Sample(**vars(ANTHROPIC) | {"content_type": FRAMES, "framing": invoke_frame})
SAMPLES = {
    "chat": CHAT,
    "responses": RESPONSES,
    "anthropic": ANTHROPIC,
    "anthropic-on-bedrock": ANTHROPIC_ON_BEDROCK,
    "gemini": GEMINI,
    "interactions": INTERACTIONS,
    "converse": CONVERSE,
    "ollama": OLLAMA,
}
