"""Strands: calls to models that no transport sees, such as test and in-process ones."""

from typing import Any

from turntrace.adapter import ModelReader
from turntrace.agents.reading import field, usage_of
from turntrace.agents.wire_messages import CONVERSE, parts_in, prompt_in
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
        return prompt_in(CONVERSE, self.call.arg("messages"), self.call.arg("system_prompt"))

    def each(self, event: Any) -> None:
        self.note_chunk("delta" in event)
        if "stop" not in event:
            return
        reason, message, usage, *_ = event["stop"]
        if reason == "cancelled":
            self.generation.outcome = "cancelled"
        else:
            self.reply.finish_reasons = [reason]
            self.answer(parts_in(CONVERSE, message), _usage(usage))


def _usage(counts: dict[str, int]) -> Usage | None:
    given, output = counts.get("inputTokens", 0), counts.get("outputTokens", 0)
    read, written = counts.get("cacheReadInputTokens", 0), counts.get("cacheWriteInputTokens", 0)
    # Some models count cached tokens inside the input, which only the total shows.
    if counts.get("totalTokens") != given + output and (given or output):
        given += read + written
    return usage_of(given, output, read, written)
