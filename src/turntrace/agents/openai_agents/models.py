"""OpenAI Agents SDK: calls to models that no transport sees, such as test and in-process ones."""

import json
from contextvars import ContextVar
from typing import Any

from msgspec import Raw

from turntrace.adapter import Call, Patch, capturing
from turntrace.agents.reading import field, note_chunk, reply_to_fill, usage_of
from turntrace.model.calls import Reply, Request, RequestedTool
from turntrace.model.messages import Message, Prompt
from turntrace.records import Generation, Scope

_ALWAYS_ON_THE_WIRE = ("OpenAIResponsesModel", "OpenAIChatCompletionsModel")
# The function that calls the model is given a closure, so the input is noted on its way there.
_model_input: ContextVar[Any] = ContextVar("turntrace.openai_agents.input", default=None)


def start_call(call: Call) -> Generation | None:
    model, given = call.arg("get_retry_advice").__self__, _model_input.get()
    _model_input.set(None)
    if type(model).__name__ in _ALWAYS_ON_THE_WIRE:
        return None
    name = getattr(model, "model", None)
    request = Request(
        model=name if isinstance(name, str) else type(model).__name__,
        stream=call.arg("get_stream") is not None,
        prompt=None if given is None else _prompt(given),
    )
    return Generation(fallback=True, api="openai-agents", request=request, reply=Reply())


def read_event(generation: Generation, event: Any) -> None:
    if (reply := reply_to_fill(generation)) is None:
        return
    note_chunk(reply, getattr(event, "delta", None))
    if event.type == "response.completed":
        finish_call(generation, event.response)


def finish_call(generation: Generation, response: Any) -> None:
    if (reply := reply_to_fill(generation)) is None or response is None:
        return
    reply.complete = True
    reply.tool_calls = [
        RequestedTool(getattr(item, "name", ""), item.call_id)
        for item in response.output
        if hasattr(item, "call_id")
    ]
    if usage := response.usage:
        reply.usage = usage_of(
            usage.input_tokens,
            usage.output_tokens,
            read=field(usage.input_tokens_details, "cached_tokens") or 0,
            written=field(usage.input_tokens_details, "cache_write_tokens") or 0,
            reasoning=field(usage.output_tokens_details, "reasoning_tokens") or 0,
        )
    if capturing():
        from turntrace.wire.openai.items import read_entry

        parts = [part for item in response.output for each in read_entry(_raw(item)) for part in each.parts]
        reply.choices = [Message("assistant", parts)]


def _prompt(given: Any) -> Prompt:
    """Whatever the model, the SDK's items are those of the Responses API."""
    from turntrace.wire.openai.items import read_entry, read_instructions

    return Prompt(
        history=[_raw(item) for item in given.input],
        read_entry=read_entry,
        system=_raw(given.instructions) if given.instructions else None,
        read_system=read_instructions,
    )


def _raw(item: Any) -> Raw:
    return Raw(json.dumps(item, default=_fields))


def _fields(value: Any) -> Any:
    return vars(value) if hasattr(value, "model_dump") else None


def note_input(scope: Scope, given: Any) -> None:
    _model_input.set(given)


_LOOP = "agents.run_internal.run_loop"

MODEL_PATCHES = [
    Patch(f"{_LOOP}:maybe_filter_model_input", lambda call: Scope() if capturing() else None, note_input),
    Patch(f"{_LOOP}:get_response_with_retry", start_call, finish_call),
    Patch(f"{_LOOP}:stream_response_with_retry", start_call, each=read_event),
]
