"""Activities. One that a run starts for itself, as for a model call, is part of that run and not a job."""

import sys
from contextlib import ExitStack
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from turntrace.adapter import Activation, ContentOrigin, Wrap, current, discard, end, guard, recording, start
from turntrace.model.calls import Reply, Request, Usage
from turntrace.process.handover import unpacked
from turntrace.process.jobs import job
from turntrace.process.jobs.temporal import headers
from turntrace.recording import lifecycle
from turntrace.recording.activation import exported_span, within
from turntrace.records import CONTEXT, Generation, Purpose, Run, Scope, Span

_RUN_HEADER = "turntrace-run"


class _RunFacts(Struct):
    """What a model call needs to know of its run."""

    agent: str
    purpose: Purpose | None
    origin: ContentOrigin | None
    api: str = ""  # With `model`, of the call in progress, if there is one.
    model: str | None = None


def hand_over_run(request: Any) -> None:
    """Leave a model call in progress to the activity that will make it, and describe the run to that."""
    span, purpose, api, model = current(), None, "", None
    while isinstance(span, Scope | Generation):
        if isinstance(span, Generation):
            span.silent = span.silent or "elsewhere"
            api, model = span.api, span.request.model if span.request else None
        purpose = purpose or span.purpose
        span = span.parent
    if isinstance(span, Run):
        facts = _RunFacts(str(span.active_agent or span.name), purpose, _origin_of(span), api, model)
        headers.attach(request, msgspec.json.encode(facts).decode(), _RUN_HEADER)


def _origin_of(run: Run) -> ContentOrigin | None:
    origin = run.origin
    if origin is None or origin.written_calls or run.written_calls:
        return None
    # The prompt of a run inside another may have been written by a model.
    mixed_roles = origin.mixed_roles or run.mixed_roles or run.run is not None
    return replace(origin, mixed_roles=mixed_roles, mixed_system=origin.mixed_system or run.mixed_system)


def _inside_run(sender: Span, facts: _RunFacts) -> Scope:
    """Return a scope under a stand-in for the workflow's run, which is never started and never exported."""
    trace, pipeline = sender.trace, lifecycle.pipeline()
    run = Run(
        name=facts.agent,
        active_agent=facts.agent,
        origin=facts.origin,
        prompt_number=1,  # Or the session would count it as a prompt.
        span_id=trace.parent_id,
        trace=trace,
        pipeline=pipeline,
        under_tool=trace.under_tool,
        context=CONTEXT.get(),
    )
    if pipeline.live:
        from opentelemetry.trace import get_current_span

        run.live = get_current_span(trace.otel_context)
    return Scope(parent=run, run=run, trace=trace, pipeline=pipeline, purpose=facts.purpose)


def _end_fallback(call: Generation, result: Any) -> None:
    """Keep a call that no transport saw, with the tokens that the activity's result states."""
    usage: Any = getattr(result, "usage", None)
    if call.silent or not hasattr(usage, "input_tokens"):
        discard(call)
        return
    details = getattr(usage, "input_tokens_details", None)  # OpenAI Agents' form. The other is Pydantic AI's.
    read = getattr(details, "cached_tokens", 0) or getattr(usage, "cache_read_tokens", 0)
    written = getattr(details or usage, "cache_write_tokens", 0) or 0
    plain = max(0, usage.input_tokens - read - written)
    tokens = Usage(input=plain, output=usage.output_tokens, cache_read=read, cache_write=written)
    call.reply = Reply(complete=True, usage=tokens if usage.input_tokens or usage.output_tokens else None)
    end(call)


async def _execute(execute: Any, inbound: Any, args: Any, kwargs: Any) -> Any:
    call = result = None
    with ExitStack() as stay:
        with guard("reading an activity's context"):
            request = args[0] if args else kwargs["input"]
            if (header := headers.read(request)) is not None:
                stay.enter_context(unpacked(header))
            if (json := headers.read(request, _RUN_HEADER)) and (sender := exported_span()) is not None:
                facts = msgspec.json.decode(json, type=_RunFacts)
                stay.enter_context(within(_inside_run(sender, facts), CONTEXT.get()))
                if facts.api and recording("temporal"):
                    asked = Request(model=facts.model)
                    call = start(Generation(fallback=True, api=facts.api, request=asked, reply=Reply()))
                    stay.enter_context(Activation(call))
            stay.enter_context(job("temporal", sys.modules["temporalio.activity"].info().activity_type))
        try:
            result = await execute(*args, **kwargs)
            return result
        finally:
            if call is not None:
                with guard("reading an activity's model call"):
                    _end_fallback(call, result)


PATCHES = [Wrap("temporalio.worker._activity:_ActivityInboundImpl.execute_activity", _execute, always=True)]
