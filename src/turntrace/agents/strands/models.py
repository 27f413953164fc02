"""Strands: calls to models that no transport sees, such as test and in-process ones."""

import json
from typing import Any

import msgspec

from turntrace.adapter import Call, capturing
from turntrace.agents.reading import note_chunk, reply_to_fill, usage_of
from turntrace.model.calls import Reply, Request, RequestedTool, Usage
from turntrace.model.messages import Prompt
from turntrace.records import Generation

_ON_THE_WIRE = tuple(f"strands.models.{name}" for name in ("openai", "anthropic", "bedrock", "gemini"))


def start_call(call: Call) -> Generation | None:
    model = call.arg("model") if call.instance is None else call.instance._model
    if type(model).__module__.startswith(_ON_THE_WIRE):
        return None
    config = getattr(model, "config", None)
    name = config.get("model_id") if isinstance(config, dict) else None
    request = Request(model=name or type(model).__name__, stream=True)
    if capturing():
        # Whatever the model, the SDK's messages are those of Bedrock's Converse API.
        from turntrace.wire.bedrock.blocks import read_entry, read_system

        system = call.arg("system_prompt")
        request.prompt = Prompt(
            history=[_raw(message) for message in call.arg("messages")],
            read_entry=read_entry,
            system=_raw([{"text": system}]) if system else None,
            read_system=read_system,
        )
    return Generation(fallback=True, api="strands", request=request, reply=Reply())


def read_event(generation: Generation, event: Any) -> None:
    if (reply := reply_to_fill(generation)) is None:
        return
    note_chunk(reply, "delta" in event)
    if "stop" not in event:
        return
    reason, message, usage, *_ = event["stop"]
    if reason == "cancelled":
        generation.outcome = "cancelled"
        return
    reply.complete, reply.finish_reasons, reply.usage = True, [reason], _usage(usage)
    uses = (block["toolUse"] for block in message["content"] if "toolUse" in block)
    reply.tool_calls = [RequestedTool(use["name"], use["toolUseId"]) for use in uses]
    if capturing():
        from turntrace.wire.bedrock.blocks import read_entry

        reply.choices = read_entry(_raw(message))


def _usage(counts: dict[str, int]) -> Usage | None:
    given, output = counts.get("inputTokens", 0), counts.get("outputTokens", 0)
    read, written = counts.get("cacheReadInputTokens", 0), counts.get("cacheWriteInputTokens", 0)
    # Some models count cached tokens inside the input, which only the total shows.
    if counts.get("totalTokens") != given + output and (given or output):
        given += read + written
    return usage_of(given, output, read, written)


def _raw(value: Any) -> msgspec.Raw:
    return msgspec.Raw(json.dumps(msgspec.to_builtins(value, enc_hook=str)))
