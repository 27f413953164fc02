"""OpenAI Agents SDK: calls to models that no transport sees, such as test and in-process ones."""

import json
from contextvars import ContextVar
from typing import Any

from msgspec import Raw

from turntrace.adapter import Call, ModelReader, capturing, model_patch, observe
from turntrace.agents.reading import field, usage_of
from turntrace.model.calls import Usage
from turntrace.model.messages import Prompt

# The function that calls the model is given a closure, so the input is noted on its way there.
_model_input: ContextVar[Any] = ContextVar("turntrace.openai_agents.input", default=None)


class Reader(ModelReader):
    """Whatever the model, the SDK's items are those of the Responses API."""

    api = "openai-agents"
    on_the_wire = (
        "agents.models.openai_responses.OpenAIResponsesModel",
        "agents.models.openai_chatcompletions.OpenAIChatCompletionsModel",
    )

    def find_model(self) -> Any:
        self.given = _model_input.get()
        _model_input.set(None)
        return self.call.arg("get_retry_advice").__self__

    def model_name(self) -> object:
        return super().model_name() or getattr(self.model, "model_name", None)  # As on Temporal.

    def prompt(self) -> Prompt | None:
        from turntrace.wire.openai.items import read_entry, read_instructions

        if self.given is None:
            return None
        return Prompt(
            history=[_raw(item) for item in self.given.input],
            read_entry=read_entry,
            system=_raw(self.given.instructions) if self.given.instructions else None,
            read_system=read_instructions,
        )

    def each(self, event: Any) -> None:
        self.note_chunk(getattr(event, "delta", None))
        if event.type == "response.completed":
            self.finish(event.response)

    def finish(self, response: Any) -> None:
        from turntrace.wire.openai.items import read_entry

        if response is not None:
            messages = (message for item in response.output for message in read_entry(_raw(item)))
            self.answer((part for message in messages for part in message.parts), _usage(response.usage))


def _usage(usage: Any) -> Usage | None:
    if not usage:
        return None
    return usage_of(
        usage.input_tokens,
        usage.output_tokens,
        read=field(usage.input_tokens_details, "cached_tokens") or 0,
        written=field(usage.input_tokens_details, "cache_write_tokens") or 0,
        reasoning=field(usage.output_tokens_details, "reasoning_tokens") or 0,
    )


def _raw(item: Any) -> Raw:
    return Raw(json.dumps(item, default=_fields))


def _fields(value: Any) -> Any:
    return vars(value) if hasattr(value, "model_dump") else None


def note_input(call: Call, given: Any) -> None:
    _model_input.set(given)


_LOOP = "agents.run_internal.run_loop"

MODEL_PATCHES = [
    observe(f"{_LOOP}:maybe_filter_model_input", note_input, when=lambda call: capturing()),
    model_patch(f"{_LOOP}:get_response_with_retry,stream_response_with_retry", Reader),
]
