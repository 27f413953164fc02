"""OpenAI Agents SDK: calls to models that no transport sees, such as test and in-process ones."""

from typing import Any

from turntrace.adapter import ModelReader, model_patch
from turntrace.agents.reading import field, usage_of
from turntrace.agents.wire_messages import RESPONSES, parts_in, prompt_in
from turntrace.model.calls import Usage
from turntrace.model.messages import Prompt

_ON_THE_WIRE = (
    ("agents.models.openai_responses", "OpenAIResponsesModel"),
    ("agents.models.openai_chatcompletions", "OpenAIChatCompletionsModel"),
)


class Reader(ModelReader):
    """Whatever the model, the SDK's items are those of the Responses API."""

    api = "openai-agents"
    name_fields = ("model", "model_name")  # The second is Temporal's.

    def find_model(self) -> Any:
        return self.call.arg("get_retry_advice").__self__

    def prompt(self) -> Prompt | None:
        # The SDK's function is given a closure that calls the model, and only that has the input.
        ask = self.call.arg("get_response") or self.call.arg("get_stream")
        cell = dict(zip(ask.__code__.co_freevars, ask.__closure__ or (), strict=True)).get("filtered")
        if cell is None:
            return None
        return prompt_in(RESPONSES, cell.cell_contents.input, cell.cell_contents.instructions)

    def each(self, event: Any) -> None:
        self.note_chunk(getattr(event, "delta", None))
        if event.type == "response.completed":
            self.finish(event.response)

    def finish(self, response: Any) -> None:
        if response is not None:
            parts = (part for item in response.output for part in parts_in(RESPONSES, item))
            self.answer(parts, _usage(response.usage))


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


def _may_be_off_the_wire(arguments: dict[str, Any]) -> bool:
    kind = type(getattr(arguments.get("get_retry_advice"), "__self__", None))
    return (kind.__module__, kind.__name__) not in _ON_THE_WIRE


_ASKERS = "agents.run_internal.run_loop:get_response_with_retry,stream_response_with_retry"

MODEL_PATCHES = [model_patch(_ASKERS, Reader, only=_may_be_off_the_wire)]
