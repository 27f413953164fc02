"""Strands: calls to models that no transport sees, such as test and in-process ones."""

import json
from typing import Any

import msgspec

from turntrace.adapter import ModelReader
from turntrace.agents.reading import field, usage_of
from turntrace.model.calls import Usage
from turntrace.model.messages import Prompt


class StrandsCall(ModelReader):
    """Whatever the model, the SDK's messages are those of Bedrock's Converse API."""

    api = "strands"
    on_the_wire = tuple(f"strands.models.{name}" for name in ("openai", "anthropic", "bedrock", "gemini"))

    def find_model(self) -> Any:
        return self.call.arg("model") if self.call.instance is None else self.call.instance._model

    def model_name(self) -> object:
        return field(getattr(self.model, "config", None), "model_id")

    def prompt(self) -> Prompt:
        from turntrace.wire.bedrock.blocks import read_entry, read_system

        system = self.call.arg("system_prompt")
        return Prompt(
            history=[_raw(message) for message in self.call.arg("messages")],
            read_entry=read_entry,
            system=_raw([{"text": system}]) if system else None,
            read_system=read_system,
        )

    def each(self, event: Any) -> None:
        self.note_chunk("delta" in event)
        if "stop" not in event:
            return
        from turntrace.wire.bedrock.blocks import read_entry

        reason, message, usage, *_ = event["stop"]
        if reason == "cancelled":
            self.generation.outcome = "cancelled"
        else:
            self.reply.finish_reasons = [reason]
            self.answer([part for each in read_entry(_raw(message)) for part in each.parts], _usage(usage))


def _usage(counts: dict[str, int]) -> Usage | None:
    given, output = counts.get("inputTokens", 0), counts.get("outputTokens", 0)
    read, written = counts.get("cacheReadInputTokens", 0), counts.get("cacheWriteInputTokens", 0)
    # Some models count cached tokens inside the input, which only the total shows.
    if counts.get("totalTokens") != given + output and (given or output):
        given += read + written
    return usage_of(given, output, read, written)


def _raw(value: Any) -> msgspec.Raw:
    return msgspec.Raw(json.dumps(msgspec.to_builtins(value, enc_hook=str)))
