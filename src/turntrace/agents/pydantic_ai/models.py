"""Pydantic AI: calls to models that no transport sees, such as test and in-process ones."""

from typing import Any

from turntrace.adapter import Call, Patch, capturing
from turntrace.agents.pydantic_ai.messages import neutral
from turntrace.agents.pydantic_ai.runs import parent_for, rejoin, run_of
from turntrace.agents.reading import reply_to_fill, usage_of
from turntrace.model.calls import Reply, Request, RequestedTool
from turntrace.model.messages import Message, Prompt, Text
from turntrace.records import Generation, Run, Scope

_ON_THE_WIRE = tuple(f"pydantic_ai.models.{name}" for name in ("openai", "anthropic", "google"))
_ESTIMATING = ("pydantic_ai.models.function:FunctionModel", "pydantic_ai.models.test:TestModel")


def start_any_model(call: Call) -> Generation | None:
    model = call.arg("model")
    if type(model).__module__.startswith(_ON_THE_WIRE):
        return None
    generation = _generation(call, model, call.arg("request_context").messages)
    generation.parent = parent_for(call.arg("run_context"))
    return generation


def start_test_model(call: Call) -> Generation:
    return _generation(call, call.instance, call.arg("messages"))


def _generation(call: Call, model: Any, messages: list[Any]) -> Generation:
    request = Request(model=model.model_name, stream=call.function.__name__.endswith("stream"))
    if capturing():
        instructions = getattr(messages[-1], "instructions", None) if messages else None
        system = [Message("system", [Text(instructions)])] if instructions else []
        request.prompt = Prompt.of(system + [each for message in messages for each in neutral(message)])
    return Generation(fallback=True, api="pydantic-ai", request=request, reply=Reply())


def finish_test_model(generation: Generation, result: Any) -> None:
    """Their usage is a count of words."""
    if (reply := reply_to_fill(generation)) is None:
        return
    response = _response(result)
    reply.complete = getattr(response, "state", "complete") == "complete"
    reply.tool_calls = [RequestedTool(each.tool_name, each.tool_call_id) for each in response.tool_calls]
    if not reply.complete:
        generation.outcome = "cancelled"
    if capturing():
        reply.choices = neutral(response)


def finish_any_model(generation: Generation, result: Any) -> None:
    if (reply := reply_to_fill(generation)) is None:
        return
    finish_test_model(generation, result)
    usage = _response(result).usage
    read, written = usage.cache_read_tokens, usage.cache_write_tokens
    reply.usage = usage_of(usage.input_tokens, usage.output_tokens, read, written)


def _response(result: Any) -> Any:
    return result if hasattr(result, "parts") else result.get()


def start_opening(call: Call) -> Scope | None:
    """A stream's request may be sent only when the app first reads it."""
    run = run_of(call.instance.run_context)
    for span in list(run.open) if isinstance(run, Run) else ():
        if isinstance(span, Generation) and span.fallback:
            return Scope(parent=span)
    return rejoin(call.instance.run_context)


_GRAPH = "pydantic_ai._agent_graph"
_STREAM = "pydantic_ai.models._continuation:_ContinuationStreamedResponse"

MODEL_PATCHES = [
    *(
        Patch(f"{model}.{method}", start_test_model, finish_test_model, leaves_body=True)
        for model in _ESTIMATING
        for method in ("request", "request_stream")
    ),
    *(
        Patch(f"{_GRAPH}:{name}", start_any_model, finish_any_model, leaves_body=True, optional=True)
        for name in ("model_request", "model_request_stream")
    ),
    *(
        Patch(f"{_STREAM}.{method}", start_opening, leaves_body=True, optional=True)
        for method in ("prime", "_open_segment")
    ),
    # Earlier 2.x releases send the request from inside this generator.
    Patch(
        f"{_STREAM}._get_event_iterator",
        start_opening,
        only=lambda stream: not hasattr(stream, "_open_segment"),
        optional=True,
    ),
]
